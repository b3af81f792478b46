// Arguments, devices, streams and threads.
#include <malloc.h>

#include "tests/support/devices.hpp"
#include "tests/support/environment.hpp"

namespace tilewright::testing {
namespace {

const Kernel scale{"scale", [](tl::Ptr<float> cells, tl::Scalar<float> factor, tl::Scalar<int32_t> n) {
                     auto i = tl::program_id(0) * 1024 + tl::arange(0, 1024);
                     tl::store(cells + i, tl::load(cells + i, i < n) * factor, i < n);
                   }};

using Launching = DeviceTest;
RUN_ON_ALL_DEVICES(Launching);

TEST_P(Launching, BadArgumentsAreNamed) {
  const Tensor cells = filled({4}, 1.0F);
  const Device other = is_interpreted() ? Device::cpu() : Device::interpreter();
  const auto error = [&](const Grid& grid, const auto&... arguments) {
    return error_of([&] { scale.launch(device(), grid, arguments...); });
  };
  EXPECT_EQ(error(1, cells, 2), "scale: takes 3 arguments, but 2 were given");
  EXPECT_EQ(error(1, filled({4}, 1.0), 2, 4), "scale: argument 1 is a tensor of f64, but must be one of f32");
  EXPECT_EQ(error(1, 0, 2, 4), "scale: argument 1 is a number, but must be a tensor of f32");
  EXPECT_EQ(error(1, cells, cells, 4), "scale: argument 2 is a tensor, but must be a number of type f32");
  EXPECT_EQ(error(1, cells, 2, 4.5), "scale: argument 3 is a float, but must be of type i32");
  EXPECT_EQ(error(1, cells, 2, int64_t{1} << 31),
            "scale: argument 3 is 2147483648, which does not fit in i32");
  EXPECT_THAT(error(1, cells.to(other), 2, 4),
              HasSubstr("scale: argument 1 is on " + to_string(other) + ", but the launch is on"));
  EXPECT_THAT(error(-1, cells, 2, 4), HasSubstr("the grid is (-1, 1, 1)"));
  EXPECT_THAT(error({1, size_t{1} << 31}, cells, 2, 4), HasSubstr("each size must be from 0 to 2147483647"));
  EXPECT_THAT(error_of([] { scale.with({.warps = 3}); }), HasSubstr("warps is 3"));
  EXPECT_THAT(cells.to_vector<float>(), Each(1));
}

TEST_P(Launching, ScalarsOfEveryTypeArrive) {
  const Kernel kernel{
      "scalars", [](tl::Ptr<double> out, tl::Scalar<bool> a, tl::Scalar<int8_t> b, tl::Scalar<uint16_t> c,
                    tl::Scalar<f16> d, tl::Scalar<uint64_t> e, tl::Scalar<bf16> f, tl::Scalar<double> g) {
        int n = 0;
        const auto put = [&](auto... values) { (tl::store(out + n++, values), ...); };
        put(a, b, c, d, e, f, g);
      }};
  const Tensor out = Tensor::zeros<double>({7}, device());
  kernel.launch(device(), 1, out, true, -5, 65535, 0.5, uint64_t{1} << 63, bf16(-3), 7);
  EXPECT_THAT(out.to_vector<double>(), ElementsAre(1, -5, 65535, 0.5, 0x1p63, -3, 7));
}

TEST_P(Launching, AStreamKeepsItsOrder) {
  const Stream stream = Stream::create(device());
  const Tensor cells = Tensor::from(std::vector<float>(5000, 1), {5000}, stream);
  for (const int warps : {1, 8, 32}) scale.with({.warps = warps}).launch(stream, 5, cells, 3, 5000);
  stream.synchronize();
  EXPECT_THAT(cells.to_vector<float>(), Each(27));
}

TEST_P(Launching, NewBatchSizesCompileNothing) {
  std::mt19937 random(6);
  const auto run = [&](int64_t batch) {
    const int64_t nodes = 1 + batch / 3;
    const Tensor edges =
        tensor(random_integers<int64_t>(random, 2 * batch, 0, static_cast<int>(nodes) - 1), {2, batch});
    const Tensor x = Tensor::zeros<float>({nodes, 12}, device());
    ops::spmm_atomic(edges, x);
    ops::index_add(x, 0, edges.select(0, 0), Tensor::zeros<float>({batch, 12}, device()));
    ops::index_add(Tensor::zeros<float>({5, 4 + batch, 4}, device()), 0, tensor<int64_t>({1}),
                   Tensor::zeros<float>({1, 4 + batch, 4}, device()));
    scale.launch(device(), 1, x, 2, nodes);
  };
  run(100);
  const CompileStats before = compile_stats();
  for (int n = 0; n < (is_native() ? 200 : 20); ++n)
    run(n < 5 ? n + 1 : 1 + static_cast<int64_t>(random() % 2000));
  EXPECT_EQ(compile_stats().compiled + compile_stats().loaded, before.compiled + before.loaded);
}

TEST_P(Launching, CompilingRunsNothingAndLeavesNothingForTheLaunch) {
  const Kernel kernel{"mark", [](tl::Ptr<int32_t> out) { tl::store(out, 7); }};
  const Tensor out = Tensor::zeros<int32_t>({1}, device());
  kernel.compile(device(), out);
  EXPECT_THAT(out.to_vector<int32_t>(), ElementsAre(0));
  const CompileStats before = compile_stats();
  kernel.launch(device(), 1, out);
  EXPECT_THAT(out.to_vector<int32_t>(), ElementsAre(7));
  EXPECT_EQ(compile_stats().compiled + compile_stats().loaded, before.compiled + before.loaded);
}

using Repeating = DeviceTest;
RUN_ON(Repeating, "cpu", "gpu");

TEST_P(Repeating, AMillionLaunchesLeaveMemoryFlat) {
  const Tensor cells = filled({4, 1}, 1.0F);
  const Tensor edges = tensor<int64_t>({0, 1, 2, 3}, {2, 2});
  const Tensor bad = tensor<int64_t>({9});
  const auto launch = [&](int count) {
    for (int n = 0; n < count; ++n) {
      scale.launch(device(), 1, cells, -1, 4);
      if (n % 100 == 0) ops::spmm_atomic(edges, cells);
      if (n % 1000 == 0) error_of([&] { ops::index_select(cells, 0, bad); });
    }
    return mallinfo2().uordblks;
  };
  const size_t warm = launch(2000);
  EXPECT_LT(launch(1'000'000), warm + 8000);
  EXPECT_THAT(cells.to_vector<float>(), Each(1));
}

TEST(Launch, WorksInAForkedChild) {
  set_num_threads(2);
  const Tensor cells = Tensor::from(std::vector<float>(1 << 20, 1), {1 << 20});
  const auto doubles_to = [&](float expected) {
    scale.launch(Device::cpu(), 1024, cells, 2, 1 << 20);
    return std::ranges::count(cells.to_vector<float>(), expected) == 1 << 20;
  };
  EXPECT_TRUE(doubles_to(2));
  EXPECT_EQ(count_successes(1, [&] { return doubles_to(4); }), 1);
  EXPECT_TRUE(doubles_to(4));
  set_num_threads(0);
}

TEST(Profiler, CountsThisThreadsLaunchesWhileItLives) {
  const Kernel first{"first", [] {}};
  const Kernel second{"second", [] {}};
  const Device device = Device::interpreter();
  const Profiler outer;
  for (const Kernel* kernel : {&first, &second, &first}) kernel->launch(device, 1);
  {
    const Profiler inner;
    second.launch(device, 1);
    EXPECT_EQ(inner.kernels().size(), 1);
  }
  std::thread([&] { second.launch(device, 1); }).join();
  first.launch(device, 1);
  using ::testing::FieldsAre;
  EXPECT_THAT(outer.kernels(),
              ElementsAre(FieldsAre("first", 3, ::testing::Gt(0)), FieldsAre("second", 1, ::testing::Gt(0))));
}

TEST(Devices, AreParsedAndNamed) {
  EXPECT_EQ(Device::parse("cpu"), Device::cpu());
  EXPECT_EQ(to_string(Device::parse("interp")), "interp");
  EXPECT_EQ(Device::best().kind(), Device::cuda_count() > 0 ? DeviceKind::Cuda : DeviceKind::Cpu);
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x"}) {
    EXPECT_THAT(message_of([&] { Device::parse(name); }), HasSubstr("expected cpu, cuda, cuda:N or interp"));
  }
  EXPECT_THAT(message_of([] { Device::parse("cuda:77"); }),
              ::testing::AnyOf(HasSubstr("no GPU: "), HasSubstr("there is no cuda:77")));
}

}  // namespace
}  // namespace tilewright::testing
