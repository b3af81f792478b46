// The ways in which a GPU shares out edges and entries, at sizes where the operators would not choose them
// all.
#include "kernels/edges/buckets.hpp"
#include "kernels/edges/graph.hpp"
#include "kernels/edges/runs.hpp"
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

  void expect_attention_as_on_the_cpu(const Tensor& edges) {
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

  static constexpr int64_t kNodes = 20;
};
RUN_ON(Engines, "interp_gpu", "host_cuda", "gpu");

TEST_P(Engines, RankedGroupsOfAnySizeAreReduced) {
  for (const bool is_sorted : {false, true}) {
    Doubles targets = nodes_of_many_degrees();
    if (is_sorted) std::ranges::sort(targets);
    const Doubles sources = nodes(std::ssize(targets), 50);
    const Graph graph(edge_index(sources, targets), 50, kNodes);
    const Tensor w = normal(F32, {targets.size()});
    for (const int width : {is_sorted ? 1 : 8, 40}) {
      const Tensor x = normal(F32, {50, width});
      const Doubles messages = select_rows(doubles_of(x), width, sources, doubles_of(w));
      for (const ops::Reduce reduce : {ops::Reduce::Mean, ops::Reduce::Max}) {
        EXPECT_TRUE(is_near(ops::gather_scatter(x, graph, {.edge_weight = w, .reduce = reduce}),
                            reduce_rows(messages, width, targets, kNodes, reduce)));
      }
    }
  }
}

TEST_P(Engines, AttentionOnRankedGroupsAgreesWithTheCpu) {
  expect_attention_as_on_the_cpu(edge_index(nodes_of_many_degrees(), nodes_of_many_degrees()));
}

// The gradients of the scores are added into one copy of their sums, into several for a hub, or stored.
TEST_P(Engines, AttentionAgreesWithTheCpuHoweverItsScoresAreSummed) {
  const Tensor to_a_hub = edge_index(nodes(300, kNodes), skewed_nodes(300, kNodes));
  expect_attention_as_on_the_cpu(edge_index(nodes(30, kNodes), nodes(30, kNodes)));
  expect_attention_as_on_the_cpu(to_a_hub);
  set_deterministic(true);
  expect_attention_as_on_the_cpu(to_a_hub);
}

TEST_P(Engines, RankedHeadsWithoutChannelsStillHaveAttention) {
  const Tensor x = make({}, F32, {3, 1, 0});
  const Tensor alpha = make({0, 0, 0}, F32, {3, 1});
  const Graph graph(edge_index({0, 1}, {2, 2}), 3, 3);
  const auto result =
      ops::gat_aggregate(x, alpha, alpha, graph, {.negative_slope = 1, .return_attention = true});
  EXPECT_THAT(doubles_of(*result.attention), ElementsAre(0.5, 0.5));
  const auto gradients = ops::gat_aggregate_backward(x, result, x, alpha, alpha, graph,
                                                     {.grad_attention = make({1, 0}, F32, {2, 1})});
  EXPECT_THAT(doubles_of(gradients.alpha_src), ElementsAre(0.25, -0.25, 0));
  EXPECT_THAT(doubles_of(gradients.alpha_dst), Each(0));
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

// Random edges, of which two are bad.
class SortedEdges : public OperatorTest {
 protected:
  void draw(int64_t count, int64_t nodes_at_an_end) {
    nodes_ = nodes_at_an_end;
    ends_ = {nodes(count, nodes_), skewed_nodes(count, nodes_)};
    ends_[0][5] = -1;
    ends_[1][600] = 0x1p32;
  }

  template <class Sort>
  auto sorted_by(const Sort& sort) {
    const Tensor listed = edge_index(ends_[0], ends_[1]);
    const detail::Call call("test", {"edge_index", listed}, std::nullopt);
    detail::EdgeSet edges = take_edges(call, listed, {nodes_, ""}, {nodes_, ""});
    return sort(call, edges);
  }

  void expect_each_edge_once(const Doubles& sources, const Doubles& targets, Doubles numbers) const {
    for (size_t n = 0; n < numbers.size(); ++n) {
      const auto edge = static_cast<size_t>(numbers[n]);
      if (edge == 5 || edge == 600) {
        ASSERT_EQ(std::min(sources[n], targets[n]), -1);
      } else {
        ASSERT_EQ(std::pair(sources[n], targets[n]), std::pair(ends_[0].at(edge), ends_[1].at(edge)));
      }
    }
    std::ranges::sort(numbers);
    EXPECT_EQ(numbers, doubles_of(counting<float>({ends_[0].size()})));
  }

  int64_t nodes_ = 0;
  std::array<Doubles, 2> ends_;
};
RUN_ON(SortedEdges, "interp_gpu", "host_cuda", "gpu");

TEST_P(SortedEdges, BucketsHoldEachEdgeOnceAndInOrder) {
  draw(700, 30);
  const detail::Buckets buckets =
      sorted_by([](const auto& call, auto& edges) { return bucket_edges(call, edges, Side::Target); });
  Doubles sources = doubles_of(buckets.field(detail::Buckets::kOther));
  const Doubles numbers = doubles_of(buckets.field(detail::Buckets::kEdge));
  Doubles targets;
  const Doubles starts = doubles_of(buckets.row_ptr);
  for (int node = 0; node < 30; ++node) targets.resize(static_cast<size_t>(starts[node + 1]), node);
  ASSERT_EQ(targets.size(), 700);
  // A bad end counts as node 0, and the complement of the other end marks the edge.
  const auto position = [&](double edge) { return std::ranges::find(numbers, edge) - numbers.begin(); };
  EXPECT_EQ(targets[position(5)], ends_[1][5]);
  EXPECT_EQ(targets[position(600)], 0);
  EXPECT_EQ(std::exchange(sources[position(600)], -1), -1 - ends_[0][600]);
  expect_each_edge_once(sources, targets, numbers);
}

// Writes a table again, as a reduction sees it.
void copy_runs(tl::Ptr<const int32_t> table, tl::View<int64_t> out) {
  const detail::EdgeTile edges = detail::edges_in_runs(table, out.size(1), detail::Numbers::Kept, 256, false);
  auto position = detail::own_block(256);
  tl::store(out(0, position), tl::where(edges.present, edges.source.number, -1));
  tl::store(out(1, position), tl::where(edges.present, edges.target.number, -1));
  tl::store(out(2, position), edges.edge.number);
}

TEST_P(SortedEdges, RunsHoldEachEdgeOnceAndBringEqualEndsTogether) {
  static const Kernel kernel{"copy_runs", copy_runs};
  constexpr int64_t kEdges = 20'011;
  for (const auto& [side, count] :
       {std::pair{Side::Target, 3000}, {Side::Source, 70}, {Side::Source, 9'000'000}}) {
    draw(kEdges, count);
    const detail::MaybeRuns runs = sorted_by([by = side](const auto& call, const auto& edges) {
      return make_runs_if_scattered(call, edges, by, detail::Numbers::Kept);
    });
    ASSERT_EQ(doubles_of(runs.exist.value()), Doubles{1});
    const Tensor seen = filled<int64_t>({3, kEdges}, -2);
    kernel.launch(device(), cdiv(kEdges, 256), runs.table.value(), seen);
    const auto row = [&](int number) { return doubles_of(seen.select(0, number)); };
    expect_each_edge_once(row(0), row(1), row(2));
    Doubles ends = row(side == Side::Source ? 0 : 1);
    EXPECT_LT(std::unique(ends.begin(), ends.end()) - ends.begin(), 2 * count);
  }
}

TEST_P(SortedEdges, EdgesThatComeInRunsAreLeftAlone) {
  draw(5000, 300);
  std::ranges::sort(ends_[1]);
  const detail::MaybeRuns runs = sorted_by([](const auto& call, const auto& edges) {
    return make_runs_if_scattered(call, edges, Side::Target, detail::Numbers::Dropped);
  });
  EXPECT_EQ(doubles_of(runs.exist.value()), Doubles{0});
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

bool is_sorted_into_runs(const Tensor& edges, const Tensor& x) {
  const Profiler profiler;
  ops::gather_scatter(x, edges, {.num_targets = 2 * x.size(0)});
  return std::ranges::count(profiler.kernels(), "sort_blocks", &KernelTime::name) > 0;
}

using LargeInputs = OperatorTest;
RUN_ON(LargeInputs, "gpu");

TEST_P(LargeInputs, WideRowsOfEdgesInEitherOrder) {
  constexpr int64_t kEdges = 850'011;
  const Doubles sources = nodes(kEdges, 700);
  Doubles targets = nodes(kEdges, 900);
  const Tensor x = tensor(random_integers<float>(random_, int64_t{700} * 120, -9, 9), {700, 120});
  const Tensor w = tensor(random_integers<float>(random_, kEdges, -3, 3));
  EXPECT_TRUE(is_sorted_into_runs(edge_index(sources, targets), x));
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
    const auto maxima = [&](Device on) {
      return doubles_of(
          ops::gather_scatter(x.to(on), edge_index(sources, targets).to(on),
                              {.edge_weight = w.to(on), .reduce = ops::Reduce::Max, .num_targets = 900}));
    };
    EXPECT_TRUE(maxima(device()) == maxima(Device::cpu()));
    Doubles bad = sources;
    bad[77] = 700;
    EXPECT_THAT(error_of([&] { ops::spmm_atomic(edge_index(bad, targets), x, {.num_targets = 900}); }),
                HasSubstr("spmm_atomic: edge_index[0][77] is 700, but x has 700 rows"));
  }
}

TEST_P(LargeInputs, ManyShortRowsAreScatteredAndSentBack) {
  constexpr int64_t kEdges = 4'200'001;
  constexpr int64_t kNodes = 100'003;
  const Tensor edges = tensor(random_integers<int64_t>(random_, 2 * kEdges, 0, kNodes - 1), {2, kEdges});
  const Tensor x = tensor(random_integers<float>(random_, kNodes * 56, -9, 9), {kNodes, 56});
  EXPECT_TRUE(is_sorted_into_runs(edges, x));
  const auto results = [&](Device on) {
    const Tensor ends = edges.to(on);
    const Tensor rows = x.to(on);
    const Tensor messages = ops::index_select(rows, 0, ends.select(0, 0));
    return std::tuple(doubles_of(ops::spmm_atomic(ends, rows)),
                      doubles_of(ops::scatter(messages, ends.select(0, 1))),
                      doubles_of(ops::spmm_atomic_backward(rows, ends, rows).x.value()));
  };
  EXPECT_TRUE(results(device()) == results(Device::cpu()));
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
