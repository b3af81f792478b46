#include <sys/resource.h>

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using Spmm = DeviceTest;
RUN_ON_ALL_DEVICES(Spmm);

// The formula in f64, rounded once to x's type.
std::vector<double> reference(const Tensor& edge_index, const Tensor& x, const std::optional<Tensor>& weights,
                              int64_t targets) {
  const int64_t edges = edge_index.size(1);
  const int64_t features = x.size(1);
  const std::vector<double> ends = doubles_of(edge_index);
  const std::vector<double> rows = doubles_of(x);
  const std::vector<double> w = weights ? doubles_of(*weights) : std::vector<double>(edges, 1);
  std::vector<double> sums(targets * features);
  for (int64_t e = 0; e < edges; ++e) {
    const auto source = static_cast<int64_t>(ends[e]);
    const auto target = static_cast<int64_t>(ends[edges + e]);
    for (int64_t f = 0; f < features; ++f) sums[target * features + f] += w[e] * rows[source * features + f];
  }
  return doubles_of(from_doubles(sums, x.dtype(), {targets, features}, Device::cpu()));
}

TEST_P(Spmm, CountsEveryEdgeOfATinyGraph) {
  const Tensor out = ops::spmm_atomic(tensor<int64_t>({0, 1, 1, 1, 0, 0}, {2, 3}), counting<float>({2, 5}));
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(10, 12, 14, 16, 18, 0, 1, 2, 3, 4));
}

TEST_P(Spmm, MatchesTheFormula) {
  struct Case {
    DType type;
    DType index;
    int features;
    bool weighted;
  };
  using enum DType;
  std::mt19937 random(7);
  constexpr int kSources = 90;
  constexpr int kTargets = 70;
  for (const auto [type, index, features, weighted] :
       {Case{F32, I64, 1, true}, Case{F32, I32, 32, false}, Case{F32, I64, 100, true},
        Case{F32, I64, 1030, false}, Case{F64, I32, 7, true}, Case{F16, I64, 40, true},
        Case{BF16, I32, 33, false}}) {
    for (const bool sorted : {false, true}) {
      const int64_t edges = is_native() ? 9001 : 300;
      std::vector<double> ends = random_integers(random, edges, 0, kSources - 1);
      std::vector<double> targets = random_integers(random, edges, 0, kTargets - 1);
      if (sorted) std::ranges::sort(targets);
      ends.insert(ends.end(), targets.begin(), targets.end());
      const Tensor edge_index = from_doubles(ends, index, {2, edges}, device());
      const Tensor x = from_doubles(random_integers(random, int64_t{kSources} * features, -20, 20), type,
                                    {kSources, features}, device());
      std::optional<Tensor> weights;
      if (weighted) weights = from_doubles(random_integers(random, edges, -3, 3), type, {edges}, device());

      const Tensor out = ops::spmm_atomic(edge_index, x, {.edge_weight = weights, .num_targets = kTargets});
      EXPECT_EQ(out.shape(), Shape(kTargets, features));
      EXPECT_EQ(doubles_of(out), reference(edge_index, x, weights, kTargets))
          << to_string(type) << " x " << features;
    }
  }
}

TEST_P(Spmm, MatchesTheFormulaOnAGraphWithMillionsOfEdges) {
  if (!is_native()) GTEST_SKIP() << "too slow without a compiled back end on real hardware";
  std::mt19937 random(10);
  constexpr int64_t kEdges = 1'200'007;
  auto ends = random_integers<int64_t>(random, 2 * kEdges, 0, 4999);
  std::sort(ends.begin() + kEdges, ends.begin() + kEdges * 3 / 2);
  const Tensor edge_index = tensor(ends, {2, kEdges});
  const Tensor x = tensor(random_integers<float>(random, int64_t{5000} * 32, -20, 20), {5000, 32});
  EXPECT_TRUE(doubles_of(ops::spmm_atomic(edge_index, x)) == reference(edge_index, x, std::nullopt, 5000));
}

TEST_P(Spmm, TakesStridedArgumentsAndOverwritesOut) {
  const Tensor edge_index = tensor<int64_t>({0, 2, 3, 2, 1, 0}, {3, 2}).transpose(0, 1);
  const Tensor x = counting<float>({9, 4}).transpose(0, 1);
  const Tensor weights = counting<float>({6}).slice(0, 1, 6, 2);
  const Tensor wide = filled({3, 18}, -1.0F);
  const Tensor out =
      ops::spmm_atomic(edge_index, x, {.edge_weight = weights, .out = wide.slice(1, 0, 18, 2)});
  EXPECT_EQ(out.data(), wide.data());
  EXPECT_EQ(doubles_of(out), reference(edge_index, x, weights, 3));
  EXPECT_THAT(doubles_of(wide.slice(1, 1, 18, 2)), Each(-1));
}

TEST_P(Spmm, EmptyInputsAreValid) {
  const Tensor none = Tensor::empty<int64_t>({2, 0}, device());
  EXPECT_THAT(doubles_of(ops::spmm_atomic(none, Tensor::empty<float>({0, 2}, device()), {.num_targets = 1})),
              ElementsAre(0, 0));
  EXPECT_EQ(ops::spmm_atomic(filled<int64_t>({2, 3}, 1), Tensor::empty<float>({2, 0}, device())).shape(),
            Shape(2, 0));
}

TEST_P(Spmm, HalvesAreRoundedOnce) {
  EXPECT_THAT(doubles_of(ops::spmm_atomic(filled<int32_t>({2, 600}, 0), filled({1, 33}, bf16(1)))),
              Each(600));
}

TEST_P(Spmm, HandlesMoreThan2To31EdgeValues) {
  if (!is_native()) GTEST_SKIP() << "too slow without a compiled back end on real hardware";
  const auto peak_megabytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
  };
  const int64_t before = peak_megabytes();
  EXPECT_THAT(doubles_of(ops::spmm_atomic(filled<int64_t>({2, 65537}, 0), filled({1, 32768}, 1.0F))),
              Each(65537));
  EXPECT_LT(peak_megabytes() - before, 1024) << "an [edges, features] array would take 8192";
}

TEST_P(Spmm, ABadIndexIsNamedAndNeverFollowed) {
  const Tensor x = filled({3, 5}, 1.0F);
  const Tensor out = filled({2, 5}, 7.0F);
  const auto error = [&](int64_t source, int64_t target, const std::optional<Tensor>& to) {
    return error_of([&] {
      ops::spmm_atomic(tensor<int64_t>({0, source, 0, target}, {2, 2}), x, {.num_targets = 2, .out = to});
    });
  };
  EXPECT_THAT(error(3, 0, out), HasSubstr("spmm_atomic: edge_index[0][1] is 3, but x has 3 rows"));
  EXPECT_THAT(error(0, 2, out), HasSubstr("spmm_atomic: edge_index[1][1] is 2, but there are 2 targets"));
  EXPECT_THAT(error(-1, 0, std::nullopt), HasSubstr("edge_index[0][1] is -1"));
  EXPECT_THAT(error(0, int64_t{1} << 62, std::nullopt), HasSubstr("edge_index[1][1] is 4611686018427387904"));
  if (device().kind() != DeviceKind::Cuda) {
    EXPECT_THAT(doubles_of(out), Each(7));
  }
  EXPECT_EQ(error(2, 1, out), "no error");
  EXPECT_THAT(doubles_of(out), Each(1));
}

TEST(SpmmArguments, MistakesAreNamed) {
  const Tensor edges = Tensor::zeros<int64_t>({2, 3});
  const Tensor x = Tensor::zeros<float>({4, 2});
  const auto error = [](const Tensor& edge_index, const Tensor& features,
                        const ops::SpmmAtomicOptions& options = {}) {
    return message_of([&] { ops::spmm_atomic(edge_index, features, options); });
  };
  EXPECT_EQ(error(edges.transpose(0, 1), x),
            "spmm_atomic: edge_index has shape [3, 2], but must have shape [2, edges]");
  EXPECT_EQ(error(x, x), "spmm_atomic: edge_index holds f32, but must hold i32 or i64");
  EXPECT_EQ(error(edges, edges), "spmm_atomic: x holds i64, but must hold f32, f64, f16 or bf16");
  EXPECT_EQ(error(edges, x.reshape({8})),
            "spmm_atomic: x has shape [8], but must have shape [sources, features]");
  EXPECT_EQ(error(edges.to(Device::interpreter()), x),
            "spmm_atomic: edge_index is on interp, but x is on cpu");
  EXPECT_EQ(error(edges, x, {.edge_weight = Tensor::zeros<float>({2})}),
            "spmm_atomic: edge_weight has shape [2], but must have shape [3]");
  EXPECT_EQ(error(edges, x, {.edge_weight = Tensor::zeros<double>({3})}),
            "spmm_atomic: edge_weight holds f64, but x holds f32");
  EXPECT_EQ(error(edges, x, {.num_targets = -1}), "spmm_atomic: num_targets is -1, but cannot be negative");
  EXPECT_EQ(error(edges, x, {.num_targets = 5, .out = Tensor::zeros<float>({4, 2})}),
            "spmm_atomic: out has shape [4, 2], but must have shape [5, 2]");
  EXPECT_EQ(error(edges, x, {.out = x}), "spmm_atomic: out overlaps x in memory");
  EXPECT_EQ(error(edges, x, {.stream = Device::interpreter()}),
            "spmm_atomic: the stream is on interp, but x is on cpu");
}

}  // namespace
}  // namespace tilewright::testing
