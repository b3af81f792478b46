// Searches, scans, sorting, histograms and users' reductions, against plain loops.
#include <cmath>

#include "tests/support/tiles.hpp"

namespace tilewright::testing {
namespace {

using Line = std::vector<double>;
using Collectives = DeviceTest;
RUN_ON_ALL_DEVICES(Collectives);

auto running(const std::function<double(double, double)>& combine, bool reverse = false) {
  return [=](Line line) {
    if (reverse) {
      std::partial_sum(line.rbegin(), line.rend(), line.rbegin(), combine);
    } else {
      std::partial_sum(line.begin(), line.end(), line.begin(), combine);
    }
    return line;
  };
}

Line first_largest(const Line& line) {
  return {static_cast<double>(std::ranges::max_element(line) - line.begin())};
}
Line first_smallest(const Line& line) {
  return {static_cast<double>(std::ranges::min_element(line) - line.begin())};
}

TEST_P(Collectives, ArgmaxAndArgminFindTheFirst) {
  const Array x = random_array({5, 3, 43}, -9, -2);
  const auto results = run_on_tiles(device(), {x, Array{{5}, {1, NAN, 9, NAN, -9}}}, [](Tiles& t) {
    t.put(tl::argmax(t.get<float, 3>(0), 2, tl::keep_dims));
    t.put(tl::argmin(t.get<int8_t, 3>(0), 0, tl::keep_dims));
    t.put(tl::argmax(t.get<f16, 3>(0), -2, tl::keep_dims));
    t.put(tl::join(tl::argmax(t.get<float, 1>(1), 0), tl::argmin(t.get<float, 1>(1))));
  });
  EXPECT_THAT(results, ElementsAre(along(2, x, first_largest), along(0, x, first_smallest),
                                   along(1, x, first_largest), Array{{2}, {1, 1}}));
}

TEST_P(Collectives, CumsumAndCumprodAlongEachAxis) {
  for (const auto& [shape, warps] : {std::pair(Shape{3, 11, 13}, 1), {{2, 1, 777}, 8}}) {
    const Array x = random_array(shape, -3, 3);
    const Array signs = random_array(shape, 0, 1);
    const auto results = run_on_tiles(
        device(), {x, signs},
        [](Tiles& t) {
          for (int axis = 0; axis < 3; ++axis) t.put(tl::cumsum(t.get<int8_t, 3>(0), axis));
          t.put(tl::cumsum(t.get<f16, 3>(0), 2, true));
          t.put(tl::cumsum(t.get<bool, 3>(1), 2));
          t.put(tl::cumprod(t.get<float, 3>(0), 0));
        },
        warps);
    const auto sums = running(std::plus{});
    EXPECT_THAT(results, ElementsAre(along(0, x, sums), along(1, x, sums), along(2, x, sums),
                                     along(2, x, running(std::plus{}, true)), along(2, signs, sums),
                                     along(0, x, running(std::multiplies{}))));
  }
}

TEST_P(Collectives, AScanKeepsTheOrderOfItsOperands) {
  // y[n] = a[n] * y[n - 1] + b[n]
  const auto compose = [](auto a1, auto b1, auto a2, auto b2) { return std::tuple(a1 * a2, b1 * a2 + b2); };
  const auto last_set = [](tl::Scalar<int32_t> earlier, tl::Scalar<int32_t> later) {
    return tl::where(later != 0, later, earlier);
  };
  const Array a = random_array({3, 70}, -1, 1);
  const Array b = random_array({3, 70}, -9, 9, 2);
  const auto results = run_on_tiles(device(), {a, b}, [&](Tiles& t) {
    t.put(std::get<1>(tl::associative_scan(std::tuple(t.get<float, 2>(0), t.get<float, 2>(1)), 1, compose)));
    t.put(tl::associative_scan(t.get<int32_t, 2>(0), 0, last_set));
    t.put(tl::associative_scan(t.get<int32_t, 2>(0), 1, last_set, true));
  });
  Array recurrence = b;
  for (size_t n = 0; n < b.values.size(); ++n)
    recurrence.values[n] += n % 70 == 0 ? 0 : a.values[n] * recurrence.values[n - 1];
  const auto fill = [](double earlier, double later) { return later != 0 ? later : earlier; };
  EXPECT_THAT(results, ElementsAre(recurrence, along(0, a, running(fill)), along(1, a, running(fill, true))));
}

TEST_P(Collectives, ASegmentedScanMixesTypesAndCapturesAScalar) {
  const Array starts = random_array({2, 700}, 0, 40);
  const Array x = random_array({2, 700}, 0, 3, 2);
  const auto results = run_on_tiles(
      device(), {starts, x, Array{{}, {25}}},
      [](Tiles& t) {
        auto cap = t.get<f16, 0>(2);
        const auto add = [&](auto a, auto b) {
          return std::pair(a.first || b.first,
                           tl::where(b.first, b.second, tl::minimum(a.second + b.second, cap)));
        };
        t.put(tl::associative_scan(std::pair(t.get<int8_t, 2>(0) == 0, t.get<f16, 2>(1)), 1, add).second);
      },
      8);
  Array sums = x;
  for (size_t n = 0; n < x.values.size(); ++n) {
    if (n % 700 != 0 && starts.values[n] != 0)
      sums.values[n] = std::min(25.0, sums.values[n - 1] + x.values[n]);
  }
  EXPECT_THAT(results, ElementsAre(sums));
}

TEST_P(Collectives, APackedKeySortsAsUnsigned) {
  const Array x = random_array({3, 2048}, 0, 255);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    t.put(tl::sort(t.get<uint64_t, 2>(0) << 56 | tl::arange(0, 2048), 1, true) & 2047);
  });
  EXPECT_THAT(results, ElementsAre(along(1, x, [](const Line& line) {
                Line order(line.size());
                std::iota(order.rbegin(), order.rend(), 0);
                std::ranges::stable_sort(order, std::greater{},
                                         [&](double n) { return line[static_cast<size_t>(n)]; });
                return order;
              })));
}

TEST_P(Collectives, AUsersReductionSeesNoPadding) {
  const Array x = random_array({3, 9, 67}, 1, 63);
  const auto exclusive_or = [](auto a, auto b) {
    return tl::where(a == 0 || b == 0, 0, (a ^ b) | 64);  // a 0 of padding would spread
  };
  const auto results = run_on_tiles(device(), {x}, [&](Tiles& t) {
    auto tile = t.get<uint8_t, 3>(0);
    for (int axis = 0; axis < 3; ++axis) t.put(tl::reduce(tile, axis, exclusive_or, tl::keep_dims));
    t.put(tl::reduce(tile, exclusive_or));
  });
  const auto fold = [](const Line& line) {
    int total = 0;
    for (const double value : line) total ^= static_cast<int>(value);
    return Line{static_cast<double>(total | 64)};
  };
  EXPECT_THAT(results, ElementsAre(along(0, x, fold), along(1, x, fold), along(2, x, fold),
                                   Array{{}, fold(x.values)}));
}

template <int Rank>
struct Welford {
  tl::Tile<float, Rank> count, mean, squares;
};

Welford<0> merge(const Welford<0>& a, const Welford<0>& b) {
  auto count = a.count + b.count;
  auto gap = b.mean - a.mean;
  return {count, a.mean + gap * b.count / count,
          a.squares + b.squares + gap * gap * a.count * b.count / count};
}

TEST_P(Collectives, WelfordKeepsTheVarianceAtALargeMean) {
  const Array x = random_array({4, 30}, -10009, -10000);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    auto zero = tl::zeros<float>(4, 30);
    const Welford<1> total = tl::reduce(Welford<2>{zero + 1, t.get<float, 2>(0), zero}, 1, merge);
    t.put(total.mean);
    t.put(total.squares / total.count);
  });
  for (int row = 0; row < 4; ++row) {
    double mean = 0;
    double variance = 0;
    for (int n = 0; n < 30; ++n) mean += x.at({row, n}) / 30;
    for (int n = 0; n < 30; ++n) variance += std::pow(x.at({row, n}) - mean, 2) / 30;
    EXPECT_NEAR(results[0].values[row], mean, 5e-3);
    EXPECT_NEAR(results[1].values[row], variance, 5e-3);
  }
}

TEST_P(Collectives, SortAlongEachAxis) {
  const Array x = random_array({3, 5, 33}, -20, 20);
  const Array line = random_array({1000}, -500, 500);
  const auto results =
      run_on_tiles(device(), {x, line, Array{{5}, {2, -NAN, -HUGE_VAL, HUGE_VAL, 1}}}, [](Tiles& t) {
        t.put(tl::sort(t.get<int8_t, 3>(0), 0));
        t.put(tl::sort(t.get<bf16, 3>(0), 1, true));
        t.put(tl::sort(t.get<int64_t, 3>(0)));
        t.put(tl::sort(t.get<float, 1>(1)));
        t.put(tl::cat(tl::sort(t.get<float, 1>(2)), tl::sort(t.get<float, 1>(2), 0, true)));
        t.put(tl::sort(tl::arange(4, 5)));
      });
  const auto sorted = [](auto order) {
    return [=](Line values) {
      std::ranges::sort(values, order);
      return values;
    };
  };
  EXPECT_THAT(results,
              ElementsAre(along(0, x, sorted(std::less{})), along(1, x, sorted(std::greater{})),
                          along(2, x, sorted(std::less{})), along(0, line, sorted(std::less{})),
                          Array{{10}, {-HUGE_VAL, 1, 2, HUGE_VAL, NAN, NAN, HUGE_VAL, 2, 1, -HUGE_VAL}},
                          Array{{1}, {4}}));
}

TEST_P(Collectives, HistogramsLeaveOutOtherValues) {
  const Array x = random_array({7, 90}, -3, 14);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    auto tile = t.get<int16_t, 2>(0);
    t.put(tl::histogram(tile, 11));
    t.put(tl::histogram(tile, 11, tile != 4));
    t.put(tl::histogram_along(tile, 11, 0));
    t.put(tl::histogram_along(tile, 11, -1));
  });
  const auto count = [](const Line& line) {
    return tabulate({11}, [&](Shape bin) { return std::ranges::count(line, bin[0]); }).values;
  };
  Line without_fours = count(x.values);
  without_fours[4] = 0;
  EXPECT_THAT(results, ElementsAre(Array{{11}, count(x.values)}, Array{{11}, without_fours},
                                   along(0, x, count), along(1, x, count)));
}

}  // namespace
}  // namespace tilewright::testing
