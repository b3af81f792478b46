#include <cmath>

#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;

using GroupNorm = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(GroupNorm);

Doubles formula(Doubles x, const Shape& shape, int64_t groups, const Doubles& weight, const Doubles& bias) {
  const int64_t positions = shape.product() / shape[0] / shape[1];
  const int64_t size = shape[1] / groups * positions;
  for (int64_t first = 0; first < shape.product(); first += size) {
    const double mean = std::accumulate(&x[first], &x[first] + size, 0.0) / static_cast<double>(size);
    double variance = 0;
    for (int64_t n = first; n < first + size; ++n)
      variance += (x[n] - mean) * (x[n] - mean) / static_cast<double>(size);
    for (int64_t n = first; n < first + size; ++n) {
      const int64_t channel = n / positions % shape[1];
      x[n] = (x[n] - mean) / std::sqrt(variance + 1e-5) * weight[channel] + bias[channel];
    }
  }
  return x;
}

Tensor channels_last(const Tensor& stored) { return stored.permute({0, 3, 1, 2}); }

TEST_P(GroupNorm, MatchesTheFormulaAndKeepsTheLayout) {
  const int side = is_native() ? 67 : 7;
  const std::vector<std::pair<Tensor, int>> cases{{channels_last(normal(F32, {2, side, 45, 60}, 3000)), 2},
                                                  {normal(F32, {2, 6, side, 300}, -3000), 3},
                                                  {channels_last(normal(BF16, {1, 3, 3, 1100})), 2},
                                                  {normal(F16, {3, 10, 5}), 10},
                                                  {normal(F64, {5, 12}), 1}};
  for (const auto& [x, groups] : cases) {
    const Tensor weight = normal(x.dtype(), {x.size(1)});
    const Tensor bias = normal(x.dtype(), {x.size(1)});
    const Tensor out = ops::group_norm(x, groups, {.weight = weight, .bias = bias});
    EXPECT_EQ(out.strides(), x.strides());
    EXPECT_TRUE(
        is_near(out, formula(doubles_of(x), x.shape(), groups, doubles_of(weight), doubles_of(bias))));
  }
}

TEST_P(GroupNorm, TakesOtherStridesAndEmptyInputs) {
  const Tensor x = normal(F32, {2, 4, 5, 6}).slice(3, 0, 4);
  const Tensor out = normal(F32, {4, 5, 4, 2}).permute({3, 2, 1, 0});
  ops::group_norm(x, 2, {.out = out});
  EXPECT_TRUE(is_near(out, formula(doubles_of(x), x.shape(), 2, Doubles(4, 1), Doubles(4))));
  for (const Shape& shape : {Shape{0, 4, 3}, Shape{2, 4, 0}, Shape{2, 0, 3}}) {
    const Tensor none = make({}, F32, shape);
    EXPECT_EQ(ops::group_norm(none, 2).shape(), shape);
    EXPECT_EQ(doubles_of(ops::group_norm_backward(none, none, 2).weight), Doubles(shape[1]));
  }
}

TEST_P(GroupNorm, GroupsStayApartAndALargeMeanCostsNothing) {
  EXPECT_TRUE(is_near(ops::group_norm(make({1, 2, 3, 100, 200, 300}, F32, {1, 6}), 2),
                      {-1.22474, 0, 1.22474, -1.22474, 0, 1.22474}));
  EXPECT_TRUE(
      is_near(ops::group_norm(channels_last(make({10000, 10002, 10001, 10003}, F32, {1, 1, 2, 2})), 1),
              {-1.34164, -0.44721, 0.44721, 1.34164}));
  EXPECT_TRUE(is_near(ops::group_norm(make({1, kNan, 3, 1e30, 1e30, 1e30}, F32, {1, 6}), 2),
                      {kNan, kNan, kNan, 0, 0, 0}));
}

TEST_P(GroupNorm, GradientsMatchFiniteDifferences) {
  for (const Tensor& x : {channels_last(normal(F64, {2, 5, 21, 6}, 2)), normal(F64, {3, 6, 5})}) {
    const Tensor grad = normal(F64, x.shape());
    const Tensor weight = x.rank() == 4 ? normal(F64, {6}) : filled({6}, 1.0);
    const Tensor bias = normal(F64, {6});
    const auto found = ops::group_norm_backward(
        grad, x, 2, {.weight = x.rank() == 4 ? std::optional(weight) : std::nullopt});
    const auto of = [&](const Doubles& values, const Doubles& w, const Doubles& b) {
      return formula(values, x.shape(), 2, w, b);
    };
    EXPECT_EQ(found.x.strides(), x.strides());
    EXPECT_TRUE(is_gradient(found.x, x, grad, [&](const Doubles& moved) {
      return of(moved, doubles_of(weight), doubles_of(bias));
    }));
    EXPECT_TRUE(is_gradient(found.weight, weight, grad, [&](const Doubles& moved) {
      return of(doubles_of(x), moved, doubles_of(bias));
    }));
    EXPECT_TRUE(is_gradient(found.bias, bias, grad, [&](const Doubles& moved) {
      return of(doubles_of(x), doubles_of(weight), moved);
    }));
  }
}

TEST(GroupNormArguments, MistakesAreNamed) {
  const Tensor x = Tensor::zeros<float>({2, 6, 3});
  EXPECT_EQ(message_of([&] { ops::group_norm(x, 4); }),
            "group_norm: num_groups is 4, but must be positive and divide the 6 channels");
  EXPECT_THAT(message_of([&] { ops::group_norm(x, 0); }), HasSubstr("num_groups is 0"));
  EXPECT_EQ(message_of([&] { ops::group_norm(x.reshape({36}), 1); }),
            "group_norm: x has shape [36], but must have shape [samples, channels, ...]");
  EXPECT_EQ(message_of([&] { ops::group_norm(x, 2, {.bias = Tensor::zeros<float>({2})}); }),
            "group_norm: bias has shape [2], but must have shape [6]");
  EXPECT_EQ(message_of([&] { ops::group_norm(x, 2, {.eps = -1}); }),
            "group_norm: eps is -1, but cannot be negative");
  EXPECT_EQ(message_of([&] { ops::group_norm(x, 2, {.out = x}); }), "group_norm: out overlaps x in memory");
}

}  // namespace
}  // namespace tilewright::testing
