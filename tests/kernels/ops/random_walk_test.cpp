#include <cmath>

#include "tests/support/operators.hpp"

namespace tilewright::testing {
namespace {

using enum DType;

using RandomWalk = OperatorTest;
RUN_OPERATOR_ON_ALL_DEVICES(RandomWalk);

using Lists = std::vector<std::vector<int>>;

// Unsorted, with duplicates, a loop, edges that have no way back, and a dead end.
const Lists kLists{{3, 1, 1, 2}, {4, 0, 2, 0, 5, 3, 3, 1}, {0, 5, 1}, {1, 6, 4}, {2, 3, 5, 3}, {1}, {}};

Tensor walk(Device device, const Lists& lists, const Doubles& seeds, int64_t length,
            const ops::RandomWalkOptions& options) {
  Doubles rowptr{0};
  Doubles col;
  for (const std::vector<int>& list : lists) {
    col.insert(col.end(), list.begin(), list.end());
    rowptr.push_back(static_cast<double>(col.size()));
  }
  const auto vector = [&](const Doubles& values) {
    return from_doubles(values, I64, {values.size()}, device);
  };
  return ops::random_walk(vector(rowptr), vector(col), vector(seeds), length, options);
}

// Of each next node. `previous` is -1 for the first step.
Doubles probabilities(int previous, int node, double p, double q) {
  Doubles weights(kLists.size());
  for (const int next : kLists[node])
    weights[next] += previous < 0                                     ? 1
                     : next == previous                               ? 1 / p
                     : std::ranges::count(kLists[previous], next) > 0 ? 1
                                                                      : 1 / q;
  if (kLists[node].empty()) weights[node] = 1;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

TEST_P(RandomWalk, StepsHaveTheirExactProbabilities) {
  constexpr int kLength = 4;
  const Doubles seeds = nodes(is_native() ? 60'000 : 400, 6);
  for (const auto& [p, q] : {std::pair{1.0, 1.0},
                             {0.25, 4.0},
                             {3.0, 0.5},
                             {1e-12, 2.0},
                             {1e12, 1e12},
                             {2.0, 1e-12},
                             {0.02, 1.5}}) {
    const Doubles walks = doubles_of(walk(device(), kLists, seeds, kLength, {.p = p, .q = q, .rng_seed = 3}));
    std::map<std::pair<int, int>, Doubles> counts;
    for (size_t n = 0; n < walks.size(); ++n) {
      const size_t step = n % (kLength + 1);
      if (step == 0) {
        ASSERT_EQ(walks[n], seeds[n / (kLength + 1)]);
      } else {
        ++counts.try_emplace({step == 1 ? -1 : walks[n - 2], walks[n - 1]}, kLists.size())
              .first->second.at(static_cast<size_t>(walks[n]));
      }
    }
    for (const auto& [state, seen] : counts) {
      const double total = std::accumulate(seen.begin(), seen.end(), 0.0);
      const Doubles expected = probabilities(state.first, state.second, p, q);
      for (size_t next = 0; next < seen.size(); ++next) {
        const double variance = total * expected[next] * (1 - expected[next]);
        EXPECT_NEAR(seen[next], total * expected[next],
                    4.5 * std::sqrt(variance) + (variance > 1e-3 ? 1 : 1e-3))
            << state.first << " " << state.second << " " << next << " with p " << p << " and q " << q;
      }
    }
  }
}

TEST_P(RandomWalk, OneSeedGivesTheSameWalksOnEveryDevice) {
  const Doubles seeds = nodes(70, 7);
  Lists sorted = kLists;
  for (std::vector<int>& list : sorted) std::ranges::sort(list);
  for (const ops::RandomWalkOptions& options : {ops::RandomWalkOptions{.rng_seed = 1},
                                                {.p = 0.001, .q = 3, .rng_seed = 1},
                                                {.p = 0.3, .q = 0.7, .rng_seed = 1, .col_is_sorted = true}}) {
    const Lists& lists = options.col_is_sorted ? sorted : kLists;
    EXPECT_EQ(doubles_of(walk(device(), lists, seeds, 6, options)),
              doubles_of(walk(Device::interpreter(), lists, seeds, 6, options)));
  }
  EXPECT_NE(doubles_of(walk(device(), kLists, seeds, 6, {})),
            doubles_of(walk(device(), kLists, seeds, 6, {})));
}

TEST_P(RandomWalk, ANodeWithoutEdgesRepeats) {
  for (const double p : {1.0, 2.0}) {
    const Tensor walks = ops::random_walk(indices({0, 0, 1, 2, 2}, I32), indices({2, 1}, I32),
                                          indices({0, 1, 3}, I32), 3, {.p = p});
    EXPECT_THAT(walks.to_vector<int32_t>(), ElementsAre(0, 0, 0, 0, 1, 2, 1, 2, 3, 3, 3, 3));
  }
  EXPECT_THAT(doubles_of(walk(device(), kLists, {4, 2}, 0, {})), ElementsAre(4, 2));
  EXPECT_EQ(walk(device(), {}, {}, 3, {.p = 2}).shape(), Shape(0, 4));
  EXPECT_THAT(doubles_of(walk(device(), {{}}, {0}, 2, {.p = 2})), ElementsAre(0, 0, 0));
}

// A step that looked at all of the hub's edges would make this take hours.
TEST_P(RandomWalk, ExtremeBiasesDoNotStallAtAHub) {
  if (!is_native()) GTEST_SKIP() << "too slow without a compiled back end on real hardware";
  constexpr int kLeaves = 1'000'000;
  Lists star(kLeaves + 1, {0});
  star[0].resize(kLeaves);
  std::iota(star[0].rbegin(), star[0].rend(), 1);
  const Doubles seeds = random_integers(random_, 20'000, 1, kLeaves);
  for (const auto& [p, q] : {std::pair{1e-300, 1.0}, {1.0, kInf}})
    EXPECT_EQ(doubles_of(walk(device(), star, seeds, 20, {.p = p, .q = q}).select(1, 20)), seeds);
}

TEST_P(RandomWalk, BadInputIsNamedAndNeverFollowed) {
  const auto error = [&](const Doubles& rowptr, const Doubles& col, const Doubles& seeds,
                         const ops::RandomWalkOptions& options = {.q = 1e-9}) {
    return error_of([&] { ops::random_walk(indices(rowptr), indices(col), indices(seeds), 4, options); });
  };
  EXPECT_THAT(error({0, 2, 9}, {1, 0, 0}, {0, 1}),
              HasSubstr("random_walk: rowptr[2] is 9, but col has 3 entries"));
  EXPECT_THAT(error({0, 3, 1}, {1, 0, 0}, {0, 1}),
              HasSubstr("random_walk: rowptr[2] is 1, but must not fall from 3"));
  EXPECT_THAT(error({0, 2, 3}, {1, 2, 0}, {0, 0, 0, 1}),
              HasSubstr("random_walk: col[1] is 2, but rowptr has 2 nodes"));
  EXPECT_THAT(error({0, 2, 3}, {1, 0, 0}, {0, -1}), HasSubstr("random_walk: seed[1] is -1"));
  EXPECT_THAT(error({0, 2, 3}, {1, 0, 0}, {0, 1}, {.q = 1e-9, .col_is_sorted = true}),
              HasSubstr("col falls within a row 1 times"));
  EXPECT_EQ(error({1, 3, 3, 4}, {2, 1, 2, 0, 0}, {0}, {.q = 2, .col_is_sorted = true}), "no error");
  EXPECT_EQ(error({0, 1}, {0}, {0}, {.p = 0}), "random_walk: p is 0, but must be positive");
  EXPECT_THAT(error({0, 1}, {0}, {0}, {.q = kNan}), HasSubstr("q is nan"));
}

}  // namespace
}  // namespace tilewright::testing
