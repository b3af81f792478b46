// What only a real GPU can show.
#include <future>

#include "tests/support/cuda_graph.hpp"

namespace tilewright::testing {
namespace {

using ::testing::IsNan;

// It keeps a stream busy for some milliseconds.
const Kernel slow{"slow", [](tl::Ptr<uint32_t> cell) {
                    tl::Var state = tl::load(cell);
                    for ([[maybe_unused]] auto step : tl::range(5'000'000)) state = state * state + 1U;
                    tl::store(cell, state);
                  }};

using RealGpu = DeviceTest;
RUN_ON(RealGpu, "gpu");

TEST_P(RealGpu, OperatorsCanBeCapturedEvenOnTheirFirstCall) {
  const Stream stream = Stream::create(device());
  const Tensor edges = tensor<int64_t>({0, 1, 1, 1}, {2, 2});
  const Tensor x = filled({2, 11}, bf16(1));
  const Tensor sums = filled({2, 11}, bf16(0));
  const Tensor totals = filled({2, 11}, bf16(0));
  const Tensor products = filled({2, 11}, bf16(0));
  const Tensor keys = tensor<int8_t>({3, -1, 2});
  const Tensor running = filled<int64_t>({3}, 0);
  const Tensor count = filled({1}, 0);
  const Autotuner tuner(
      {"count", [](tl::Ptr<int32_t> cell, tl::Constexpr<int> step) { tl::atomic_add(cell, step); }},
      {{1}, {10}});
  const Tensor ptr = tensor<int64_t>({0, 2, 2});
  const Tensor weights = filled({2, 11, 11}, bf16(1));
  const Tensor by_segment = filled({2, 11}, bf16(0));
  const Tensor by_group = filled({2, 11}, bf16(0));
  const CudaGraph graph(stream, [&] {
    ops::spmm_atomic(edges, x, {.out = sums, .stream = stream});
    ops::index_add_(totals, 0, edges.select(0, 0), sums, {.stream = stream});
    ops::cumsum(ops::sort(keys, {.stream = stream}).values, {.out = running, .stream = stream});
    ops::gather_scatter(x, edges, {.reduce = ops::Reduce::Mul, .out = products, .stream = stream});
    ops::segment_matmul(x, ptr, weights, {.out = by_segment, .stream = stream});
    ops::index_add_(by_group, 0, edges.select(0, 0),
                    ops::grouped_matmul({x}, {weights.select(0, 1)}, {.stream = stream})[0],
                    {.stream = stream});
    tuner.launch(stream, 1, count);
  });
  for (int n = 0; n < 9; ++n)
    ops::grouped_matmul({sums}, {weights.select(0, 0)});  // must not take the graph's table
  graph.replay(3);
  EXPECT_THAT(doubles_of(totals.select(0, 0)), Each(0));
  EXPECT_THAT(doubles_of(totals.select(0, 1)), Each(6));
  EXPECT_THAT(doubles_of(products), Each(1));
  EXPECT_THAT(doubles_of(running), ElementsAre(-1, 1, 4));
  EXPECT_THAT(doubles_of(count), ElementsAre(3));
  EXPECT_THAT(doubles_of(by_segment), Each(11));
  EXPECT_THAT(doubles_of(by_group), Each(33));
}

TEST_P(RealGpu, AResultOutlivesItsCaptureAndAnInputMayNot) {
  const Stream stream = Stream::create(device());
  std::optional x = Tensor::from(std::vector<float>{1, 2}, {2, 1}, stream);
  std::optional<Graph> edges(std::in_place, tensor<int64_t>({0, 1, 1, 1}, {2, 2}), 2, 2);
  std::optional<Tensor> sums;
  const CudaGraph graph(stream, [&] {
    sums = ops::gather_scatter(*x, *edges, {.stream = stream});
    x.reset();
  });
  edges.reset();
  std::vector<Tensor> others;
  for (int n = 0; n < 3; ++n) {
    for (int k = 0; k < 30; ++k) others.push_back(Tensor::zeros<float>({2}, k % 2 == 0 ? stream : device()));
    graph.replay();
    EXPECT_THAT(doubles_of(*sums), ElementsAre(0, 3));
  }
}

TEST_P(RealGpu, AGraphMayBeDroppedWhileAnotherStreamWaitsToReadIt) {
  constexpr int64_t kEdges = 10'000;
  const std::array streams{Stream::create(device()), Stream::create(device())};
  const Tensor listed = filled<int64_t>({2, kEdges}, 1);
  const Tensor x = filled({2, 32}, 1.0F);
  const Tensor state = filled({1}, 1U);
  std::optional<Graph> edges(std::in_place, listed, 2, 2, ops::GraphOptions{streams[0]});
  ops::gather_scatter(x, *edges, {.stream = streams[1]});  // so that nothing is compiled below
  slow.launch(streams[1], 1, state);
  const Tensor sums = ops::gather_scatter(x, *edges, {.stream = streams[1]});
  edges.reset();
  std::vector<Tensor> others;
  for (const int64_t size : {2 * kEdges, kEdges, kEdges, kEdges, kEdges, int64_t{6}, int64_t{6}, int64_t{6}})
    others.push_back(Tensor::zeros<int32_t>({size}, streams[0]));
  EXPECT_THAT(doubles_of(sums.select(0, 1)), Each(kEdges));
}

TEST_P(RealGpu, EachReplayDrawsANewSeed) {
  const Stream stream = Stream::create(device());
  const Tensor rowptr = tensor<int64_t>({0, 2, 4});
  const Tensor col = tensor<int64_t>({0, 1, 0, 1});
  const Tensor seeds = tensor<int64_t>({0});
  std::optional<Tensor> walks;
  std::optional<Tensor> fixed;
  const CudaGraph graph(stream, [&] {
    walks = ops::random_walk(rowptr, col, seeds, 64, {.stream = stream});
    fixed = ops::random_walk(rowptr, col, seeds, 64, {.rng_seed = 1, .stream = stream});
  });
  graph.replay();
  const std::array first{doubles_of(*walks), doubles_of(*fixed)};
  graph.replay();
  EXPECT_NE(doubles_of(*walks), first[0]);
  EXPECT_EQ(doubles_of(*fixed), first[1]);
}

TEST_P(RealGpu, EveryReplayOfABadIndexLeavesNan) {
  const Stream stream = Stream::create(device());
  const Tensor x = tensor<float>({1, 2});
  const Tensor index = tensor<int64_t>({1, 7});
  const Tensor out = filled({2}, 0.0F);
  const CudaGraph graph(stream, [&] { ops::index_select(x, 0, index, {.out = out, .stream = stream}); });
  EXPECT_THAT(error_of([&] { graph.replay(100); }), HasSubstr("index[1] is 7"));
  EXPECT_THAT(doubles_of(out), ElementsAre(2, IsNan()));
}

TEST_P(RealGpu, ABadIndexFailsTheProcessIfNothingElseCanTell) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Tensor x = tensor<int32_t>({1, 2});
  const Tensor index = tensor<int64_t>({1, 7});
  const auto as_the_last_call = [&] {
    ops::index_select(x, 0, index);
    std::exit(0);
  };
  EXPECT_EXIT(as_the_last_call(), ::testing::ExitedWithCode(1), "index_select: index.1. is 7");
  const auto in_a_replay = [&] {
    const Stream stream = Stream::create(device());
    const CudaGraph graph(stream, [&] { ops::index_select(x, 0, index, {.stream = stream}); });
    std::fputs(error_of([&] { graph.replay(); }).c_str(), stderr);
    std::_Exit(error_of([] {}) == "no error" ? 0 : 5);
  };
  EXPECT_EXIT(in_a_replay(), ::testing::ExitedWithCode(5), "index_select: index.1. is 7");
}

TEST_P(RealGpu, TablesStayValidWhileManyLaunchesAreInFlight) {
  const Kernel mark{"mark", [](tl::IndexList value, tl::TensorList<int64_t> to) {
                      tl::store(to[0](0), tl::load(value(0)));
                    }};
  const std::array streams{Stream::create(device()), Stream::create(device())};
  const Tensor state = filled({1}, 1U);
  const Tensor cells = filled<int64_t>({600}, -1);
  for (int64_t n = 0; n < 600; ++n) {
    if (n % 200 == 2) slow.launch(streams[0], 1, state);
    mark.launch(streams[n % 2], 1, std::array{n}, std::array{cells.slice(0, n, n + 1)});
  }
  EXPECT_EQ(doubles_of(cells), doubles_of(counting<int64_t>({600})));
}

TEST_P(RealGpu, ANewThreadFindsTheDefaultStreamUncaptured) {
  EXPECT_FALSE(std::async(std::launch::async, [&] { return Stream(device()).is_capturing(); }).get());
}

TEST_P(RealGpu, ManyBadIndicesAreOneError) {
  const Tensor x = filled({4, 64}, f16(1));
  const Tensor edges = filled<int64_t>({2, 1 << 20}, 9);
  EXPECT_THAT(error_of([&] { ops::spmm_atomic(edges, x); }), HasSubstr("is 9"));
  EXPECT_EQ(error_of([&] { ops::spmm_atomic(filled<int64_t>({2, 5}, 1), x); }), "no error");
}

TEST_P(RealGpu, TooManyPrintedLinesAreCounted) {
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  Kernel("flood", [] { tl::device_print("at", tl::arange(0, 1000)); }).launch(device(), 20);
  device().synchronize();
  EXPECT_EQ(std::ranges::count(::testing::internal::GetCapturedStdout(), '\n'), 16384);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("3616 lines were dropped"));
}

TEST_P(RealGpu, RunningOutOfMemoryIsAnError) {
  EXPECT_THAT(error_of([&] { Tensor::empty<float>({int64_t{1} << 42}, device()); }),
              HasSubstr("cannot allocate 17592186044416 bytes on cuda:0"));
  EXPECT_THAT(filled({3}, 2).to_vector<int32_t>(), Each(2));
}

}  // namespace
}  // namespace tilewright::testing
