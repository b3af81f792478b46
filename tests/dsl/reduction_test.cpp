#include <cmath>

#include "tests/support/sample_kernels.hpp"
#include "tests/support/tiles.hpp"

namespace tilewright::testing {
namespace {

using Reduction = DeviceTest;
RUN_ON_ALL_DEVICES(Reduction);

TEST_P(Reduction, TheSampleRowSumsRun) {
  std::mt19937 random(1);
  for (const auto& [columns, block] :
       {std::pair(1, 64), std::pair(64, 64), std::pair(1003, 64), std::pair(1000, 600)}) {
    const auto values = random_integers<float>(random, int64_t{3} * columns, -9, 9);
    const Tensor out = Tensor::empty<float>({3}, device());
    row_sums.launch(device(), 3, tensor(values), out, columns, block);
    std::vector<float> expected(3);
    for (size_t n = 0; n < values.size(); ++n) expected[n / columns] += values[n];
    EXPECT_EQ(out.to_vector<float>(), expected) << columns;
  }
}

TEST_P(Reduction, PaddingStaysOut) {
  const Kernel kernel{"statistics", [](tl::Ptr<const float> in, tl::Ptr<float> out) {
                        auto x = tl::load(in + tl::arange(0, 30));
                        auto mean = tl::sum(x) / 30;
                        tl::store(out, tl::max(x));
                        tl::store(out + 1, mean);
                        tl::store(out + 2, tl::sum((x - mean) * (x - mean)) / 30);
                      }};
  std::vector<float> values(30);
  std::iota(values.begin(), values.end(), -30.0F);
  const Tensor out = Tensor::empty<float>({3}, device());
  kernel.launch(device(), 1, tensor(values), out);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(-1, -15.5F, ::testing::FloatEq((30.0F * 30 - 1) / 12)));
}

TEST_P(Reduction, AlongEachAxisOfRankThree) {
  const Shape shape{5, 37, 12};
  const Kernel kernel{
      "centre", [&](tl::Ptr<const int32_t> in, tl::Ptr<int64_t> out, tl::Constexpr<int> axis) {
        auto i = tl::expand_dims(tl::expand_dims(tl::arange(0, shape[0]), 1), 1);
        auto offset =
            (i * shape[1] + tl::expand_dims(tl::arange(0, shape[1]), 1)) * shape[2] + tl::arange(0, shape[2]);
        auto x = tl::load(in + offset);
        tl::store(out + offset, x + tl::expand_dims(tl::sum(x, axis) * 1000 + tl::min(x, axis), axis));
      }};
  std::mt19937 random(2);
  const auto values = random_integers<int32_t>(random, shape.product(), -50, 50);
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor out = Tensor::empty<int64_t>(shape, device());
    kernel.launch(device(), 1, tensor(values), out, axis);
    const int64_t stride = detail::row_major_strides(shape)[axis];
    std::vector<int64_t> expected(values.begin(), values.end());
    for (int64_t n = 0; n < shape.product(); ++n) {
      int32_t least = INT32_MAX;
      for (int64_t k = 0; k < shape[axis]; ++k) {
        const int32_t value = values[n + (k - n / stride % shape[axis]) * stride];
        expected[n] += int64_t{1000} * value;
        least = std::min(least, value);
      }
      expected[n] += least;
    }
    EXPECT_EQ(out.to_vector<int64_t>(), expected) << axis;
  }
}

TEST_P(Reduction, RepeatsAcrossWarpsWithoutMixingItsRounds) {
  const Array x = random_array({12, 1000}, -9, 9);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    auto tile = t.get<float, 2>(0);
    t.put(tl::sum(tile, 1, tl::keep_dims));
    tl::Var weighted = 0.0F;
    for (auto row : tl::range(12)) weighted += row * tl::sum(tl::select(tile, 0, row));
    t.put(weighted);
  });
  const Array sums = along(
      1, x, [](const std::vector<double>& row) { return std::vector{std::reduce(row.begin(), row.end())}; });
  double weighted = 0;
  for (int row = 0; row < 12; ++row) weighted += row * sums.values[row];
  EXPECT_THAT(results, ElementsAre(sums, Array{{}, {weighted}}));
}

TEST_P(Reduction, NarrowTypesAreSummedWide) {
  const Kernel kernel{"counts", [](tl::Ptr<float> out) {
                        tl::store(out, tl::sum(tl::full<bf16>(600, 1)));
                        tl::store(out + 1, tl::sum(tl::full<uint8_t>(600, 1)));
                        tl::store(out + 2, tl::sum(tl::arange(0, 600) >= 100));
                        tl::store(out + 3, tl::max(tl::where(tl::arange(0, 600) == 77, NAN, 1.0F)));
                      }};
  const Tensor out = Tensor::empty<float>({4}, device());
  kernel.launch(device(), 1, out);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(600, 600, 500, ::testing::IsNan()));
}

}  // namespace
}  // namespace tilewright::testing
