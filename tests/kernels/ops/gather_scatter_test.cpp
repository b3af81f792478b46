#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using ops::Reduce;

using GatherScatter = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(GatherScatter);

TEST_P(GatherScatter, MatchesTheFormulaOnEdgesAndOnAGraph) {
  const Doubles sources = nodes(hub_edges(), 50);
  const Doubles targets = skewed_nodes(hub_edges(), 30);
  const Tensor edges = edge_index(sources, targets);
  const Graph graph(edges, 50, 30);
  const Tensor x = normal(F32, {50, 12}, 1, 0.01);
  const Tensor w = normal(F32, {hub_edges()}, 1, 0.01);
  for (const Reduce reduce : kReductions) {
    const Doubles expected =
        reduce_rows(select_rows(doubles_of(x), 12, sources, doubles_of(w)), 12, targets, 30, reduce);
    EXPECT_TRUE(is_near(
        ops::gather_scatter(x, edges, {.edge_weight = w, .reduce = reduce, .num_targets = 30}), expected))
        << to_string(reduce);
    EXPECT_TRUE(is_near(ops::gather_scatter(x, graph, {.edge_weight = w, .reduce = reduce}), expected))
        << to_string(reduce);
  }
  EXPECT_TRUE(is_near(ops::spmm_atomic(graph, x),
                      reduce_rows(select_rows(doubles_of(x), 12, sources), 12, targets, 30, Reduce::Sum)));
}

TEST_P(GatherScatter, TakesEveryTypeAndWidth) {
  const Doubles sources = nodes(60, 9);
  const Doubles targets = nodes(60, 9);
  const Graph graph(edge_index(sources, targets, I32), 9, 9);
  for (const auto& [type, width] : {std::pair{F16, 1}, {BF16, 100}, {F64, 7}, {F32, 1030}}) {
    const Tensor x = normal(type, {width, 9}).transpose(0, 1);
    EXPECT_TRUE(
        is_near(ops::gather_scatter(x, graph, {.reduce = Reduce::Mean}),
                reduce_rows(select_rows(doubles_of(x), width, sources), width, targets, 9, Reduce::Mean)));
  }
}

class GatherScatterGradients : public OperatorTest {
 protected:
  void check(bool on_graph) {
    const Doubles sources = skewed_nodes(hub_edges(), 8);
    const Doubles targets = nodes(hub_edges(), hub_edges() / 4);
    const int64_t count = hub_edges() / 4 + 1;
    const Tensor listed = edge_index(sources, targets);
    const ops::Edges edges = on_graph ? ops::Edges(Graph(listed, 8, count)) : listed;
    const Tensor x = normal(F64, {8, 3});
    const Tensor w = normal(F64, {hub_edges()});
    const Tensor grad = normal(F64, {count, 3});
    for (const Reduce reduce : kReductions) {
      const auto formula = [&](const Doubles& rows, const Doubles& weights) {
        return reduce_rows(select_rows(rows, 3, sources, weights), 3, targets, count, reduce);
      };
      const ops::MessageGradients found =
          ops::gather_scatter_backward(grad, x, edges, {.edge_weight = w, .reduce = reduce});
      EXPECT_TRUE(is_gradient(*found.x, x, grad, [&](const Doubles& rows) {
        return formula(rows, doubles_of(w));
      })) << to_string(reduce);
      EXPECT_TRUE(is_gradient(*found.edge_weight, w, grad, [&](const Doubles& weights) {
        return formula(doubles_of(x), weights);
      })) << to_string(reduce);
    }
  }
};
RUN_OPERATOR_ON_ALL_DEVICES(GatherScatterGradients);

TEST_P(GatherScatterGradients, MatchFiniteDifferencesOnEdges) { check(false); }
TEST_P(GatherScatterGradients, MatchFiniteDifferencesOnAGraph) { check(true); }

TEST_P(GatherScatter, SpmmHasGradientsOverSeveralSlices) {
  const Doubles sources = nodes(9, 4);
  const Doubles targets = nodes(9, 3);
  const Tensor x = normal(F64, {4, 1030});
  const Tensor w = normal(F64, {9});
  const Tensor grad = normal(F64, {3, 1030});
  const auto formula = [&](const Doubles& rows, const Doubles& weights) {
    return reduce_rows(select_rows(rows, 1030, sources, weights), 1030, targets, 3, Reduce::Sum);
  };
  const auto found = ops::spmm_atomic_backward(grad, edge_index(sources, targets), x, {.edge_weight = w});
  EXPECT_TRUE(
      is_gradient(*found.x, x, grad, [&](const Doubles& rows) { return formula(rows, doubles_of(w)); }));
  EXPECT_TRUE(is_gradient(*found.edge_weight, w, grad,
                          [&](const Doubles& weights) { return formula(doubles_of(x), weights); }));
  const auto neither =
      ops::spmm_atomic_backward(grad, edge_index(sources, targets), x,
                                {.edge_weight = w, .needs_x = false, .needs_edge_weight = false});
  EXPECT_FALSE(neither.x || neither.edge_weight);
}

TEST_P(GatherScatter, TheExtremeOfHalvesIsFoundAgainThoughItsResultWasRounded) {
  const Tensor edges = edge_index({0, 1, 0}, {0, 0, 0});
  const Tensor x = make({1 + 0x1p-7, 0.5}, BF16, {2});
  const Tensor w = make({1 + 0x1p-7, 1, 1 + 0x1p-7}, BF16, {3});
  const Tensor out =
      ops::gather_scatter(x, edges, {.edge_weight = w, .reduce = Reduce::Max, .num_targets = 1});
  const auto found = ops::gather_scatter_backward(make({2}, BF16, {1}), x, edges,
                                                  {.edge_weight = w, .reduce = Reduce::Max, .result = out});
  EXPECT_THAT(doubles_of(*found.x), ElementsAre(2 + 0x1p-6, 0));
  EXPECT_THAT(doubles_of(*found.edge_weight), ElementsAre(1 + 0x1p-7, 0, 1 + 0x1p-7));
}

TEST_P(GatherScatter, AGraphKeepsItsOwnEdgesAndMoves) {
  const Tensor edges = Tensor::from(std::vector<int64_t>{2, 0, 1, 1, 0, 1}, {2, 3});
  const Graph graph = Graph(edges, 3, 2).to(device());
  edges.data<int64_t>()[0] = 99;
  EXPECT_EQ(graph.device(), device());
  EXPECT_EQ(Shape(graph.num_edges(), graph.num_sources(), graph.num_targets()), Shape(3, 3, 2));
  EXPECT_THAT(graph.edge_index().to_vector<int32_t>(), ElementsAre(2, 0, 1, 1, 0, 1));
  EXPECT_THAT(
      doubles_of(ops::gather_scatter(floats({1, 10, 100}), graph, {.edge_weight = floats({1, 2, 3})})),
      ElementsAre(2, 130));
}

TEST_P(GatherScatter, EmptyGraphsAreValid) {
  const Graph none(edge_index({}, {}), 0, 2);
  EXPECT_THAT(doubles_of(ops::gather_scatter(floats({}), none, {.reduce = Reduce::Max})), ElementsAre(0, 0));
  EXPECT_EQ(ops::gather_scatter_backward(floats({1, 1}), floats({}), none).x->shape(), Shape(0));
  const Tensor narrow = make({}, F32, {2, 0});
  EXPECT_THAT(doubles_of(*ops::gather_scatter_backward(narrow, narrow, edge_index({0}, {1}),
                                                       {.edge_weight = floats({3})})
                              .edge_weight),
              ElementsAre(0));
}

TEST_P(GatherScatter, ABadIndexIsNamedAndNeverFollowed) {
  const Tensor x = floats({1, 2, 3});
  for (const bool in_order : {false, true}) {
    set_deterministic(in_order);
    EXPECT_THAT(error_of([&] {
                  ops::gather_scatter(x, edge_index({0, 3}, {0, 0}));
                }),
                HasSubstr("gather_scatter: edge_index[0][1] is 3, but x has 3 rows"));
    EXPECT_THAT(error_of([&] {
                  ops::spmm_atomic_backward(x.reshape({3, 1}), edge_index({0, 0}, {-1, 0}), x.reshape({3, 1}),
                                            {.edge_weight = floats({1, 1})});
                }),
                HasSubstr("spmm_atomic_backward: edge_index[1][0] is -1, but grad has 3 rows"));
  }
  EXPECT_THAT(message_of([&] {
                Graph(edge_index({0, 1}, {0, 0x1p32}), 2, 2);
              }),
              HasSubstr("Graph: edge_index[1][1] is 4294967296, but num_targets is 2"));
}

TEST(GatherScatterArguments, MistakesAreNamed) {
  const Tensor edges = Tensor::zeros<int64_t>({2, 3});
  const Graph graph(edges, 4, 5);
  const Tensor x = Tensor::zeros<float>({4, 2});
  EXPECT_EQ(message_of([&] { ops::gather_scatter(x.slice(0, 0, 3), graph); }),
            "gather_scatter: the Graph has 4 sources, but x has 3 rows");
  EXPECT_EQ(message_of([&] { ops::spmm_atomic(graph, x, {.num_targets = 4}); }),
            "spmm_atomic: the Graph has 5 targets, but num_targets is 4");
  EXPECT_EQ(message_of([&] { ops::gather_scatter(x, graph.to(Device::interpreter())); }),
            "gather_scatter: the Graph is on interp, but x is on cpu");
  EXPECT_EQ(message_of([&] { ops::gather_scatter_backward(x, x, graph); }),
            "gather_scatter_backward: the Graph has 5 targets, but grad has 4 rows");
  EXPECT_EQ(message_of([&] { ops::gather_scatter(Tensor::zeros<float>({}), edges); }),
            "gather_scatter: x has shape [], but must have at least one dimension");
  EXPECT_EQ(message_of([&] { Graph(edges, -1, 1); }), "Graph: num_sources is -1, but cannot be negative");
  EXPECT_EQ(message_of([&] { Graph(edges.transpose(0, 1), 1, 1); }),
            "Graph: edge_index has shape [3, 2], but must have shape [2, edges]");
}

}  // namespace
}  // namespace tilewright::testing
