#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using ops::Reduce;

using Scatter = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(Scatter);

TEST_P(Scatter, MatchesTheFormulaInBothModes) {
  const int64_t rows = hub_edges();
  const Doubles index = skewed_nodes(rows, 40);
  const Tensor src = normal(F32, {rows, 11}, 1, 0.01);
  for (const bool in_order : {false, true}) {
    set_deterministic(in_order);
    for (const Reduce reduce : kReductions) {
      const Tensor out = ops::scatter(src, indices(index), {.dim_size = 40, .reduce = reduce});
      EXPECT_TRUE(is_near(out, reduce_rows(doubles_of(src), 11, index, 40, reduce)))
          << to_string(reduce) << in_order;
    }
  }
}

TEST_P(Scatter, TakesEveryType) {
  struct Case {
    DType type;
    Reduce reduce;
    int width;
  };
  const Doubles index = nodes(90, 30);
  for (const auto [type, reduce, width] :
       {Case{F64, Reduce::Min, 3}, Case{F16, Reduce::Max, 1100}, Case{BF16, Reduce::Sum, 1},
        Case{I8, Reduce::Max, 5}, Case{I32, Reduce::Mean, 5}, Case{I64, Reduce::Mul, 2},
        Case{U16, Reduce::Sum, 20}, Case{U64, Reduce::Min, 2}}) {
    const Doubles values =
        random_integers(random_, int64_t{90} * width, is_unsigned_integer(type) ? 0 : -9, 7);
    const Tensor out = ops::scatter(make(values, type, {90, width}), indices(index, I32),
                                    {.dim_size = 31, .reduce = reduce});
    EXPECT_EQ(out.dtype(), type == I32 ? F32 : type);
    EXPECT_TRUE(is_near(out, reduce_rows(values, width, index, 31, reduce)));
  }
}

TEST_P(Scatter, KeepsLargeIntegersExact) {
  constexpr uint64_t kHuge = ~uint64_t{0};
  EXPECT_THAT(ops::scatter(tensor<uint64_t>({1, kHuge, 2}), indices({0, 0, 0}), {.reduce = Reduce::Max})
                  .to_vector<uint64_t>(),
              ElementsAre(kHuge));
  EXPECT_THAT(ops::scatter(tensor<int64_t>({int64_t{1} << 60, 1}), indices({0, 0})).to_vector<int64_t>(),
              ElementsAre((int64_t{1} << 60) + 1));
}

TEST_P(Scatter, WorksAlongAnyDimensionOfAnyStrides) {
  const Tensor src = normal(F32, {3, 4, 5, 2}).permute({2, 0, 3, 1});
  for (const int dim : {0, 2, -1}) {
    const Doubles index = nodes(src.size(dim), 3);
    Shape stored = src.shape();
    stored[(dim + 4) % 4] = 3;
    const Tensor out = normal(F32, {stored[3], stored[2], stored[1], stored[0]}).permute({3, 2, 1, 0});
    ops::scatter(src, indices(index), {.dim = dim, .out = out});
    const Tensor rows = src.transpose(0, dim);
    EXPECT_TRUE(is_near(out.transpose(0, dim),
                        reduce_rows(doubles_of(rows), rows.numel() / rows.size(0), index, 3, Reduce::Sum)));
  }
}

TEST_P(Scatter, ExtremesStartFromNothingAndKeepNanAndInfinity) {
  for (const bool in_order : {false, true}) {
    set_deterministic(in_order);
    EXPECT_THAT(doubles_of(ops::scatter(floats({-3, -1, 2}), indices({0, 0, 2}),
                                        {.dim_size = 4, .reduce = Reduce::Max})),
                ElementsAre(-1, 0, 2, 0));
    for (const Reduce reduce : {Reduce::Min, Reduce::Max}) {
      EXPECT_TRUE(is_near(ops::scatter(floats({1, kNan, -kNan, 2, -kInf, kInf}), indices({0, 0, 1, 1, 2, 4}),
                                       {.reduce = reduce}),
                          {kNan, kNan, -kInf, 0, kInf}));
    }
  }
}

TEST_P(Scatter, EmptyInputsAreValid) {
  const Tensor none = make({}, F32, {0, 2});
  for (const Reduce reduce : kReductions) {
    const double empty = reduce == Reduce::Mul ? 1 : 0;
    EXPECT_THAT(doubles_of(ops::scatter(none, indices({}), {.dim_size = 1, .reduce = reduce})),
                ElementsAre(empty, empty));
    EXPECT_EQ(ops::scatter(none, indices({}), {.reduce = reduce}).shape(), Shape(0, 2));
    EXPECT_EQ(ops::scatter(make({}, F32, {2, 0}), indices({1, 4}), {.reduce = reduce}).shape(), Shape(5, 0));
  }
  EXPECT_EQ(ops::scatter_backward(filled({1, 2}, 1.0F), none, indices({})).shape(), Shape(0, 2));
}

TEST_P(Scatter, HalvesAreCountedAndAddedInF32) {
  Doubles values(600, 1);
  std::fill(values.begin() + 300, values.end(), 3);
  for (const bool in_order : {false, true}) {
    set_deterministic(in_order);
    EXPECT_THAT(
        doubles_of(ops::scatter(make(values, BF16, {600}), indices(Doubles(600)), {.reduce = Reduce::Mean})),
        ElementsAre(2));
    EXPECT_THAT(doubles_of(ops::scatter(filled({600}, bf16(1)), indices(Doubles(600)))), ElementsAre(600));
  }
}

TEST_P(Scatter, GradientsMatchFiniteDifferences) {
  const Doubles index = nodes(20, 6);
  const Tensor src = normal(F64, {3, 20});
  const Tensor grad = normal(F64, {3, 7});
  for (const Reduce reduce : kReductions) {
    const auto formula = [&](const Doubles& values) {
      Doubles out;
      for (auto row = values.begin(); row != values.end(); row += 20)
        std::ranges::copy(reduce_rows({row, row + 20}, 1, index, 7, reduce), std::back_inserter(out));
      return out;
    };
    EXPECT_TRUE(is_gradient(ops::scatter_backward(grad, src, indices(index), {.dim = 1, .reduce = reduce}),
                            src, grad, formula))
        << to_string(reduce);
  }
}

TEST_P(Scatter, BackwardIsRightAtZerosAndTies) {
  const auto backward = [&](const Doubles& src, const Doubles& index, Reduce reduce) {
    return doubles_of(ops::scatter_backward(floats({1, 1}), floats(src), indices(index), {.reduce = reduce}));
  };
  EXPECT_THAT(backward({2, 0, 3, 0, 0, 4}, {0, 0, 0, 1, 1, 1}, Reduce::Mul), ElementsAre(0, 6, 0, 0, 0, 0));
  EXPECT_THAT(backward({0x1p70, 0x1p80, 0x1p-90, 0x1p-100}, {0, 0, 1, 1}, Reduce::Mul),
              ElementsAre(0x1p80, 0x1p70, 0x1p-100, 0x1p-90));
  EXPECT_TRUE(is_near(floats(backward({-kInf, 2, 3, 0, kInf, 5}, {0, 0, 0, 1, 1, 1}, Reduce::Mul)),
                      {6, -kInf, -kInf, kInf, 0, kNan}));
  EXPECT_TRUE(
      is_near(floats(backward({kNan, 2, kInf, kInf}, {0, 0, 1, 1}, Reduce::Mul)), {2, kNan, kInf, kInf}));
  EXPECT_THAT(backward({5, 5, 1, 0, -1}, {0, 0, 0, 1, 1}, Reduce::Max), ElementsAre(0.5, 0.5, 0, 1, 0));
  EXPECT_THAT(backward({-kInf, -kInf, 1, kNan}, {0, 0, 1, 1}, Reduce::Max), ElementsAre(0.5, 0.5, 0, 1));
}

TEST_P(Scatter, ABadIndexIsNamedAndNeverFollowed) {
  const Tensor out = filled({3}, 7.0F);
  for (const Reduce reduce : {Reduce::Mean, Reduce::Max, Reduce::Mul}) {
    EXPECT_THAT(error_of([&] {
                  ops::scatter(floats({1, 2}), indices({0, 3}), {.reduce = reduce, .out = out});
                }),
                HasSubstr("scatter: index[1] is 3, but dim_size is 3"));
    EXPECT_THAT(error_of([&] {
                  ops::scatter_backward(out, floats({1, 2}), indices({-1, 0}), {.reduce = reduce});
                }),
                HasSubstr("scatter_backward: index[0] is -1, but dimension 0 of grad has size 3"));
  }
  EXPECT_THAT(error_of([&] { ops::scatter(floats({1, 2}), indices({0, -5})); }), HasSubstr("index[1] is -5"));
  if (device().kind() != DeviceKind::Cuda) {
    EXPECT_THAT(doubles_of(out), Each(7));
  }
}

TEST(ScatterArguments, MistakesAreNamed) {
  const Tensor src = Tensor::zeros<float>({4, 2});
  const Tensor index = Tensor::zeros<int64_t>({4});
  const auto error = [](const Tensor& values, const Tensor& entries,
                        const ops::ScatterOptions& options = {}) {
    return message_of([&] { ops::scatter(values, entries, options); });
  };
  EXPECT_EQ(error(src, index, {.dim = 1}), "scatter: index has 4 entries, but dimension 1 of src has size 2");
  EXPECT_EQ(error(src, index, {.dim = -3}), "scatter: dim is -3, but src has shape [4, 2]");
  EXPECT_EQ(error(src, index.reshape({2, 2})), "scatter: index has shape [2, 2], but must be a vector");
  EXPECT_EQ(error(Tensor::zeros<bool>({4}), index), "scatter: src holds bool, but must hold numbers");
  EXPECT_EQ(error(src, index, {.dim_size = -1}), "scatter: dim_size is -1, but cannot be negative");
  EXPECT_THAT(error(src, Tensor::from(std::vector<int64_t>(4, std::numeric_limits<int64_t>::max()), {4})),
              HasSubstr("no memory can hold"));
  EXPECT_EQ(error(src, index, {.out = src}), "scatter: out overlaps src in memory");
  EXPECT_EQ(error(index, index, {.reduce = Reduce::Mean, .out = Tensor::zeros<double>({1})}),
            "scatter: out holds f64, but must hold f32");
  EXPECT_EQ(message_of([&] { ops::scatter_backward(index, index, index); }),
            "scatter_backward: src holds i64, but must hold f32, f64, f16 or bf16");
  EXPECT_EQ(ops::parse_reduce("mean"), Reduce::Mean);
  EXPECT_EQ(message_of([] { ops::parse_reduce("amax"); }),
            "reduce is 'amax', but must be one of sum, mean, min, max, mul");
}

}  // namespace
}  // namespace tilewright::testing
