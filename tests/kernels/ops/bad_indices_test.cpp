// A GPU raises a bad index only later, so until then no result may look right.
#include <cmath>

#include "tests/support/interpreted_gpu.hpp"
#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;
using ops::Reduce;
using ::testing::IsNan;

class BadIndices : public OperatorTest {
 protected:
  // Each result of `call` holds a NaN, and the error follows.
  void expect_poisoned(const std::string& name, const std::function<std::vector<Tensor>()>& call) const {
    const std::vector<Tensor> results = call();
    EXPECT_THAT(error_of([] {}), HasSubstr(", but")) << name;
    for (size_t n = 0; n < results.size(); ++n)
      EXPECT_THAT(doubles_of(results[n]), ::testing::Contains(IsNan())) << name << ", result " << n;
  }

  Doubles nodes_but_one(int64_t count, int64_t limit, double bad) {
    Doubles values = nodes(count, limit);
    values[count / 2] = bad;
    return values;
  }
};
RUN_ON(BadIndices, "interp_gpu", "gpu");

#define EXPECT_POISONED(...) expect_poisoned(#__VA_ARGS__, [&] { return std::vector<Tensor>{__VA_ARGS__}; })

TEST_P(BadIndices, PoisonReductionsOfEdges) {
  for (const bool deterministic : {false, true}) {
    set_deterministic(deterministic);
    for (const DType type : {F32, BF16}) {
      const Tensor x = normal(type, {9, 4});
      const Tensor w = normal(type, {40});
      for (const Tensor& edges : {edge_index(nodes_but_one(40, 9, 9), nodes(40, 9)),
                                  edge_index(nodes(40, 9), nodes_but_one(40, 9, -1))}) {
        EXPECT_POISONED(ops::spmm_atomic(edges, x, {.edge_weight = w}));
        for (const Reduce reduce : kReductions) {
          SCOPED_TRACE(to_string(reduce));
          EXPECT_POISONED(ops::gather_scatter(x, edges, {.reduce = reduce}));
          expect_poisoned("gather_scatter_backward", [&] {
            const auto found =
                ops::gather_scatter_backward(x, x, edges, {.edge_weight = w, .reduce = reduce});
            return std::vector{*found.x, *found.edge_weight};
          });
        }
      }
    }
  }
}

TEST_P(BadIndices, PoisonAttention) {
  const Tensor x = normal(F32, {9, 2, 4});
  const Tensor alpha = normal(F32, {9, 2});
  const ops::GatResult good = ops::gat_aggregate(x, alpha, alpha, edge_index(nodes(40, 9), nodes(40, 9)));
  for (const bool deterministic : {false, true}) {
    set_deterministic(deterministic);
    for (const Tensor& edges : {edge_index(nodes_but_one(40, 9, -3), nodes(40, 9)),
                                edge_index(nodes(40, 9), nodes_but_one(40, 9, 0x1p32))}) {
      expect_poisoned("gat_aggregate", [&] {
        const auto found = ops::gat_aggregate(x, alpha, alpha, edges, {.return_attention = true});
        return std::vector{found.out, *found.attention};
      });
      expect_poisoned("gat_aggregate_backward", [&] {
        const auto found = ops::gat_aggregate_backward(x, good, x, alpha, alpha, edges);
        return std::vector{found.x, found.alpha_src, found.alpha_dst};
      });
    }
  }
}

TEST_P(BadIndices, PoisonWhatAnIndexLeadsTo) {
  for (const bool deterministic : {false, true}) {
    set_deterministic(deterministic);
    // These sizes reach each method of index_add.
    for (const auto& [count, entries] : {std::pair{9, 40}, {5000, 40}, {2100, 4400}}) {
      for (const DType type : {F32, F16}) {
        SCOPED_TRACE(::testing::Message() << count << " " << to_string(type) << " " << deterministic);
        const Tensor x = normal(type, {count, 2});
        const Tensor rows = normal(type, {entries, 2});
        const Tensor index = indices(nodes_but_one(entries, count, count));
        EXPECT_POISONED(ops::index_add(x, 0, index, rows));
        if (count > 9) continue;
        EXPECT_POISONED(ops::index_add_backward(x, 0, index).source);
        EXPECT_POISONED(ops::index_select(x, 0, index));
        EXPECT_POISONED(ops::index_select_backward(rows, x.shape(), 0, index));
        EXPECT_POISONED(ops::sampled_op(x, rows, {.left_index = index}));
        EXPECT_POISONED(ops::sampled_op_backward(rows, x, rows, {.left_index = index}).left);
        EXPECT_POISONED(ops::edge_softmax(rows, index, {.num_nodes = 9}));
        EXPECT_POISONED(ops::edge_softmax_backward(rows, rows, index, {.num_nodes = 9}));
        for (const Reduce reduce : kReductions) {
          EXPECT_POISONED(ops::scatter(rows, index, {.dim_size = 9, .reduce = reduce}));
          EXPECT_POISONED(ops::scatter_backward(x, rows, index, {.reduce = reduce}));
        }
      }
    }
  }
}

TEST_P(BadIndices, PoisonWhatAPtrBounds) {
  const Tensor rows = normal(F32, {10, 3});
  const Tensor by_group = normal(F32, {3, 3});
  const Tensor other = normal(F32, {3, 3, 3});
  for (const Tensor& ptr : {indices({0, 6, 4, 10}), indices({0, 2, 4, 11}), indices({-1, 2, 4, 10})}) {
    for (const Reduce reduce : kReductions) {
      EXPECT_POISONED(ops::segment_reduce(rows, ptr, {.reduce = reduce}));
      EXPECT_POISONED(ops::segment_reduce_backward(by_group, rows, ptr, {.reduce = reduce}));
    }
    EXPECT_POISONED(ops::segment_matmul(rows, ptr, other));
    expect_poisoned("segment_matmul_backward", [&] {
      const auto found = ops::segment_matmul_backward(rows, rows, ptr, other, {.needs_bias = true});
      return std::vector{*found.inputs, *found.other, *found.bias};
    });
  }
  Doubles many(700, 10);
  // Groups that overlap race for their rows until the NaN comes, which the interpreter would refuse.
  many.back() = is_interpreted() ? 11 : 3;
  EXPECT_POISONED(ops::segment_matmul(rows, indices(many), normal(F32, {699, 3, 3})));
}

TEST_P(BadIndices, LeaveNanAtTheirOwnPlace) {
  const Tensor x = floats({1, 2, 3});
  const Tensor selected = ops::index_select(x, 0, indices({2, 8, 0}));
  EXPECT_THAT(error_of([] {}), HasSubstr("index_select: index[1] is 8"));
  EXPECT_THAT(doubles_of(selected), ElementsAre(3, IsNan(), 1));
  const Tensor sums = ops::gather_scatter(x, edge_index({0, 7, 1}, {0, 1, 2}));
  EXPECT_THAT(error_of([] {}), HasSubstr("is 7"));
  EXPECT_THAT(doubles_of(sums), ElementsAre(1, IsNan(), 2));
}

TEST_P(BadIndices, NeverPoisonWhatIsUpdatedInPlace) {
  for (const int count : {3, 5000}) {
    const Tensor x = filled({count}, 1.0F);
    ops::index_add_(x, 0, indices({1, 9000}), floats({1, 1}));
    EXPECT_THAT(error_of([] {}), HasSubstr("index[1] is 9000"));
    EXPECT_THAT(doubles_of(x), Each(Not(IsNan())));
  }
}

TEST_P(BadIndices, AreNotBlamedOnALaterCall) {
  const Tensor x = floats({1, 2});
  const Tensor good = indices({0});
  const Tensor one = floats({1});
  ops::index_select(x, 0, indices({5}));
  // A GPU may take a few calls to get there.
  std::string error = "no error";
  int calls = 0;
  for (; error == "no error" && calls < 1'000'000; ++calls)
    error = message_of([&] { ops::index_add_(x, 0, good, one); });
  EXPECT_THAT(
      error, HasSubstr("index_add did not run, because an earlier call failed: index_select: index[0] is 5"));
  EXPECT_THAT(doubles_of(x), ElementsAre(calls, 2));
}

TEST(CapturedBadIndices, TrapOnlyWhereNoNanCanTell) {
  const Stream stream = capturing_stream();
  const Tensor bad = Tensor::from(std::vector<int64_t>{7}, {1}, stream.device());
  const Tensor reals = Tensor::zeros<float>({2}, stream);
  const Tensor integers = Tensor::zeros<int32_t>({2}, stream);
  const Tensor one = Tensor::zeros<float>({1}, stream);
  const auto traps = [&](const std::function<void()>& call) {
    const int64_t before = traps_of_interpreted_gpu();
    call();
    EXPECT_THAT(message_of([&] { stream.synchronize(); }), HasSubstr("is 7"));
    return traps_of_interpreted_gpu() > before;
  };
  EXPECT_FALSE(traps([&] { ops::index_select(reals, 0, bad, {.stream = stream}); }));
  EXPECT_FALSE(traps([&] { ops::index_select(integers, 0, bad); }));
  EXPECT_FALSE(traps([&] { ops::index_add_(reals, 0, bad, one); }));
  EXPECT_TRUE(traps([&] { ops::index_select(integers, 0, bad, {.stream = stream}); }));
  EXPECT_TRUE(traps([&] { ops::index_add_(reals, 0, bad, one, {.stream = stream}); }));
}

}  // namespace
}  // namespace tilewright::testing
