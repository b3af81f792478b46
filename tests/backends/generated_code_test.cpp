// What holds for generated code beyond the files in tests/golden.
#include "backends/cpu/compiler.hpp"
#include "backends/cpu/emit.hpp"
#include "backends/cpu/generate.hpp"
#include "backends/runtime/backend.hpp"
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

TEST(GeneratedCode, GatheredRowsLeaveInWideStores) {
  if (!has_nvrtc()) GTEST_SKIP() << "it needs NVRTC";
  const Device d = Device::cpu();
  EXPECT_THAT(sum_rows.inspect("sm_90", Tensor::zeros<int32_t>({16}), floats(d), floats(d), 1).ptx,
              AllOf(HasSubstr("st.global.v"), Not(HasSubstr("st.global.f32"))));
}

TEST(GeneratedCode, ASmallUpdateTakesTotalsFromTheThreadsThatHoldThem) {
  const Device d = host_cuda_device();
  Tensor out = floats(d, 16);
  add_heads.launch(d, 1, Tensor::from<int32_t>({1, 0, 1, 1}, {4}, d),
                   Tensor::from(std::vector<float>(256, 1), {256}, d), out);
  EXPECT_THAT(out.slice(0, 0, 8).to_vector<float>(), Each(16));
  EXPECT_THAT(out.slice(0, 8, 16).to_vector<float>(), Each(48));
}

TEST(GeneratedCode, ARowOfTotalsIsRightWhetherOrNotItIsUnrolled) {
  for (const int width : {43, 1000}) {
    const Tensor out = floats(Device::cpu(), width);
    column_sums.launch(Device::cpu(), 1, Tensor::from(std::vector<float>(3000, 2), {3000}), out, 3, width);
    EXPECT_THAT(out.to_vector<float>(), Each(6));
  }
}

TEST(GeneratedCode, TailsAreVectorsForEveryType) {
  []<class... Types>(detail::TypeList<Types...>) {
    const Kernel kernel{
        "tails", [](tl::Ptr<Types>... cells, tl::Scalar<int> n) {
          auto i = tl::program_id(0) * 77 + tl::arange(0, 77);
          (tl::store(cells + 100 + i,
                     tl::where(tl::load(cells + i, i < n) != 0, tl::load(cells + i + 1, i < n), 1), i < n),
           ...);
        }};
    for (const detail::cpu::Target& target : detail::cpu::targets()) {
      EXPECT_THAT(kernel.inspect(target.name, Tensor::zeros<Types>({200})..., 5).plan,
                  AllOf(HasSubstr("in vectors of"), Not(HasSubstr("scalar")), Not(HasSubstr("vectors of 1;")),
                        Not(HasSubstr("gathers")), Not(HasSubstr("scatters"))));
    }
  }(detail::element_types);
}

TEST(GeneratedCode, UsersTextStaysOutOfIt) {
  const Kernel kernel{"a b\"; $(x)\n#error ../", [](tl::Ptr<float> out) {
                        tl::check(tl::load(out) == 0, "\n#error secret");
                        tl::if_(tl::load(out) != 0, [] { tl::device_print("\n#error secret"); });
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
    bytes +=
        detail::cpu::compile(
            kernel.function.name,
            detail::cpu::library_source({{{"module", detail::cpu::generate(kernel, target_).text}}}), target_)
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
