// Every operator serves every GPU from sm_80 on.
#include <cstring>
#include <list>

#include "backends/cuda/architecture.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "backends/runtime/backend.hpp"
#include "kernels/samples/calls.hpp"
#include "tests/support/host_cuda.hpp"
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using namespace detail;

// A GPU that generates each kernel for its own shared memory, and runs none.
class DryGpu final : public Backend {
 public:
  // Kernels remember a device by its address, so it is never destroyed.
  static DryGpu& create(int architecture) {
    static auto* const all = new std::list<DryGpu>;
    return all->emplace_back(architecture);
  }

  explicit DryGpu(int architecture) : Backend(DeviceKind::Cuda, 0, cuda::properties_of(architecture)) {}

  std::string description() const override { return "a GPU that runs nothing"; }
  bool uses_alignment() const override { return true; }
  void* allocate(size_t bytes, void* stream) override {
    return std::memset(Backend::allocate(bytes, stream), 0, bytes);
  }

  std::unique_ptr<Executable> compile(const Specialization& kernel) override {
    const cuda::Source source = cuda::generate(kernel, cuda::target_of(properties()));
    EXPECT_LE(source.shared_bytes, properties().shared_memory);
    sources[kernel.function.name] = source.text;
    return std::make_unique<Nothing>();
  }

  std::map<std::string, std::string> sources;  // the last of each name

 private:
  struct Nothing final : Executable {
    void launch(const Launch& /*launch*/) const override {}
  };
};

using EveryGpu = ::testing::TestWithParam<std::string_view>;
INSTANTIATE_TEST_SUITE_P(, EveryGpu, ::testing::ValuesIn(sampled_operators()),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(EveryGpu, HasRoomForTheTiles) {
  for (const int architecture : {86, 80, 90}) {
    const Device gpu(DryGpu::create(architecture));
    for (const auto& [type, width] : {std::pair{DType::BF16, 256}, {DType::F32, 128}, {DType::F64, 600}}) {
      EXPECT_EQ(message_of([&] {
                  call_operator(GetParam(), {gpu, type, DType::I64, width, 30, 300});
                }),
                "no error")
          << "sm_" << architecture << ", " << to_string(type);
    }
  }
}

TEST_P(EveryGpu, CanCompileTheKernels) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  for (const int architecture : {80, 86, 90, 100, 120}) {
    DryGpu& gpu = DryGpu::create(architecture);
    call_operator(GetParam(), {Device(gpu), DType::BF16, DType::I64, 64, 30, 300});
    ASSERT_FALSE(gpu.sources.empty());
    for (const auto& [name, source] : gpu.sources)
      EXPECT_THAT(cuda::compile(name, source, architecture), ::testing::StartsWith("\177ELF")) << name;
  }
}

using SharedMemory = OperatorTest;
RUN_ON(SharedMemory, "host_sm86", "host_sm80", "host_cuda", "gpu");

TEST_P(SharedMemory, DecidesTheTilesOfAProduct) {
  for (const auto& [depth, width] : {std::pair{256, 256}, {128, 256}, {320, 256}}) {
    const Tensor x = make(random_integers(random_, 70 * int64_t{depth}, -1, 1), DType::BF16, {70, depth});
    const Tensor other =
        make(random_integers(random_, int64_t{depth} * width, -1, 1), DType::BF16, {1, depth, width});
    const Tensor ptr = indices({0, 70});
    const Device cpu = Device::cpu();
    EXPECT_EQ(doubles_of(ops::segment_matmul(x, ptr, other)),
              doubles_of(ops::segment_matmul(x.to(cpu), ptr.to(cpu), other.to(cpu))));
  }
}

}  // namespace
}  // namespace tilewright::testing
