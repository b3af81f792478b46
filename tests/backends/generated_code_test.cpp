// What the compiler makes of users' kernels: the decisions that speed depends on.
#include "backends/cpu/compiler.hpp"
#include "backends/cpu/emit.hpp"
#include "backends/runtime/backend.hpp"
#include "backends/runtime/executable.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/host_cuda.hpp"
#include "tests/support/random_kernel.hpp"
#include "tests/support/sample_kernels.hpp"

namespace tilewright::testing {
namespace {

// The source of the one kernel that `launch` compiles.
std::string source_of(Device device, const std::function<void(Device)>& launch) {
  const TemporaryFolder folder;
  const ScopedVariable dump("TILEWRIGHT_DUMP", folder.path());
  launch(device);
  const auto files = folder.files_ending(device.kind() == DeviceKind::Cuda ? ".cu" : ".cpp");
  return files.size() == 1 ? detail::read_file(files[0]).value_or("") : "not one source";
}

Tensor floats(Device device, int64_t count = 4096) { return Tensor::zeros<float>({count}, device); }

TEST(GeneratedCode, AFlatIndexBecomesRowsWithMergedUpdates) {
  for (const int features : {24, 100}) {
    const auto launch = [&](Device d) {
      spmm_atomic.launch(d, 1, Tensor::zeros<int64_t>({2, 3}, d), floats(d), floats(d), 3, features, 6144);
    };
    EXPECT_THAT(source_of(Device::cpu(), launch),
                AllOf(HasSubstr("RowReplay<"), HasSubstr("prefetch<"), Not(HasSubstr("gather(")),
                      Not(HasSubstr("atomic_add("))));
    EXPECT_THAT(source_of(host_cuda_device(), launch),
                AllOf(HasSubstr("load<4>"), HasSubstr("Run<float, 4,"), Not(HasSubstr("barrier"))));
  }
}

TEST(GeneratedCode, AMaskOnTheFlatIndexStillLoadsEachRowNumberOnce) {
  const Kernel kernel{
      "select",
      [](tl::Ptr<const int64_t> index, tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> n) {
        auto x = tl::program_id(0) * 2048 + tl::arange(0, 2048);
        tl::store(out + x, tl::load(in + tl::load(index + x / 64, x < n) * 64 + x % 64, x < n), x < n);
      }};
  const auto launch = [&](Device d) {
    kernel.launch(d, 1, Tensor::zeros<int64_t>({2}, d), floats(d), floats(d), 100);
  };
  EXPECT_THAT(source_of(Device::cpu(), launch),
              AllOf(HasSubstr("for_vectors"), HasSubstr("prefetch<"), Not(HasSubstr("gather("))));
  EXPECT_THAT(source_of(host_cuda_device(), launch), HasSubstr("load<4>"));
}

TEST(GeneratedCode, AnOverlapSelectsPlainAtomics) {
  const auto launch = [](Device d) {
    const Tensor both = floats(d);
    spmm_atomic.launch(d, 1, Tensor::zeros<int64_t>({2, 1}, d), both, both, 1, 16, 2048);
  };
  EXPECT_THAT(source_of(Device::cpu(), launch), AllOf(HasSubstr("atomic_add("), Not(HasSubstr("Queue<"))));
  EXPECT_THAT(source_of(host_cuda_device(), launch), AllOf(HasSubstr("barrier"), Not(HasSubstr("Run<"))));
}

TEST(GeneratedCode, ARunTimeWidthKeepsItsRealPowerOfTwo) {
  const auto source_for = [](int columns) {
    return source_of(host_cuda_device(),
                     [&](Device d) { row_sums.launch(d, 1, floats(d), floats(d), columns, 512); });
  };
  EXPECT_THAT(source_for(100), AllOf(HasSubstr("load<4>"), HasSubstr("float tile0[4];")));
  EXPECT_THAT(source_for(602), HasSubstr("load<2>"));
  EXPECT_THAT(source_for(7), AllOf(HasSubstr("reduce_across_threads"), Not(HasSubstr("load<"))));
}

TEST(GeneratedCode, AnAdvancingPointerTileStaysContiguous) {
  const Kernel kernel{"walk", [](tl::Ptr<float> out, tl::Scalar<int> steps) {
                        tl::Var cells = out + tl::arange(0, 512);
                        for (auto step : tl::range(steps)) {
                          tl::store(cells, step);
                          cells += 512;
                        }
                      }};
  const auto launch = [&](Device d) { kernel.launch(d, 1, floats(d), 2); };
  EXPECT_THAT(source_of(Device::cpu(), launch), AllOf(HasSubstr("store("), Not(HasSubstr("scatter"))));
  EXPECT_THAT(source_of(host_cuda_device(), launch), HasSubstr("store<4>"));
}

TEST(GeneratedCode, UsersTextStaysOutOfIt) {
  const Kernel kernel{"a b\"; $(x)\n#error ../", [](tl::Ptr<float> out) {
                        tl::check(tl::load(out) == 0, "\n#error secret");
                        tl::store(out, 1);
                      }};
  for (const Device device : {Device::cpu(), host_cuda_device()}) {
    const Tensor out = floats(device, 1);
    EXPECT_THAT(source_of(device, [&](Device d) { kernel.launch(d, 1, out); }),
                AllOf(HasSubstr("tw_a_b_"), Not(HasSubstr("#error")), Not(HasSubstr("secret"))));
    EXPECT_THAT(out.to_vector<float>(), ElementsAre(1));
  }
}

// Compiles for a target that this CPU may lack, and runs the interpreter instead.
class CompileOnlyBackend final : public detail::Backend {
 public:
  explicit CompileOnlyBackend(const detail::cpu::Target& target)
      : Backend(DeviceKind::Cpu, 0), target_(target) {}

  std::string description() const override { return target_.name; }

  std::unique_ptr<detail::Executable> compile(const detail::Specialization& kernel) override {
    detail::nest::Program program = compile_to_nests(kernel.function, kernel.facts);
    bytes += detail::cpu::compile(program.name, detail::cpu::emit(program, target_.vector_bytes), target_)
                 .code.size();
    return detail::interpreter_backend().compile(kernel);
  }

  size_t bytes = 0;

 private:
  const detail::cpu::Target& target_;
};

TEST(GeneratedCode, CompilesForTheWidestAndTheOldestTarget) {
  for (const detail::cpu::Target* target :
       {&detail::cpu::targets().front(), &detail::cpu::targets().back()}) {
    CompileOnlyBackend backend(*target);
    for (unsigned seed = 0; seed < 4; ++seed) run_random_kernel(seed, Device(backend));
    EXPECT_GT(backend.bytes, 0) << target->name;
  }
}

}  // namespace
}  // namespace tilewright::testing
