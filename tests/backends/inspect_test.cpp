// What a kernel's author can see: reports, dumps, and messages that name tiles and arguments.
#include "examples/09_matmul.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/host_cuda.hpp"
#include "tests/support/sample_kernels.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::testing {
namespace {

using ::testing::ContainsRegex;

Tensor floats() { return Tensor::zeros<float>({4096}); }

KernelReport inspect_matmul(const char* target, LaunchOptions options, int rows, int columns, int depth) {
  const auto matrix = [] { return Tensor::zeros<bf16>({64, 64}); };
  return Kernel("matmul", tutorial::matmul_kernel<bf16>)
      .with(options)
      .inspect(target, matrix(), matrix(), matrix(), rows, columns, depth);
}

TEST(Inspect, GivesWhatAKernelCostsOnEachArchitecture) {
  if (!has_nvrtc()) GTEST_SKIP() << "it needs NVRTC";
  constexpr int64_t kStageBytes = int64_t{2} * 128 * 64 * 2;
  const KernelReport hopper = inspect_matmul("sm_90", {4, 4}, 128, 128, 64);
  EXPECT_THAT(hopper.ptx, AllOf(HasSubstr(".target sm_90a"), HasSubstr("wgmma.mma_async")));
  EXPECT_THAT(hopper.source, HasSubstr("tw_matmul("));
  EXPECT_EQ(hopper.threads, 128);
  EXPECT_GT(hopper.registers, 128) << "the sums alone take 128";
  EXPECT_EQ(hopper.spills, 0);
  EXPECT_THAT(hopper.plan, HasSubstr("4 stages"));
  EXPECT_GE(hopper.shared_memory, 4 * kStageBytes);

  const KernelReport small = inspect_matmul("sm_86", {4, 4}, 128, 128, 64);
  EXPECT_THAT(small.ptx, AllOf(HasSubstr(".target sm_86"), HasSubstr("mma.sync"), Not(HasSubstr("wgmma"))));
  EXPECT_EQ(small.shared_memory, 3 * kStageBytes);
  EXPECT_THAT(small.passes, HasSubstr("Compiled again: 4 stages need"));
}

TEST(Inspect, CountsSpills) {
  if (!has_nvrtc()) GTEST_SKIP() << "it needs NVRTC";
  const KernelReport report = inspect_matmul("sm_80", {4, 2}, 128, 256, 16);
  EXPECT_EQ(report.registers, 255);
  EXPECT_GT(report.spills, 0);
  EXPECT_GT(report.stack, 0);
}

TEST(Inspect, AnOccupancyLimitsTheRegisters) {
  if (!has_nvrtc()) GTEST_SKIP() << "it needs NVRTC";
  EXPECT_GT(inspect_matmul("sm_80", {4, 2}, 128, 64, 16).registers, 64);
  EXPECT_LE(inspect_matmul("sm_80", {.warps = 4, .stages = 2, .occupancy = 8}, 128, 64, 16).registers, 64);
  EXPECT_THAT(message_of([] { inspect_matmul("sm_80", {.occupancy = 33}, 128, 64, 16); }),
              HasSubstr("occupancy is 33"));
}

TEST(Inspect, GivesTheStackOfACpuKernelAndCompilesNothing) {
  const int64_t compiled = compile_stats().compiled;
  const KernelReport report = row_sums.inspect("baseline", floats(), floats(), 100, 512);
  EXPECT_THAT(report.stack, AllOf(::testing::Ge(2048), ::testing::Lt(2100)));
  EXPECT_THAT(report.source, HasSubstr("tw_row_sums("));
  EXPECT_EQ(compile_stats().compiled, compiled);
}

TEST(Inspect, RefusesAnUnknownTarget) {
  for (const char* target : {"sm_70", "sm_", "sm_90x", "pentium", ""}) {
    EXPECT_THAT(message_of([&] { row_sums.inspect(target, floats(), floats(), 100, 512); }),
                HasSubstr(detail::format("inspect: the target is '{}'", target)));
  }
}

TEST(Dump, HasTheProgramAfterEachPassAndThePlan) {
  for (const Device device : {Device::cpu(), host_cuda_device()}) {
    const TemporaryFolder folder;
    const ScopedVariable dump("TILEWRIGHT_DUMP", folder.path());
    row_sums.compile(device, floats().to(device), floats().to(device), 100, 256);
    const auto text_of = [&](const char* suffix) {
      return detail::read_file(folder.files_ending(suffix).at(0)).value();
    };
    EXPECT_THAT(text_of(".passes"), AllOf(HasSubstr("// After tracing:"), HasSubstr("// After lower:"),
                                          HasSubstr("// After avoid_division")));
    EXPECT_THAT(text_of(".plan"),
                ContainsRegex(R"(tile0: f32\[256\], from sample_kernels.hpp:[0-9]+: (stack|registers))"));
  }
}

TEST(Refusals, ForStorageListTheLargestTilesFirstWithTheirLines) {
  const int line = __LINE__;
  const Kernel kernel{"large", [](tl::Ptr<float> out) {
                        const tl::Var small = tl::load(out + tl::arange(0, 100'000));
                        const tl::Var large = tl::load(out + tl::arange(0, 200'000));
                        tl::store(out + tl::arange(0, 100'000), tl::flip(small, 0));
                        tl::store(out + tl::arange(0, 200'000), tl::flip(large, 0));
                      }};
  for (const char* target : {"sm_90", "baseline"}) {
    EXPECT_THAT(message_of([&] { kernel.inspect(target, floats()); }),
                HasSubstr(detail::format("\n  800000 bytes: a tile, f32[200000], from inspect_test.cpp:{}"
                                         "\n  400000 bytes: a tile, f32[100000], from inspect_test.cpp:{}",
                                         line + 3, line + 2)));
  }
}

TEST(Refusals, CallAnArgumentByItsName) {
  const auto body = [](tl::Ptr<const float> in, tl::Ptr<float> out) { tl::store(out + 5, tl::load(in)); };
  const Kernel kernel{"move", {"in", "out"}, body};
  const Device d = Device::interpreter();
  const Tensor one = Tensor::zeros<float>({1}, d);
  EXPECT_THAT(message_of([&] { kernel.launch(d, 1, one, Tensor::zeros<double>({1}, d)); }),
              HasSubstr("move: argument 2 (out) "));
  EXPECT_THAT(message_of([&] { kernel.launch(d, 1, 3, one); }), HasSubstr("move: argument 1 (in) "));
  EXPECT_THAT(message_of([&] { kernel.launch(d, 1, one, one); }), HasSubstr("argument 2 (out)"));
  EXPECT_EQ(message_of([&] { Kernel("move", {"in"}, body); }),
            "move: has 2 parameters, but 1 names were given");
}

}  // namespace
}  // namespace tilewright::testing
