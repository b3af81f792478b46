#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using Tensors = std::vector<Tensor>;

Doubles product(const Tensor& a, const Tensor& b, const Doubles& bias = {}) {
  const Doubles left = doubles_of(a);
  const Doubles right = doubles_of(b);
  const int64_t depth = a.size(1);
  const int64_t columns = b.size(1);
  Doubles sums(a.size(0) * columns);
  for (int64_t cell = 0; cell < std::ssize(sums); ++cell) {
    if (!bias.empty()) sums[cell] = bias[cell % columns];
    for (int64_t k = 0; k < depth; ++k)
      sums[cell] += left[cell / columns * depth + k] * right[k * columns + cell % columns];
  }
  return sums;
}

Tensor segment(const Tensor& rows, const Doubles& ptr, int64_t group) {
  return rows.slice(0, static_cast<int64_t>(ptr[group]), static_cast<int64_t>(ptr[group + 1]));
}

Doubles segment_products(const Tensor& x, const Doubles& ptr, const Tensor& other,
                         const std::optional<Tensor>& bias = {}) {
  Doubles out(x.size(0) * other.size(2));
  for (int64_t g = 0; g < other.size(0); ++g) {
    std::ranges::copy(
        product(segment(x, ptr, g), other.select(0, g), bias ? doubles_of(bias->select(0, g)) : Doubles()),
        out.begin() + static_cast<int64_t>(ptr[g]) * other.size(2));
  }
  return out;
}

using Matmul = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(Matmul);

TEST_P(Matmul, AnEmptyGroupHasAZeroGradient) {
  const Tensor x = make({1, 2, 3, 4, 5, 6}, F32, {3, 2});
  const Tensor other = make({1, 0, 0, 1, 7, 7, 7, 7, 2, 0, 0, 2}, F32, {3, 2, 2});
  const Tensor ptr = indices({0, 2, 2, 3});
  EXPECT_THAT(doubles_of(ops::segment_matmul(x, ptr, other)), ElementsAre(1, 2, 3, 4, 10, 12));
  const auto to = ops::segment_matmul_backward(filled({3, 2}, 1.0F), x, ptr, other,
                                               {.needs_inputs = false, .needs_bias = true});
  EXPECT_THAT(doubles_of(*to.other), ElementsAre(4, 4, 6, 6, 0, 0, 0, 0, 5, 5, 6, 6));
  EXPECT_THAT(doubles_of(*to.bias), ElementsAre(2, 2, 0, 0, 1, 1));
  EXPECT_FALSE(to.inputs);
}

TEST_P(Matmul, SegmentsMatchTheFormulaInEachType) {
  const Doubles ptr{3, 3, 67, 68, 131, 131, 140};
  for (const auto& [type, depth, width] :
       {std::tuple(F32, 37, 21), {F64, 5, 3}, {BF16, 48, 72}, {F16, 264, 9}}) {
    const Tensor x = normal(type, {145, depth});
    const Tensor other = normal(type, {6, depth, width});
    const Tensor bias = normal(type, {6, width});
    const Tensor out = normal(type, {145, width});
    ops::segment_matmul(x, indices(ptr, I32), other, {.bias = bias, .out = out});
    EXPECT_TRUE(is_near(out, segment_products(x, ptr, other, bias)));
  }
}

TEST_P(Matmul, SegmentsTakeAnyStrides) {
  const Doubles ptr{0, 9, 20};
  const Tensor x = normal(F16, {24, 20}).transpose(0, 1);
  const Tensor other = normal(F16, {10, 24, 4}).permute({2, 1, 0}).slice(0, 0, 4, 2);
  const Tensor out = normal(F16, {10, 20}).transpose(0, 1);
  EXPECT_TRUE(
      is_near(ops::segment_matmul(x, indices(ptr), other, {.out = out}), segment_products(x, ptr, other)));
}

TEST_P(Matmul, EmptyInputsAreValid) {
  const Tensor bias = make({1, 2}, F32, {1, 2});
  EXPECT_THAT(doubles_of(ops::segment_matmul(normal(F32, {2, 0}), indices({0, 2}), normal(F32, {1, 0, 2}),
                                             {.bias = bias})),
              ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(doubles_of(ops::segment_matmul(normal(F32, {1, 2}), indices({1}), normal(F32, {0, 2, 2}))),
              ElementsAre(0, 0));
  EXPECT_EQ(ops::segment_matmul(normal(F32, {0, 2}), indices({0, 0}), normal(F32, {1, 2, 2})).shape(),
            Shape(0, 2));
  EXPECT_EQ(ops::segment_matmul(normal(F32, {3, 2}), indices({0, 3}), normal(F32, {1, 2, 0})).shape(),
            Shape(3, 0));
  EXPECT_TRUE(ops::grouped_matmul({}, {}).empty());
}

TEST_P(Matmul, SegmentGradientsMatchFiniteDifferences) {
  const Doubles ptr{1, 4, 4, 9};
  const Tensor x = normal(F64, {10, 5});
  const Tensor other = normal(F64, {3, 5, 3});
  const Tensor bias = normal(F64, {3, 3});
  const Tensor grad = normal(F64, {10, 3});
  const auto to = ops::segment_matmul_backward(grad, x, indices(ptr), other, {.needs_bias = true});
  EXPECT_TRUE(is_gradient(*to.inputs, x, grad, [&](const Doubles& v) {
    return segment_products(make(v, F64, x.shape()), ptr, other, bias);
  }));
  EXPECT_TRUE(is_gradient(*to.other, other, grad, [&](const Doubles& v) {
    return segment_products(x, ptr, make(v, F64, other.shape()), bias);
  }));
  EXPECT_TRUE(is_gradient(*to.bias, bias, grad, [&](const Doubles& v) {
    return segment_products(x, ptr, other, make(v, F64, bias.shape()));
  }));
}

TEST_P(Matmul, LongSegmentsAreSharedOut) {
  const Doubles ptr{2, 1100, 1100, 1536, 1540};
  const Tensor x = normal(BF16, {1545, 8});
  const Tensor grad = normal(BF16, {1545, 16});
  const Profiler profiler;
  const Tensor to =
      *ops::segment_matmul_backward(grad, x, indices(ptr), normal(BF16, {4, 8, 16}), {.needs_inputs = false})
           .other;
  for (int64_t g = 0; g < 4; ++g)
    EXPECT_TRUE(is_near(to.select(0, g), product(segment(x, ptr, g).transpose(0, 1), segment(grad, ptr, g))))
        << g;
  EXPECT_THAT(profiler.kernels(), ::testing::Contains(::testing::Field(&KernelTime::name, "reduce_csr")));
}

TEST_P(Matmul, BadPointersAreNamed) {
  const Tensor x = filled({3, 2}, 0.0F);
  const auto error = [&](const Doubles& ptr, int64_t groups) {
    return error_of([&] { ops::segment_matmul(x, indices(ptr), filled({groups, 2, 2}, 0.0F)); });
  };
  EXPECT_THAT(error({0, 5}, 1), HasSubstr("segment_matmul: ptr[1] is 5, but inputs has 3 rows"));
  EXPECT_THAT(error({0, 2, 1, 3}, 3), HasSubstr("ptr[2] is 1, but must not fall from 2"));
  EXPECT_THAT(error({-1, 3}, 1), HasSubstr("ptr[0] is -1"));
  EXPECT_THAT(error({}, 1), HasSubstr("ptr is empty"));
  EXPECT_THAT(error({0, 3}, 2), HasSubstr("ptr bounds 1 groups, but other has 2"));
  EXPECT_THAT(error_of([&] {
                ops::segment_matmul_backward(x, x, indices({0, 9}), filled({1, 2, 2}, 0.0F));
              }),
              HasSubstr("segment_matmul_backward: ptr[1] is 9"));
}

TEST_P(Matmul, GroupsOfAllSizesMatchTheFormula) {
  for (const DType type : {F32, BF16}) {
    Tensors inputs;
    Tensors others;
    Tensors biases;
    for (const Shape& sizes : {Shape{70, 24, 40}, {0, 3, 5}, {5, 0, 2}, {1, 7, 1}, {3, 2, 0}, {9, 16, 33}}) {
      inputs.push_back(normal(type, {sizes[0], sizes[1]}));
      others.push_back(type == F32 ? normal(type, {sizes[1], sizes[2]})
                                   : normal(type, {sizes[2], sizes[1]}).transpose(0, 1));
      biases.push_back(normal(type, {sizes[2]}));
    }
    const Profiler profiler;
    const Tensors out = ops::grouped_matmul(inputs, others, {.biases = biases});
    ASSERT_EQ(profiler.kernels().size(), 1);
    EXPECT_EQ(profiler.kernels()[0].launches, 1);
    for (size_t g = 0; g < out.size(); ++g) {
      EXPECT_EQ(out[g].shape(), Shape(inputs[g].size(0), others[g].size(1)));
      EXPECT_TRUE(is_near(out[g], product(inputs[g], others[g], doubles_of(biases[g])))) << g;
    }
  }
}

TEST_P(Matmul, GroupGradientsMatchTheFormula) {
  const int64_t most = is_native() ? 20'000 : 40;
  const Tensors inputs{normal(F64, {most, 3}), normal(F64, {0, 2}), normal(F64, {4, 5})};
  const Tensors others{normal(F64, {3, 2}), normal(F64, {2, 2}), normal(F64, {5, 7})};
  const Tensors grads{normal(F64, {most, 2}), normal(F64, {0, 2}), normal(F64, {4, 7})};
  const auto to = ops::grouped_matmul_backward(grads, inputs, others, {.needs_biases = true});
  for (size_t g = 0; g < 3; ++g) {
    EXPECT_TRUE(is_near(to.inputs[g], product(grads[g], others[g].transpose(0, 1)))) << g;
    EXPECT_TRUE(is_near(to.others[g], product(inputs[g].transpose(0, 1), grads[g]))) << g;
    EXPECT_TRUE(is_near(to.biases[g], product(filled({1, grads[g].size(0)}, 1.0), grads[g]))) << g;
  }
  EXPECT_TRUE(is_gradient(to.others[2], others[2], grads[2], [&](const Doubles& v) {
    return product(inputs[2], make(v, F64, {5, 7}));
  }));
}

TEST_P(Matmul, SizesThatDisagreeNameTheGroup) {
  const Tensor a = filled({2, 3}, 1.0F);
  const Tensor b = filled({3, 4}, 1.0F);
  EXPECT_EQ(error_of([&] {
              ops::grouped_matmul({a, a}, {b, a});
            }),
            "grouped_matmul: in group 1, shapes [2, 3] and [2, 3] are not [M, K] and [K, N]");
  EXPECT_THAT(error_of([&] {
                ops::grouped_matmul({a, a}, {b});
              }),
              HasSubstr("inputs has 2 groups, but others has 1"));
  EXPECT_THAT(error_of([&] {
                ops::grouped_matmul({a, a}, {b, filled({3, 4}, 1.0)});
              }),
              HasSubstr("others[1]"));
  EXPECT_THAT(error_of([&] {
                ops::grouped_matmul({a, a}, {b, b}, {.biases = {filled({4}, 1.0F), filled({3}, 1.0F)}});
              }),
              HasSubstr("biases[1]"));
  EXPECT_THAT(error_of([&] { ops::grouped_matmul_backward({a}, {a}, {b}); }), HasSubstr("grads[0]"));
  EXPECT_THAT(error_of([&] {
                ops::segment_matmul(a, indices({0, 2}), filled({1, 4, 3}, 1.0F));
              }),
              HasSubstr("inputs has 3 columns, but each matrix of other has 4 rows"));
}

using LargeMatmul = OperatorTest;
RUN_ON(LargeMatmul, "cpu", "gpu");

TEST_P(LargeMatmul, TheLargestTilesAndLongRunsAreRight) {
  for (const auto& [type, rows, depth, width] :
       {std::tuple(BF16, 700, 328, 520), {F32, 700, 300, 290}, {F16, 150'000, 16, 24}}) {
    Doubles ptr = nodes(rows / 300, rows);
    std::ranges::sort(ptr);
    const int64_t groups = std::ssize(ptr) - 1;
    const Tensor x = normal(type, {rows, depth});
    const Tensor other = normal(type, {groups, depth, width});
    const Tensor out = ops::segment_matmul(x, indices(ptr), other);
    EXPECT_TRUE(is_near(out, segment_products(x, ptr, other)));
    const auto to = ops::segment_matmul_backward(out, x, indices(ptr), other);
    EXPECT_TRUE(is_near(*to.inputs, segment_products(out, ptr, other.transpose(1, 2))));
    EXPECT_TRUE(
        is_near(to.other->select(0, 0), product(segment(x, ptr, 0).transpose(0, 1), segment(out, ptr, 0))));
    EXPECT_TRUE(is_near(ops::grouped_matmul({x}, {other.select(0, 0)})[0], product(x, other.select(0, 0))));
  }
}

TEST_P(LargeMatmul, Tf32IsCloseToStrict) {
  const Tensor x = normal(F32, {300, 200});
  const Tensor other = normal(F32, {2, 200, 140});
  EXPECT_TRUE(is_near(ops::segment_matmul(x, indices({0, 90, 300}), other, {.allow_tf32 = true}),
                      segment_products(x, {0, 90, 300}, other), 50));
}

TEST_P(LargeMatmul, ANewBatchCompilesNothing) {
  const auto run_batch = [&](int64_t rows, int64_t groups) {
    Doubles ptr = nodes(groups + 1, rows);
    std::ranges::sort(ptr);
    const Tensor x = normal(F32, {rows, 32});
    const Tensor other = normal(F32, {groups, 32, 32});
    ops::segment_matmul_backward(ops::segment_matmul(x, indices(ptr), other), x, indices(ptr), other);
    ops::grouped_matmul({x, segment(x, ptr, 0)}, {other.select(0, 0), other.select(0, 1)});
  };
  const auto kernels = [] { return compile_stats().compiled + compile_stats().loaded; };
  run_batch(20'000, 3);
  run_batch(100, 3);
  const int64_t before = kernels();
  for (int batch = 0; batch < 8; ++batch)
    run_batch(static_cast<int64_t>(10 + random_() % 30'000), static_cast<int64_t>(2 + random_() % 200));
  EXPECT_EQ(kernels(), before);
}

}  // namespace
}  // namespace tilewright::testing
