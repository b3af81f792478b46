// edge_softmax and gat_aggregate.
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;

using EdgeSoftmax = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(EdgeSoftmax);

TEST_P(EdgeSoftmax, MatchesTheFormula) {
  const Doubles index = skewed_nodes(hub_edges(), 40);
  for (const auto& [type, in_order] : {std::pair{F32, false}, {F32, true}, {BF16, false}}) {
    set_deterministic(in_order);
    const Tensor src = normal(type, {hub_edges(), 2, 3}, 0, 3);
    EXPECT_TRUE(is_near(ops::edge_softmax(src, indices(index)), softmax_rows(doubles_of(src), 6, index, 40)));
  }
}

TEST_P(EdgeSoftmax, SurvivesLargeAndInfiniteScores) {
  EXPECT_TRUE(is_near(ops::edge_softmax(floats({1000, 1001, -1000, -1001}), indices({0, 0, 1, 1})),
                      {0.26894, 0.73106, 0.73106, 0.26894}));
  EXPECT_TRUE(
      is_near(ops::edge_softmax(floats({-kInf, -kInf, kInf, 1, -kInf, 3}), indices({0, 0, 1, 1, 3, 3})),
              {0, 0, kNan, kNan, 0, 1}));
  EXPECT_EQ(ops::edge_softmax(floats({}), indices({})).shape(), Shape(0));
  EXPECT_THAT(error_of([&] {
                ops::edge_softmax(floats({1, 2}), indices({0, 2}), {.num_nodes = 2});
              }),
              HasSubstr("edge_softmax: index[1] is 2, but num_nodes is 2"));
}

TEST_P(EdgeSoftmax, GradientMatchesFiniteDifferences) {
  const Doubles index = nodes(20, 5);
  const Tensor src = normal(F64, {20, 2});
  const Tensor grad = normal(F64, {20, 2});
  EXPECT_TRUE(
      is_gradient(ops::edge_softmax_backward(grad, ops::edge_softmax(src, indices(index)), indices(index)),
                  src, grad, [&](const Doubles& values) { return softmax_rows(values, 2, index, 5); }));
}

struct GatFormula {
  Doubles attention() const {
    Doubles scores = select_rows(alpha_src, heads, sources);
    const Doubles of_targets = select_rows(alpha_dst, heads, targets);
    for (size_t n = 0; n < scores.size(); ++n) {
      const double sum = scores[n] + of_targets[n] + (alpha_edge.empty() ? 0 : alpha_edge[n]);
      scores[n] = sum > 0 ? sum : slope * sum;
    }
    Doubles weights = softmax_rows(scores, heads, targets, std::ssize(alpha_dst) / heads);
    for (size_t n = 0; n < dropout_factors.size(); ++n) weights[n] *= dropout_factors[n];
    return weights;
  }

  Doubles out() const {
    const Doubles weights = attention();
    Doubles messages = select_rows(x, heads * channels, sources);
    for (size_t n = 0; n < messages.size(); ++n) messages[n] *= weights[n / channels];
    return reduce_rows(messages, heads * channels, targets, std::ssize(alpha_dst) / heads, ops::Reduce::Sum);
  }

  int64_t heads;
  int64_t channels;
  Doubles sources, targets, x, alpha_src, alpha_dst;
  Doubles alpha_edge = {};
  Doubles dropout_factors = {};
  double slope = 0.2;
};

using Gat = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(Gat);

TEST_P(Gat, MatchesTheFormula) {
  struct Case {
    DType type;
    int heads;
    int channels;
    int64_t edges;
  };
  for (const auto [type, heads, channels, count] : {Case{F32, 8, 16, 100}, Case{F32, 1, 3, hub_edges()},
                                                    Case{BF16, 3, 7, hub_edges()}, Case{F16, 6, 600, 20}}) {
    const Tensor x = normal(type, {12, heads, channels});
    const Tensor alpha_src = normal(type, {12, heads}, 0, 3);
    const Tensor alpha_dst = normal(type, {9, heads});
    const GatFormula formula{heads,
                             channels,
                             nodes(count, 12),
                             skewed_nodes(count, 9),
                             doubles_of(x),
                             doubles_of(alpha_src),
                             doubles_of(alpha_dst)};
    const Tensor edges = edge_index(formula.sources, formula.targets);
    const ops::GatResult result =
        ops::gat_aggregate(x, alpha_src, alpha_dst, Graph(edges, 12, 9), {.return_attention = true});
    EXPECT_TRUE(is_near(result.out, formula.out()));
    EXPECT_TRUE(is_near(*result.attention, formula.attention()));
    // A GPU shares out a Graph in another way, so the last bits may differ.
    const Tensor on_edges = ops::gat_aggregate(x, alpha_src, alpha_dst, edges).out;
    EXPECT_TRUE(is_near(on_edges, formula.out()));
    EXPECT_TRUE(device().kind() == DeviceKind::Cuda || doubles_of(on_edges) == doubles_of(result.out));
  }
}

TEST_P(Gat, GradientsMatchFiniteDifferences) {
  for (const bool has_everything : {false, true}) {
    const int64_t count = has_everything ? hub_edges() : 30;
    const Tensor x = normal(F64, {6, 2, 3});
    const Tensor alpha_src = normal(F64, {6, 2});
    const Tensor alpha_dst = normal(F64, {7, 2});
    GatFormula formula{2,
                       3,
                       skewed_nodes(count, 6),
                       skewed_nodes(count, 7),
                       doubles_of(x),
                       doubles_of(alpha_src),
                       doubles_of(alpha_dst)};
    const Tensor edges = edge_index(formula.sources, formula.targets);
    const Tensor grads = normal(F64, {42 + 2 * count});
    ops::GatAggregateOptions options;
    std::optional<Tensor> grad_attention;
    if (has_everything) {
      options = {.negative_slope = formula.slope = 0.3,
                 .alpha_edge = normal(F64, {count, 2}),
                 .dropout = 0.25,
                 .return_attention = true};
      formula.alpha_edge = doubles_of(*options.alpha_edge);
      grad_attention = grads.slice(0, 42, grads.size(0)).reshape({count, 2});
    }
    const ops::GatResult result = ops::gat_aggregate(x, alpha_src, alpha_dst, edges, options);
    for (const double kept : has_everything ? doubles_of(*result.attention) : Doubles{})
      formula.dropout_factors.push_back(kept == 0 ? 0 : 1 / 0.75);
    EXPECT_TRUE(is_near(result.out, formula.out()));

    const ops::GatGradients found = ops::gat_aggregate_backward(
        grads.slice(0, 0, 42).reshape({7, 2, 3}), result, x, alpha_src, alpha_dst, edges, {grad_attention});
    const auto check = [&](const Tensor& gradient, const Tensor& input, Doubles GatFormula::*field) {
      return is_gradient(gradient, input, has_everything ? grads : grads.slice(0, 0, 42),
                         [&](const Doubles& values) {
                           GatFormula moved = formula;
                           moved.*field = values;
                           Doubles both = moved.out();
                           std::ranges::copy(moved.attention(), std::back_inserter(both));
                           return both;
                         });
    };
    EXPECT_TRUE(check(found.x, x, &GatFormula::x));
    EXPECT_TRUE(check(found.alpha_src, alpha_src, &GatFormula::alpha_src));
    EXPECT_TRUE(check(found.alpha_dst, alpha_dst, &GatFormula::alpha_dst));
    EXPECT_TRUE(has_everything ? check(*found.alpha_edge, *options.alpha_edge, &GatFormula::alpha_edge)
                               : ::testing::AssertionResult(!found.alpha_edge));
  }
}

TEST_P(Gat, GradientsOfNarrowerTypesAgreeWithF64) {
  const Tensor edges = edge_index(nodes(60, 9), nodes(60, 9));
  for (const auto& [type, channels] : {std::pair{F32, 300}, {BF16, 16}}) {
    const std::array inputs{normal(type, {9, 4, channels}), normal(type, {9, 4, channels}),
                            normal(type, {9, 4}), normal(type, {9, 4}), normal(type, {60, 4})};
    const auto gradients = [&](DType as, Device on) {
      const auto input = [&](int n) {
        return from_doubles(doubles_of(inputs[n]), as, inputs[n].shape(), on);
      };
      const auto result =
          ops::gat_aggregate(input(1), input(2), input(3), edges.to(on), {.alpha_edge = input(4)});
      return ops::gat_aggregate_backward(input(0), result, input(1), input(2), input(3), edges.to(on));
    };
    const ops::GatGradients found = gradients(type, device());
    const ops::GatGradients exact = gradients(F64, Device::interpreter());
    EXPECT_TRUE(is_near(found.x, doubles_of(exact.x)));
    // These go through the rounded result.
    EXPECT_TRUE(is_near(found.alpha_src, doubles_of(exact.alpha_src), 8));
    EXPECT_TRUE(is_near(*found.alpha_edge, doubles_of(*exact.alpha_edge), 8));
  }
}

TEST_P(Gat, DropoutDependsOnTheSeedAlone) {
  const Tensor edges = edge_index(nodes(1000, 5), nodes(1000, 5));
  const auto dropped = [&](Device on, double rate, std::optional<uint64_t> seed) {
    const Tensor alpha = Tensor::zeros<float>({5, 2}, on);
    Doubles flags =
        doubles_of(*ops::gat_aggregate(alpha.reshape({5, 2, 1}), alpha, alpha, edges.to(on),
                                       {.dropout = rate, .rng_seed = seed, .return_attention = true})
                        .attention);
    for (double& flag : flags) flag = flag == 0 ? 1 : 0;
    return flags;
  };
  const Doubles flags = dropped(device(), 0.3, 7);
  EXPECT_NEAR(std::accumulate(flags.begin(), flags.end(), 0.0), 600, 80);
  EXPECT_EQ(flags, dropped(Device::interpreter(), 0.3, 7));
  EXPECT_NE(flags, dropped(device(), 0.3, 8));
  EXPECT_NE(dropped(device(), 0.3, {}), dropped(device(), 0.3, {}));
  EXPECT_THAT(dropped(device(), 1, 7), Each(1));
}

TEST_P(Gat, HandlesInfiniteScoresAndEmptyInputs) {
  const auto column = [&](const Doubles& values) { return make(values, F32, {values.size(), 1}); };
  const Tensor x = make({1, 2, 4, 8}, F32, {4, 1, 1});
  const Tensor alpha_src = column({-kInf, kInf, 1e9, 1e9});
  const Tensor alpha_dst = column({0, 0, 0, 0});
  EXPECT_TRUE(is_near(
      ops::gat_aggregate(x, alpha_src, alpha_dst, edge_index({0, 0, 1, 2, 0, 2, 3}, {0, 0, 1, 1, 2, 2, 2}))
          .out,
      {0, kNan, 6, 0}));
  const ops::GatResult none = ops::gat_aggregate(x, alpha_src, alpha_dst, edge_index({}, {}));
  EXPECT_THAT(doubles_of(none.out), Each(0));
  EXPECT_THAT(
      doubles_of(ops::gat_aggregate_backward(x, none, x, alpha_src, alpha_dst, edge_index({}, {})).alpha_src),
      Each(0));
  EXPECT_THAT(doubles_of(*ops::gat_aggregate(make({}, F32, {4, 1, 0}), alpha_dst, alpha_dst,
                                             edge_index({0, 1}, {2, 2}), {.return_attention = true})
                              .attention),
              ElementsAre(0.5, 0.5));
  const Tensor bad = edge_index({0, 4}, {0, 0});
  EXPECT_THAT(error_of([&] { ops::gat_aggregate(x, alpha_dst, alpha_dst, bad); }),
              HasSubstr("gat_aggregate: edge_index[0][1] is 4, but x has 4 rows"));
  EXPECT_THAT(error_of([&] { ops::gat_aggregate_backward(x, none, x, alpha_dst, alpha_dst, bad); }),
              HasSubstr("gat_aggregate_backward: edge_index[0][1] is 4"));
}

TEST(GatArguments, MistakesAreNamed) {
  const Tensor x = Tensor::zeros<float>({4, 2, 3});
  const Tensor alpha = Tensor::zeros<float>({4, 2});
  const Tensor edges = Tensor::zeros<int64_t>({2, 5});
  const auto error = [&](const Tensor& features, const Tensor& alpha_dst,
                         const ops::GatAggregateOptions& options = {}) {
    return message_of([&] { ops::gat_aggregate(features, alpha, alpha_dst, edges, options); });
  };
  EXPECT_EQ(error(alpha, alpha),
            "gat_aggregate: x has shape [4, 2], but must have shape [sources, heads, channels]");
  EXPECT_EQ(error(x, alpha.slice(1, 0, 1)),
            "gat_aggregate: alpha_dst has shape [4, 1], but must have shape [4, 2]");
  EXPECT_EQ(error(x, alpha, {.alpha_edge = alpha}),
            "gat_aggregate: alpha_edge has shape [4, 2], but must have shape [5, 2]");
  EXPECT_EQ(error(x, alpha, {.dropout = 1.5}), "gat_aggregate: dropout is 1.5, but must be from 0 to 1");
  EXPECT_EQ(error(Tensor::zeros<float>({4, 2, 20000}), alpha),
            "gat_aggregate: x has 20000 channels in a head, but the limit is 16384");
  EXPECT_THAT(message_of([&] {
                ops::gat_aggregate_backward(x, ops::gat_aggregate(x, alpha, alpha, edges), x, alpha, alpha,
                                            edges, {.grad_attention = Tensor::zeros<float>({5, 2})});
              }),
              HasSubstr("the forward call did not return the attention"));
}

}  // namespace
}  // namespace tilewright::testing
