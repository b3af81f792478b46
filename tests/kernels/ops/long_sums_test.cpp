// An f32 that takes its terms one by one drifts long before it stalls at 2^24. No sum may do either.
#include "kernels/edges/hubs.hpp"
#include "kernels/edges/messages.hpp"
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using ops::Reduce;

auto is_about(double value) { return ::testing::DoubleNear(value, 1e-4 * std::abs(value)); }

class LongSums : public OperatorTest {
 protected:
  // It takes the memory of one element.
  Tensor constant(double value, const Shape& shape) const { return floats({value}).expand(shape); }

  // Every other edge ends at node 1. The rest go round the other nodes. All start at node 0.
  Tensor edges_to_a_hub(int64_t count, int64_t targets) const {
    static const Kernel kernel{"edges_to_a_hub", [](tl::View<int32_t> ends, tl::Scalar<int64_t> others) {
                                 auto edge = tl::program_id(0) * 1024 + tl::arange(0, 1024);
                                 auto other = edge / 2 % others;
                                 tl::store(ends(edge), tl::where(edge % 2 == 1, 1, other + (other > 0)));
                               }};
    Tensor edges = Tensor::zeros<int32_t>({2, count}, device());
    kernel.launch(device(), cdiv(count, 1024), edges.select(0, 1), targets - 1);
    return edges;
  }

  static double at(const Tensor& tensor, int64_t row) { return doubles_of(tensor.select(0, row))[0]; }
};
RUN_ON(LongSums, "cpu", "gpu");

TEST_P(LongSums, DoNotStall) {
  constexpr int64_t kEdges = 40'000'000;
  const Tensor edges = edges_to_a_hub(kEdges, 2);
  const Tensor index = edges.select(0, 1);
  const Tensor x = constant(1, {2, 1});
  const Tensor ones = constant(1, {kEdges});
  EXPECT_THAT(doubles_of(ops::spmm_atomic(edges, x)), Each(is_about(2e7)));
  EXPECT_THAT(doubles_of(ops::gather_scatter(x, edges, {.reduce = Reduce::Mean})), Each(is_about(1)));
  EXPECT_THAT(doubles_of(ops::index_add(floats({0, 0}), 0, index, ones)), Each(is_about(2e7)));
  EXPECT_THAT(at(ops::edge_softmax(ones, index), 5), is_about(1 / 2e7));
  EXPECT_THAT(at(ops::scatter_backward(floats({1, 1}), ones, index, {.reduce = Reduce::Max}), 5),
              is_about(1 / 2e7));
}

TEST_P(LongSums, DoNotDriftAmongShortOnes) {
  constexpr int64_t kEdges = 3'000'000;
  constexpr int64_t kTargets = 100'001;
  constexpr double kSum = 0.1 * kEdges / 2;
  const Tensor listed = edges_to_a_hub(kEdges, kTargets);
  const Tensor index = listed.select(0, 1);
  const Tensor tenths = constant(0.1, {kEdges});
  for (const bool deterministic : {false, true}) {
    set_deterministic(deterministic);
    for (const ops::Edges& edges : {ops::Edges(listed), ops::Edges(Graph(listed, 1, kTargets))}) {
      for (const int width : {1, 20}) {
        const Tensor sums = ops::spmm_atomic(edges, constant(0.1, {1, width}), {.num_targets = kTargets});
        EXPECT_THAT(doubles_of(sums.select(0, 1)), Each(is_about(kSum))) << deterministic << width;
        EXPECT_THAT(at(sums, 2), is_about(1.5));
      }
      const Tensor x = constant(0.1, {1, 1, 1});
      const Tensor alpha_src = constant(0, {1, 1});
      const Tensor alpha_dst = constant(0, {kTargets, 1});
      const ops::GatResult gat = ops::gat_aggregate(x, alpha_src, alpha_dst, edges);
      EXPECT_THAT(at(gat.out, 1), is_about(0.1));
      EXPECT_THAT(
          at(ops::gat_aggregate_backward(constant(1, gat.out.shape()), gat, x, alpha_src, alpha_dst, edges).x,
             0),
          is_about(kTargets));
    }
    EXPECT_THAT(at(ops::scatter(tenths, index), 1), is_about(kSum));
    EXPECT_THAT(at(ops::index_select_backward(tenths, {kTargets}, 0, index), 1), is_about(kSum));
    EXPECT_THAT(at(ops::index_add_(filled({kTargets}, 1000.0F), 0, index, tenths, {.alpha = 2}), 1),
                is_about(1000 + 2 * kSum));
  }
  EXPECT_THAT(at(ops::segment_reduce(tenths, indices({0, 1, kEdges})), 1), is_about(2 * kSum));
}

TEST_P(LongSums, OfProductsAreAccurate) {
  constexpr int64_t kDepth = 20'000'000;
  const Tensor row = constant(1, {1, kDepth});
  EXPECT_THAT(at(ops::segment_matmul(row, indices({0, 1}), constant(1, {1, kDepth, 1})), 0), is_about(2e7));
  EXPECT_THAT(at(ops::grouped_matmul({row}, {constant(0.1, {kDepth, 1})})[0], 0), is_about(2e6));
  // The gradient of `other` sums over the rows of a segment, which may be one among many.
  const Tensor column = constant(1, {kDepth / 10, 1});
  Doubles bounds(50'000, 0.1 * kDepth);
  bounds[0] = 0;
  for (const Tensor& ptr : {indices({0, 0.1 * kDepth}), indices(bounds)}) {
    const auto gradients = ops::segment_matmul_backward(constant(0.1, column.shape()), column, ptr,
                                                        constant(1, {ptr.size(0) - 1, 1, 1}),
                                                        {.needs_inputs = false, .needs_bias = true});
    EXPECT_THAT(at(*gradients.other, 0), is_about(2e5));
    EXPECT_THAT(at(*gradients.bias, 0), is_about(2e5));
  }
}

// The kernels that find hubs, at a size that the interpreter can check.
using HubSearch = OperatorTest;
RUN_ON(HubSearch, "generic", "interp_gpu", "host_cuda", "gpu");

TEST_P(HubSearch, AddsUpTheHubsAndNoOtherNode) {
  const int64_t count = GetParam() == "generic" ? 1 << 15 : 1 << 18;
  const Tensor index = indices(skewed_nodes(count, 5000), I32);
  const Tensor rows = filled({5000, 1}, 7.0F);
  const detail::Call call("test", {"index", index}, std::nullopt);
  detail::EdgeSet edges{count, {count}, {5000, index}};
  const detail::Hubs hubs(call, edges, detail::Side::Target, rows);
  hubs.add_up<detail::edge_value<float>>(edges, floats({1}).expand({count, 1}));
  Doubles expected(5000);
  expected[1] = static_cast<double>(std::ranges::count(doubles_of(index), 1));
  EXPECT_EQ(doubles_of(rows), expected);
}

using WideValues = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(WideValues);

TEST_P(WideValues, AMeanOfIntegersDoesNotWrap) {
  const Tensor index = indices({0, 0, 0, 0, 0, 0, 1, 1, 1});
  constexpr int64_t kLarge = 1'700'000'000'000'000'000;
  const Tensor wide =
      tensor<int64_t>({kLarge, kLarge, kLarge, kLarge, kLarge, kLarge, kLarge + 6, -kLarge, -12});
  EXPECT_THAT(doubles_of(ops::scatter(wide, index, {.reduce = Reduce::Mean})),
              ElementsAre(is_about(1.7e18), -2));
  EXPECT_THAT(doubles_of(ops::segment_reduce(wide, indices({0, 6, 9, 9}), {.reduce = Reduce::Mean})),
              ElementsAre(is_about(1.7e18), -2, 0));
  EXPECT_THAT(doubles_of(ops::scatter(filled({9}, ~uint64_t{0}), index, {.reduce = Reduce::Mean})),
              Each(is_about(0x1p64)));
  EXPECT_THAT(doubles_of(ops::scatter(filled({9}, 2'000'000'000), index, {.reduce = Reduce::Mean})),
              Each(is_about(2e9)));
}

TEST_P(WideValues, AttentionsBackwardDoesNotWorkFromARoundedResult) {
  const Tensor x = make({200, 201}, BF16, {2, 1, 1});
  const Tensor alpha_src = make({0, 0}, BF16, {2, 1});
  const Tensor alpha_dst = make({3}, BF16, {1, 1});
  const Tensor edges = edge_index({0, 1}, {0, 0});
  const Tensor grad = make({1}, BF16, {1, 1, 1});
  const auto gradients = ops::gat_aggregate_backward(grad, ops::gat_aggregate(x, alpha_src, alpha_dst, edges),
                                                     x, alpha_src, alpha_dst, edges);
  EXPECT_THAT(doubles_of(gradients.alpha_src), ElementsAre(-0.25, 0.25));
  EXPECT_THAT(doubles_of(gradients.alpha_dst), ElementsAre(0));
}

TEST_P(WideValues, NorDoesThatOfASoftmax) {
  const Tensor index = indices({0, 0, 0});
  const Tensor result = ops::edge_softmax(make({0, 0, 0}, BF16, {3}), index);
  EXPECT_THAT(doubles_of(ops::edge_softmax_backward(make({200, 200, 200}, BF16, {3}), result, index)),
              Each(::testing::DoubleNear(0, 1e-4)));
}

}  // namespace
}  // namespace tilewright::testing
