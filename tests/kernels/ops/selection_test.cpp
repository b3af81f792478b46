// index_select and sampled_op, and the backward of index_add.
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using ops::Arithmetic;

using Selection = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(Selection);

TEST_P(Selection, IndexSelectCopiesSlicesOfAnyTypeAlongAnyDimension) {
  for (const auto& [type, dim] : {std::pair{F32, 0}, {Bool, 1}, {BF16, -1}, {I64, 1}}) {
    const Tensor input =
        make(random_integers(random_, 630, 0, type == Bool ? 1 : 99), type, {7, 9, 10}).transpose(0, 2);
    const Doubles index = nodes(1100, input.size(dim));
    const Tensor out = ops::index_select(input, dim, indices(index, dim == 0 ? I32 : I64));
    EXPECT_EQ(doubles_of(out.transpose(0, dim)),
              select_rows(doubles_of(input.transpose(0, dim)), 630 / input.size(dim), index));
  }
  EXPECT_EQ(ops::index_select(floats({1, 2}), 0, indices({})).shape(), Shape(0));
  const Tensor scalar = ops::index_select(make({4}, F32, {}), 0, make({0}, I64, {}));
  EXPECT_EQ(scalar.shape(), Shape());
  EXPECT_THAT(doubles_of(scalar), ElementsAre(4));
}

TEST_P(Selection, IndexSelectAndIndexAddHaveGradients) {
  const Doubles index = nodes(12, 5);
  const Tensor table = normal(F64, {6, 3});
  const Tensor rows = normal(F64, {12, 3});
  EXPECT_TRUE(is_gradient(ops::index_select_backward(rows, table.shape(), 0, indices(index)), table, rows,
                          [&](const Doubles& values) { return select_rows(values, 3, index); }));
  const ops::IndexAddGradients found =
      ops::index_add_backward(table.transpose(0, 1), 1, indices(index), {.alpha = -2.5});
  EXPECT_EQ(found.input.data(), table.data());
  EXPECT_TRUE(is_gradient(found.source.transpose(0, 1), rows, table, [&](Doubles values) {
    for (double& value : values) value *= -2.5;
    return reduce_rows(values, 3, index, 6, ops::Reduce::Sum);
  }));
}

Doubles combine(Doubles left, const Doubles& right, Arithmetic op) {
  std::ranges::transform(left, right, left.begin(), [&](double a, double b) {
    return std::array{a + b, a - b, a * b, a / b}[static_cast<size_t>(op)];
  });
  return left;
}

TEST_P(Selection, SampledOpAndItsGradientsMatchTheFormula) {
  const Tensor left = normal(F64, {9, 5});
  const Tensor right = normal(F64, {9, 5}, 5);
  const Tensor grad = normal(F64, {9, 5});
  const Doubles own{0, 1, 2, 3, 4, 5, 6, 7, 8};
  // Each operation leaves out other indices.
  for (const Arithmetic op : {Arithmetic::Add, Arithmetic::Sub, Arithmetic::Mul, Arithmetic::Div}) {
    const Doubles from_left = op == Arithmetic::Add || op == Arithmetic::Sub ? own : nodes(9, 9);
    const Doubles from_right = op == Arithmetic::Add || op == Arithmetic::Mul ? own : nodes(9, 9);
    const auto given = [&](const Doubles& index, DType type) {
      return index == own ? std::nullopt : std::optional(indices(index, type));
    };
    const auto formula = [&](const Doubles& a, const Doubles& b) {
      return combine(select_rows(a, 5, from_left), select_rows(b, 5, from_right), op);
    };
    EXPECT_TRUE(is_near(ops::sampled_op(left, right, {given(from_left, I64), given(from_right, I32), op}),
                        formula(doubles_of(left), doubles_of(right))));
    const auto found =
        ops::sampled_op_backward(grad, left, right, {given(from_left, I64), given(from_right, I32), op});
    EXPECT_TRUE(is_gradient(found.left, left, grad, [&](const Doubles& a) {
      return formula(a, doubles_of(right));
    })) << to_string(op);
    EXPECT_TRUE(is_gradient(found.right, right, grad, [&](const Doubles& b) {
      return formula(doubles_of(left), b);
    })) << to_string(op);
  }
}

TEST_P(Selection, SampledOpTakesHalvesOfAnyRank) {
  const Tensor left = normal(F16, {4, 3, 350});
  const Tensor right = normal(F16, {70, 3, 350});
  const Doubles index = nodes(70, 4);
  EXPECT_TRUE(
      is_near(ops::sampled_op(left, right, {.left_index = indices(index), .op = Arithmetic::Mul}),
              combine(select_rows(doubles_of(left), 1050, index), doubles_of(right), Arithmetic::Mul)));
}

TEST_P(Selection, ABadIndexIsNamedAndNeverFollowed) {
  const Tensor x = floats({1, 2, 3});
  const Tensor out = filled({2}, 7.0F);
  const Tensor bad = indices({0, 3});
  EXPECT_THAT(error_of([&] { ops::index_select(x, 0, bad, {.out = out}); }),
              HasSubstr("index_select: index[1] is 3, but dimension 0 of input has size 3"));
  EXPECT_THAT(error_of([&] { ops::index_select_backward(out, {3}, 0, bad); }),
              HasSubstr("index_select_backward: index[1] is 3"));
  EXPECT_THAT(error_of([&] { ops::index_add_backward(x, 0, bad); }),
              HasSubstr("index_add_backward: index[1] is 3"));
  EXPECT_THAT(error_of([&] {
                ops::sampled_op(x, x, {.left_index = indices({0, 0}), .right_index = bad, .out = out});
              }),
              HasSubstr("sampled_op: right_index[1] is 3, but right has 3 rows"));
  EXPECT_THAT(
      error_of([&] { ops::sampled_op_backward(out, x, out, {.left_index = bad, .op = Arithmetic::Mul}); }),
      HasSubstr("sampled_op_backward: left_index[1] is 3, but left has 3 rows"));
  if (device().kind() != DeviceKind::Cuda) {
    EXPECT_THAT(doubles_of(out), Each(7));
  }
}

TEST(SelectionArguments, MistakesAreNamed) {
  const Tensor x = Tensor::zeros<float>({4, 2});
  const Tensor index = Tensor::zeros<int32_t>({3});
  EXPECT_EQ(message_of([&] { ops::index_select(x, 2, index); }),
            "index_select: dim is 2, but input has shape [4, 2]");
  EXPECT_EQ(message_of([&] {
              ops::index_select_backward(x, {5, 2}, 0, index);
            }),
            "index_select_backward: grad has shape [4, 2], but must have shape [3, 2]");
  EXPECT_EQ(message_of([&] { ops::sampled_op(x, x, {.left_index = index}); }),
            "sampled_op: left_index gives 3 rows, but right gives 4");
  EXPECT_EQ(message_of([&] { ops::sampled_op(x, x.transpose(0, 1)); }),
            "sampled_op: right has shape [2, 4], but must have shape [2, 2]");
  EXPECT_EQ(ops::parse_arithmetic("div"), Arithmetic::Div);
}

}  // namespace
}  // namespace tilewright::testing
