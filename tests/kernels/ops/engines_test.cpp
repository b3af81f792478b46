// The ways in which a GPU shares out edges and entries, at sizes where the operators would not choose them
// all.
#include "kernels/edges/buckets.hpp"
#include "kernels/edges/graph.hpp"
#include "kernels/index_add/partition.hpp"
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using detail::Side;

class Engines : public OperatorTest {
 protected:
  // Shuffled, with degrees on both sides of what a lane takes and of the ends of chunks.
  Doubles nodes_of_many_degrees() {
    Doubles ends;
    double node = 0;
    for (const int degree : {3, 0, 513, 1, 64, 2, 65, 256, 5, 5, 33, 257, 4, 0, 32, 800, 7, 9, 1, 0})
      ends.insert(ends.end(), degree, node++);
    std::ranges::shuffle(ends, random_);
    return ends;
  }

  static constexpr int64_t kNodes = 20;
};
RUN_ON(Engines, "interp_gpu", "host_cuda", "gpu");

TEST_P(Engines, RankedGroupsOfAnySizeAreReduced) {
  for (const bool is_sorted : {false, true}) {
    Doubles targets = nodes_of_many_degrees();
    if (is_sorted) std::ranges::sort(targets);
    const Doubles sources = nodes(std::ssize(targets), 50);
    const Graph graph(edge_index(sources, targets), 50, kNodes);
    const Tensor x = normal(F32, {50, 40});
    const Tensor w = normal(F32, {targets.size()});
    const Doubles messages = select_rows(doubles_of(x), 40, sources, doubles_of(w));
    for (const ops::Reduce reduce : {ops::Reduce::Mean, ops::Reduce::Max}) {
      EXPECT_TRUE(is_near(ops::gather_scatter(x, graph, {.edge_weight = w, .reduce = reduce}),
                          reduce_rows(messages, 40, targets, kNodes, reduce)));
    }
  }
}

TEST_P(Engines, AttentionOnRankedGroupsAgreesWithTheCpu) {
  const Tensor edges = edge_index(nodes_of_many_degrees(), nodes_of_many_degrees());
  const std::array inputs{normal(F32, {kNodes, 2, 16}), normal(F32, {kNodes, 2}), normal(F32, {kNodes, 2}),
                          normal(F32, {kNodes, 2, 16})};
  const auto results = [&](Device on) {
    const Graph graph(edges.to(on), kNodes, kNodes);
    const Tensor x = inputs[0].to(on);
    const auto result =
        ops::gat_aggregate(x, inputs[1].to(on), inputs[2].to(on), graph, {.dropout = 0.25, .rng_seed = 3});
    const auto gradients =
        ops::gat_aggregate_backward(inputs[3].to(on), result, x, inputs[1].to(on), inputs[2].to(on), graph);
    return std::array{result.out, gradients.x, gradients.alpha_src, gradients.alpha_dst};
  };
  const std::array found = results(device());
  const std::array expected = results(Device::cpu());
  for (int n = 0; n < 4; ++n) EXPECT_TRUE(is_near(found[n], doubles_of(expected[n]))) << n;
}

TEST_P(Engines, ASourceWithoutEdgesHasNoGradientWhateverItHolds) {
  const Graph graph(edge_index({1, 0, 1}, {1, 0, 0}), 3, 2);
  Doubles features(96, 1);
  features.back() = kNan;
  const Tensor x = make(features, F32, {3, 2, 16});
  const Tensor alpha_src = normal(F32, {3, 2});
  const Tensor alpha_dst = normal(F32, {2, 2});
  const auto result = ops::gat_aggregate(x, alpha_src, alpha_dst, graph);
  const auto gradients =
      ops::gat_aggregate_backward(normal(F32, {2, 2, 16}), result, x, alpha_src, alpha_dst, graph);
  EXPECT_THAT(doubles_of(gradients.alpha_src.select(0, 2)), Each(0));
  EXPECT_THAT(doubles_of(gradients.x.select(0, 2)), Each(0));
}

// Writes each edge's source and target under its number, and the target under its position.
void list_edges(const detail::Blocks& blocks, tl::Ptr<const int32_t> records, tl::Constexpr<bool> is_bucketed,
                tl::View<int64_t> ends, tl::View<int64_t> order) {
  const detail::EdgeTile edges =
      is_bucketed ? detail::bucketed_edges(records, blocks.edges, blocks.EDGES) : blocks.own_edges();
  tl::store(ends.at(0, edges.edge.number), edges.source.number, edges.present);
  tl::store(ends.at(1, edges.edge.number), edges.target.number, edges.present);
  tl::store(order.at(blocks.own_positions()), edges.target.number, edges.present);
}

TEST_P(Engines, BucketsHoldEachGoodEdgeOnce) {
  static const Kernel kernel{"list_edges", detail::spread(list_edges)};
  Doubles sources = nodes(700, 50);
  Doubles targets = skewed_nodes(700, 30);
  sources[5] = -1;
  targets[600] = 0x1p32;
  const Tensor listed = edge_index(sources, targets);
  sources[600] = targets[600] = targets[5] = -1;
  const detail::Call call("test", {"edge_index", listed}, std::nullopt);
  detail::EdgeSet edges = take_edges(call, listed, {50, ""}, {30, ""});
  const Tensor records = bucket_edges(call, edges, Side::Target).records;

  for (const bool is_bucketed : {false, true}) {
    const Tensor ends = filled<int64_t>({2, 700}, -1);
    const Tensor order = filled<int64_t>({700}, -1);
    launch_on_blocks(call, kernel, edges, {1, 1, 256, 256}, 1, 1, records, is_bucketed, ends, order);
    EXPECT_EQ(doubles_of(ends), doubles_of(edge_index(sources, targets)));
    Doubles expected = targets;
    if (is_bucketed) std::ranges::sort(expected, {}, [](double target) { return target < 0 ? 1e9 : target; });
    EXPECT_EQ(doubles_of(order), expected);
  }
}

TEST_P(Engines, ASampleTellsScatteredFromSorted) {
  Doubles index = nodes(5000, 300);
  const auto is_scattered = [&] {
    const Tensor entries = indices(index);
    return doubles_of(looks_scattered(detail::Call("test", {"index", entries}, std::nullopt), entries))[0];
  };
  EXPECT_EQ(is_scattered(), 1);
  std::ranges::sort(index);
  EXPECT_EQ(is_scattered(), 0);
}

TEST_P(Engines, APartitionKeepsEachEntryWithItsValue) {
  constexpr int kSize = 1000;  // ranges of 8
  const Doubles entries = skewed_nodes(5000, kSize);
  const Tensor to = Tensor::empty<float>({kSize}, device());
  const Tensor from = counting<float>({10'000}).reshape({5000, 2}).select(1, 0);
  const detail::Call call("index_add", {"input", to}, std::nullopt);
  const detail::Partitioned sorted = partition(call, {to, 0, indices(entries), from, 1});

  const Doubles index = doubles_of(sorted.index);
  Doubles origins = doubles_of(sorted.from);
  EXPECT_TRUE(std::ranges::is_sorted(index, {}, [](double entry) { return static_cast<int>(entry) / 8; }));
  for (double& origin : origins) origin /= 2;
  EXPECT_EQ(index, select_rows(entries, 1, origins));
  std::ranges::sort(origins);
  EXPECT_EQ(origins, doubles_of(counting<float>({5000})));
  EXPECT_THAT(error_of([&] {
                partition(call, {to, 0, indices({3, kSize}), floats({1, 1}), 1});
              }),
              HasSubstr("index_add: index[1] is 1000, but dimension 0 of input has size 1000"));
}

using LargeInputs = OperatorTest;
RUN_ON(LargeInputs, "gpu");

TEST_P(LargeInputs, WideRowsOfEdgesInEitherOrder) {
  constexpr int64_t kEdges = 600'011;
  const Doubles sources = nodes(kEdges, 700);
  Doubles targets = nodes(kEdges, 900);
  const Tensor x = tensor(random_integers<float>(random_, int64_t{700} * 120, -9, 9), {700, 120});
  const Tensor w = tensor(random_integers<float>(random_, kEdges, -3, 3));
  for (const bool is_sorted : {false, true}) {
    if (is_sorted) std::ranges::sort(targets);
    const auto sums = [&](Device on) {
      return doubles_of(ops::spmm_atomic(edge_index(sources, targets).to(on), x.to(on),
                                         {.edge_weight = w.to(on), .num_targets = 900}));
    };
    const Doubles expected = sums(Device::cpu());
    EXPECT_TRUE(sums(device()) == expected);
    EXPECT_TRUE(doubles_of(ops::gather_scatter(x, edge_index(sources, targets, I32),
                                               {.edge_weight = w, .num_targets = 900})) == expected);
    Doubles bad = sources;
    bad[77] = 700;
    EXPECT_THAT(error_of([&] { ops::spmm_atomic(edge_index(bad, targets), x, {.num_targets = 900}); }),
                HasSubstr("spmm_atomic: edge_index[0][77] is 700, but x has 700 rows"));
  }
}

TEST_P(LargeInputs, AttentionAtTheLimitOfChannels) {
  const Tensor edges = edge_index(skewed_nodes(600, 5), skewed_nodes(600, 5));
  const Tensor features = normal(F64, {5, 1, 1 << 14});
  const Tensor alphas = normal(F64, {5, 1});
  const auto gradient = [&](Device on) {
    const Graph graph(edges.to(on), 5, 5);
    const Tensor x = features.to(on);
    const Tensor alpha = alphas.to(on);
    return ops::gat_aggregate_backward(x, ops::gat_aggregate(x, alpha, alpha, graph), x, alpha, alpha, graph)
        .x;
  };
  EXPECT_TRUE(is_near(gradient(device()), doubles_of(gradient(Device::cpu()))));
}

TEST_P(LargeInputs, AVectorBeyondTheCache) {
  constexpr int kSize = (1 << 24) + 5;
  std::vector<int64_t> entries = random_integers<int64_t>(random_, kSize / 8, 0, kSize - 1);
  for (const DType type : {F32, F16}) {
    const Tensor input = make(random_integers(random_, kSize, -9, 9), type, {kSize});
    const Tensor source = make(random_integers(random_, kSize / 8, -9, 9), type, {kSize / 8});
    const auto sums = [&](Device on) {
      return doubles_of(ops::index_add(input.to(on), 0, tensor(entries).to(on), source.to(on)));
    };
    EXPECT_TRUE(sums(device()) == sums(Device::cpu()));
    std::vector<int64_t> bad = entries;
    bad[9] = kSize;
    EXPECT_THAT(error_of([&] { ops::index_add(input, 0, tensor(bad), source); }),
                HasSubstr("index_add: index[9] is 16777221"));
  }
}

}  // namespace
}  // namespace tilewright::testing
