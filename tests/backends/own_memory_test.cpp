// Users' memory as tensors, without a copy.
#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

// As DLPack's specification lays them out.
struct DLTensor {
  void* data;
  struct {
    enum Type : int32_t { kCpu = 1, kVulkan = 7 } device_type;
    int32_t device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
  } dtype;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

struct DLManagedTensor {
  DLTensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensor*);
};

struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  DLTensor dl_tensor;
};

using OwnMemory = DeviceTest;
RUN_ON(OwnMemory, "cpu", "gpu");

TEST(Spans, AreReadAndWrittenInPlace) {
  const std::vector<int64_t> index{1, 1};
  const std::array source{1.0F, 2.0F, 3.0F, 4.0F};
  std::vector<float> rows(4);
  ops::index_add_(Tensor::wrap(std::span(rows)).reshape({2, 2}), 0, Tensor::wrap(std::span(index)),
                  Tensor::wrap(std::span(source)).reshape({2, 2}));
  EXPECT_THAT(rows, ElementsAre(0, 0, 4, 6));
  EXPECT_EQ(Tensor::wrap(std::span<float>()).numel(), 0);
}

TEST(ReadOnly, ConstantElementsAndAllTheirViewsAre) {
  const std::array values{1.0F, 2.0F, 3.0F, 4.0F};
  const Tensor whole = Tensor::wrap(std::span(values));
  const Tensor square = whole.reshape({2, 2});
  for (const Tensor& view :
       {whole, square, Tensor::wrap(values.data(), 4, Device::cpu()), whole.slice(0, 1, 3),
        whole.carve(1, {2}), whole.expand({2, 4}), square.select(0, 1), square.transpose(0, 1),
        square.permute({1, 0}), whole.to(Device::cpu())})
    EXPECT_TRUE(view.is_read_only());
  EXPECT_FALSE(whole.to(Device::interpreter()).is_read_only()) << "a copy";
}

TEST_P(OwnMemory, DlpackCarriesTheReadOnlyFlag) {
  const Tensor own = counting<float>({3});
  EXPECT_FALSE(from_dlpack(to_dlpack<DLManagedTensorVersioned>(own)).is_read_only());
  auto* const managed = to_dlpack<DLManagedTensorVersioned>(own.as_read_only());
  EXPECT_EQ(managed->flags, 1);
  const Tensor fixed = from_dlpack(managed);
  const Tensor index = counting<int64_t>({3});
  const Tensor ones = filled({3}, 1.0F);
  EXPECT_EQ(message_of([&] { ops::index_add_(fixed, 0, index, ones); }), "index_add: input is read-only");
  EXPECT_EQ(message_of([&] { ops::index_select(ones, 0, index, {.out = fixed}); }),
            "index_select: out is read-only");
  EXPECT_THAT(ops::index_add(fixed, 0, index.as_read_only(), fixed).to_vector<float>(), ElementsAre(0, 2, 4));
  EXPECT_THAT(own.to_vector<float>(), ElementsAre(0, 1, 2));
}

TEST_P(OwnMemory, ALaunchRefusesToWriteWhatIsReadOnly) {
  const Tensor open = filled({1}, 1);
  const Tensor fixed = filled({1}, 5).as_read_only();
  const Kernel add{
      "add", [](tl::Ptr<int32_t> from, tl::View<int32_t> to) { tl::atomic_add(to.data(), tl::load(from)); }};
  EXPECT_EQ(message_of([&] { add.launch(device(), 1, open, fixed); }),
            "add: argument 2 is read-only, but the kernel writes it");
  const Kernel list{"list", [](tl::TensorList<int32_t> all) { tl::store(all[tl::program_id(0)].data(), 0); }};
  EXPECT_EQ(message_of([&] {
              list.launch(device(), 2, std::vector{open, fixed});
            }),
            "list: argument 1 has a read-only tensor at index 1, but the kernel writes it");
  const Kernel later{"later", [](tl::Ptr<int32_t> first, tl::Ptr<int32_t> second) {
                       tl::Var next = first;
                       for (auto step : tl::range(0, 2)) {
                         tl::store(next, tl::cast<int32_t>(step));
                         next = second;
                       }
                     }};
  EXPECT_THAT(message_of([&] { later.launch(device(), 1, open, fixed); }),
              HasSubstr("argument 2 is read-only"));
  EXPECT_THAT(fixed.to_vector<int32_t>(), ElementsAre(5));

  const Kernel choose{"choose", [](tl::Ptr<int32_t> in, tl::Ptr<int32_t> out) {
                        tl::store(out, tl::load(tl::where(tl::program_id(0) == 0, in, out)));
                      }};
  choose.launch(device(), 1, fixed, open);
  EXPECT_THAT(open.to_vector<int32_t>(), ElementsAre(5))
      << "its pointer meets the output's, but is only read";
}

TEST_P(OwnMemory, APointerComesWithALength) {
  const Tensor owner = counting<int32_t>({5});
  EXPECT_THAT(Tensor::wrap(owner.data<int32_t>() + 1, 3, device()).to_vector<int32_t>(),
              ElementsAre(1, 2, 3));
  EXPECT_THAT(message_of([&] { Tensor::wrap(owner.data<int32_t>(), -1, device()); }),
              HasSubstr("negative size"));
}

TEST_P(OwnMemory, DlpackCarriesEveryTypeAndViewThereAndBack) {
  for (int n = 0; n <= static_cast<int>(DType::F64); ++n) {
    const auto view = [&] {
      return from_doubles({0, 1, 1, 0, 1, 1}, static_cast<DType>(n), {2, 3}, device())
          .slice(1, 1, 3)
          .transpose(0, 1);
    };
    for (const Tensor& back : {from_dlpack(to_dlpack<DLManagedTensor>(view())),
                               from_dlpack(to_dlpack<DLManagedTensorVersioned>(view()))}) {
      EXPECT_EQ(back.dtype(), static_cast<DType>(n));
      EXPECT_EQ(back.device(), device());
      EXPECT_EQ(back.strides(), Shape(1, 3));
      EXPECT_THAT(doubles_of(back), ElementsAre(1, 1, 1, 1));
    }
  }
}

TEST(Dlpack, AForeignTensorIsReleasedOnceWhetherItIsTakenOrRefused) {
  std::array values{0.0F, 1.0F, 2.0F};
  int64_t size = 2;
  int releases = 0;
  const DLManagedTensorVersioned good{
      {1, 3},
      &releases,
      [](DLManagedTensorVersioned* own) { ++*static_cast<int*>(own->manager_ctx); },
      0,
      {values.data(), {decltype(DLTensor::device)::kCpu, 0}, 1, {2, 32, 1}, &size, nullptr, sizeof(float)}};
  DLManagedTensorVersioned given = good;
  {
    const Tensor view = from_dlpack(&given).slice(0, 0, 2);
    EXPECT_EQ(view.data(), &values[1]);
    EXPECT_THAT(view.to_vector<float>(), ElementsAre(1, 2));
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);

  const auto error = [&](auto& field, auto value) {
    given = good;
    field = value;
    return message_of([&] { from_dlpack(&given); });
  };
  EXPECT_THAT(error(given.version.major, 2), HasSubstr("DLPack 2"));
  EXPECT_THAT(error(given.dl_tensor.dtype.lanes, 4), HasSubstr("code 2, 32 bits and 4 lanes"));
  EXPECT_THAT(error(given.dl_tensor.ndim, 9), HasSubstr("the rank is 9"));
  EXPECT_THAT(error(given.dl_tensor.device.device_type, decltype(DLTensor::device)::kVulkan),
              HasSubstr("device type 7"));
  EXPECT_EQ(releases, 5);
}

}  // namespace
}  // namespace tilewright::testing
