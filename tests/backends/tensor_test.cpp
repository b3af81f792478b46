#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using Tensors = DeviceTest;
RUN_ON(Tensors, "cpu", "gpu");

TEST_P(Tensors, ViewsShareTheirElements) {
  const Tensor t = counting<int32_t>({2, 3});
  EXPECT_THAT(t.transpose(0, -1).to_vector<int32_t>(), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(t.slice(1, 0, 3, 2).to_vector<int32_t>(), ElementsAre(0, 2, 3, 5));
  EXPECT_THAT(t.select(1, 2).expand({2, 2}).to_vector<int32_t>(), ElementsAre(2, 5, 2, 5));
  EXPECT_THAT(t.reshape({3, 2}).select(0, 1).to_vector<int32_t>(), ElementsAre(2, 3));
  EXPECT_THAT(t.slice(0, 2, 2).to_vector<int32_t>(), ElementsAre());
  EXPECT_EQ(t.select(0, 1).data<int32_t>(), t.data<int32_t>() + 3);
  EXPECT_FALSE(t.permute({1, 0}).is_contiguous());
}

TEST_P(Tensors, MoveBetweenDevices) {
  const Tensor t = counting<double>({2, 2});
  const Tensor backwards = Tensor::wrap(t.data<double>() + 3, DType::F64, {2, 2}, {-1, -2}, device());
  const Tensor moved = backwards.to(Device::interpreter()).transpose(0, 1).to(device());
  EXPECT_EQ(moved.device(), device());
  EXPECT_THAT(moved.to_vector<double>(), ElementsAre(3, 2, 1, 0));
  EXPECT_EQ(t.to(device()).data(), t.data());
}

TEST_P(Tensors, ACopyToTheHostMayWaitForOneStream) {
  const Stream stream = Stream::create(device());
  const Tensor sums = ops::cumsum(Tensor::from(std::vector<int>{1, 2, 3}, {3}, stream), {.stream = stream});
  EXPECT_THAT(sums.to_vector<int64_t>(stream), ElementsAre(1, 3, 6));
  EXPECT_THAT(sums.slice(0, 0, 3, 2).to_vector<int64_t>(stream), ElementsAre(1, 6));
  EXPECT_THAT(message_of([&] { sums.to_vector<int64_t>(Device::interpreter()); }),
              HasSubstr("but the stream is on interp"));
}

TEST_P(Tensors, ZerosAreZero) {
  for (const int64_t size : {0, 1, 1000003}) {
    EXPECT_EQ(Tensor::zeros<int16_t>({size}, device()).to_vector<int16_t>(), std::vector<int16_t>(size));
  }
}

TEST(Shape, NegativeAxesCountFromTheEndAndOthersAreRefused) {
  Shape shape{2, 3, 4};
  EXPECT_EQ(shape[-1], 4);
  shape[-3] = 7;
  shape.erase(-2);
  shape.insert(-1, 5);
  EXPECT_EQ(shape, (Shape{7, 4, 5}));
  EXPECT_EQ(message_of([&] { shape[3]; }), "shape [7, 4, 5] has no axis 3");
  EXPECT_EQ(message_of([&] { shape.erase(-4); }), "shape [7, 4, 5] has no axis -4");
  EXPECT_EQ(message_of([&] { shape.insert(4, 1); }), "shape [7, 4, 5] has no axis 4");
}

TEST(Tensor, MistakesAreNamed) {
  const Tensor t = Tensor::zeros<float>({2, size_t{3}});
  EXPECT_THAT(message_of([] {
                Tensor::from(std::vector{1, 2}, {3});
              }),
              HasSubstr("shape [3] holds 3 elements, but 2 were given"));
  EXPECT_THAT(message_of([] { Tensor::empty<float>({2, -1}); }), HasSubstr("has a negative size"));
  EXPECT_THAT(message_of([] { Tensor::empty<float>({INT64_MAX, 4}); }), HasSubstr("more than 2^63"));
  EXPECT_THAT(message_of([] { Tensor::empty<float>({int64_t{1} << 58}); }), HasSubstr("out of host memory"));
  EXPECT_THAT(message_of([&] { t.to_vector<double>(); }),
              HasSubstr("asked for f64, but the tensor holds f32"));
  EXPECT_THAT(message_of([&] { t.size(2); }), HasSubstr("dim is 2, but the tensor has rank 2"));
  EXPECT_THAT(message_of([&] { t.slice(1, 1, 4); }), HasSubstr("1 to 4 is not within dimension 1 of size 3"));
  EXPECT_THAT(message_of([&] { t.permute({0, 0}); }), HasSubstr("does not name each"));
  EXPECT_THAT(message_of([&] { t.expand({4, 3}); }), HasSubstr("[2, 3] does not expand to [4, 3]"));
  EXPECT_THAT(message_of([&] { t.transpose(0, 1).reshape({6}); }), HasSubstr("is not contiguous"));
}

}  // namespace
}  // namespace tilewright::testing
