// What holds for all operators: determinism, workspace, capture and compiling.
#include <cmath>

#include "tests/support/interpreted_gpu.hpp"
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using ops::Reduce;

class Rules : public OperatorTest {
 protected:
  // Every operator that adds floats along edges, forward and backward.
  std::vector<Tensor> run_all(const ops::Edges& edges, const Tensor& x, const Tensor& by_edge,
                              const Stream& stream) {
    const Tensor index = edges.edge_index().select(0, 1);
    const int64_t count = x.size(0);
    const Tensor heads = x.reshape({count, 2, x.size(1) / 2});
    const Tensor alpha = x.slice(1, 0, 2);
    const Tensor weights = by_edge.select(1, 0);
    const ops::GatResult gat = ops::gat_aggregate(heads, alpha, alpha, edges, {.stream = stream});
    const auto to_max = ops::gather_scatter_backward(
        x, x, edges, {.edge_weight = weights, .reduce = Reduce::Max, .stream = stream});
    return {ops::spmm_atomic(edges, x, {.stream = stream}),
            ops::gather_scatter(x, edges, {.edge_weight = weights, .reduce = Reduce::Mean, .stream = stream}),
            *to_max.x,
            *to_max.edge_weight,
            gat.out,
            ops::gat_aggregate_backward(heads, gat, heads, alpha, alpha, edges, {.stream = stream}).alpha_dst,
            ops::scatter(by_edge, index, {.dim_size = count, .stream = stream}),
            ops::index_add(alpha, 0, index, by_edge, {.stream = stream}),
            ops::index_select_backward(by_edge, alpha.shape(), 0, index, {.stream = stream}),
            ops::sampled_op_backward(by_edge, alpha, by_edge, {.left_index = index, .stream = stream}).left,
            ops::edge_softmax(by_edge, index, {.num_nodes = count, .stream = stream})};
  }
};
RUN_ON(Rules, "cpu", "gpu");

TEST_P(Rules, DeterministicModeGivesTheSameBitsWithAnyThreads) {
  const Tensor edges = edge_index(skewed_nodes(200'000, 300), skewed_nodes(200'000, 300));
  const Tensor x = normal(F32, {300, 8});
  const Tensor by_edge = normal(F32, {200'000, 2});
  const std::vector<Tensor> in_any_order = run_all(edges, x, by_edge, device());
  set_deterministic(true);
  const std::vector<Tensor> first = run_all(edges, x, by_edge, device());
  for (size_t n = 0; n < first.size(); ++n)
    EXPECT_TRUE(is_near(in_any_order[n], doubles_of(first[n]), 50)) << n;
  for (const int threads : {1, 5, 0}) {
    set_num_threads(threads);
    const std::vector<Tensor> again = run_all(edges, x, by_edge, device());
    for (size_t n = 0; n < first.size(); ++n) EXPECT_TRUE(doubles_of(again[n]) == doubles_of(first[n])) << n;
  }
}

TEST_P(Rules, WorkspaceComesFromTheStreamAndHoldsNoEdgeFeatures) {
  constexpr size_t kEdges = 100'000;
  const auto allocator = std::make_shared<CountingAllocator>();
  const Tensor edges = edge_index(skewed_nodes(kEdges, 100), skewed_nodes(kEdges, 100));
  run_all(edges, normal(F32, {100, 512}), normal(F32, {kEdges, 2}),
          Stream(device()).with_allocator(allocator));
  EXPECT_GT(allocator->peak, 8 * kEdges);
  EXPECT_LT(allocator->peak, 100 * kEdges) << "the features of an edge would take 2048 bytes";
  EXPECT_EQ(allocator->in_use, 0);
}

TEST_P(Rules, AHubIsSharedOut) {
  constexpr int64_t kEdges = 1'000'000;
  const Graph graph(edge_index(nodes(kEdges, 4), Doubles(kEdges, 2)), 4, 4);
  EXPECT_THAT(doubles_of(ops::gather_scatter(filled({4, 1}, 1.0F), graph)), ElementsAre(0, 0, kEdges, 0));
  set_deterministic(true);  // or a GPU would take blocks of edges, to which a hub makes no difference
  const Profiler profiler;
  EXPECT_THAT(doubles_of(ops::gather_scatter(filled({4, 1}, 1.0F), graph)), ElementsAre(0, 0, kEdges, 0));
  ASSERT_EQ(profiler.kernels().size(), 1);
  EXPECT_EQ(profiler.kernels()[0].launches, 2) << "one over the hub's parts, and one over the nodes";
}

using Batches = Rules;
RUN_ON(Batches, "cpu", "interp_gpu", "gpu");

TEST_P(Batches, ANewOneCompilesNothing) {
  const auto run_batch = [&](int64_t count, int64_t edges, bool has_hub) {
    const Tensor listed =
        edge_index(nodes(edges, count), has_hub ? skewed_nodes(edges, count) : nodes(edges, count));
    for (const ops::Edges& either : {ops::Edges(listed), ops::Edges(Graph(listed, count, count))})
      run_all(either, normal(F32, {count, 8}), normal(F32, {edges, 2}), device());
  };
  const auto kernels = [] {
    return compile_stats().compiled + compile_stats().loaded + kernels_of_interpreted_gpu();
  };
  const int64_t scale = device() == interpreted_gpu() ? 100 : 1000;
  // A GPU also knows the alignment of each row of edge_index, which these cover.
  for (int extra = 0; extra < 4; ++extra) run_batch(3 * scale, 30 * scale + extra, true);
  const int64_t before = kernels();
  const auto up_to = [&](int64_t most) { return 10 + static_cast<int64_t>(random_() % most); };
  for (int batch = 0; batch < 12; ++batch) {
    const int64_t count = up_to(5 * scale);
    run_batch(count, up_to(50 * scale), batch < 10);
  }
  EXPECT_EQ(kernels(), before);
}

using InOrder = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(InOrder);

TEST_P(InOrder, IndexAddLeavesOtherSlicesAlone) {
  set_deterministic(true);
  const Tensor input = make(Doubles(24, -0.0), BF16, {2, 3, 4}).permute({2, 1, 0});
  ops::index_add_(input, 0, indices(Doubles(600, 1)), filled({600, 3, 2}, bf16(1)), {.alpha = 0.5});
  EXPECT_THAT(doubles_of(input.select(0, 1)), Each(300));
  EXPECT_TRUE(std::signbit(doubles_of(input.select(0, 2))[0]));
  EXPECT_THAT(error_of([&] {
                ops::index_add(floats({1}), 0, indices({0, 1}), floats({1, 1}));
              }),
              HasSubstr("index_add: index[1] is 1"));
}

TEST(Capture, WhatWaitsIsRefused) {
  const Stream stream = capturing_stream();
  const Tensor x = Tensor::zeros<float>({3}, stream);
  const Tensor edges = Tensor::zeros<int64_t>({2, 3}, stream);
  const Tensor index = edges.select(0, 0);
  EXPECT_EQ(message_of([&] { ops::scatter(x, index, {.stream = stream}); }),
            "scatter: finding an omitted dim_size waits for the device, which cannot be done while the "
            "stream is being captured");
  EXPECT_THAT(message_of([&] { ops::edge_softmax(x, index, {.stream = stream}); }),
              HasSubstr("finding an omitted num_nodes waits"));
  EXPECT_THAT(message_of([&] { Graph(edges, 1, 1, {.stream = stream}); }),
              HasSubstr("building a Graph waits"));
  EXPECT_EQ(
      message_of([&] { ops::scatter(x, index, {.dim_size = 1, .reduce = Reduce::Mul, .stream = stream}); }),
      "no error");
}

}  // namespace
}  // namespace tilewright::testing
