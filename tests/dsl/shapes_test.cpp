// Rearranging tiles, against plain loops.
#include "tests/support/tiles.hpp"

namespace tilewright::testing {
namespace {

using Shapes = DeviceTest;
RUN_ON_ALL_DEVICES(Shapes);

TEST_P(Shapes, ReshapePermuteAndFlip) {
  const Array x = random_array({3, 10, 7}, -99, 99);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    auto tile = t.get<float, 3>(0);
    t.put(tl::reshape(tile, {-1}));
    t.put(tl::reshape(tl::reshape(tl::reshape(tile + 0, 210), tile.shape()), 14, 15));
    t.put(tl::permute(tile, 2, 0, 1));
    t.put(tl::trans(tile));
    t.put(tl::flip(tile, 1));
    t.put(tl::trans(tl::sum(tile, 0)));
  });
  EXPECT_THAT(results,
              ElementsAre(Array{{210}, x.values}, Array{{14, 15}, x.values},
                          tabulate({7, 3, 10},
                                   [&](Shape p) {
                                     return x.at({p[1], p[2], p[0]});
                                   }),
                          tabulate({3, 7, 10},
                                   [&](Shape p) {
                                     return x.at({p[0], p[2], p[1]});
                                   }),
                          tabulate({3, 10, 7},
                                   [&](Shape p) {
                                     return x.at({p[0], 9 - p[1], p[2]});
                                   }),
                          tabulate({7, 10}, [&](Shape p) {
                            return x.at({0, p[1], p[0]}) + x.at({1, p[1], p[0]}) + x.at({2, p[1], p[0]});
                          })));
}

TEST_P(Shapes, SlicesAndSelections) {
  const Array x = random_array({5, 37}, -99, 99);
  const auto results = run_on_tiles(device(), {x, Array{{}, {3}}}, [](Tiles& t) {
    auto tile = t.get<int32_t, 2>(0);
    auto three = t.get<int32_t, 0>(1);
    t.put(tl::slice(tile, 1, 2, 36, 3));
    t.put(tl::slice(tile, 0, 4, 5));
    t.put(tl::select(tile, 0, three));
    t.put(tl::select(tile, 1, three - 4));
    // One element of a stored tile can steer the whole program.
    auto largest = tl::select(tl::max(tile, 1), 0, 2);
    tl::if_(largest > 0, [&] { t.put(largest); });
  });
  EXPECT_THAT(results, ElementsAre(tabulate({5, 12},
                                            [&](Shape p) {
                                              return x.at({p[0], 2 + 3 * p[1]});
                                            }),
                                   tabulate({1, 37},
                                            [&](Shape p) {
                                              return x.at({4, p[1]});
                                            }),
                                   tabulate({37},
                                            [&](Shape p) {
                                              return x.at({3, p[0]});
                                            }),
                                   Array{{5}, {0, 0, 0, 0, 0}},
                                   Array{{}, {*std::max_element(&x.values[74], &x.values[111])}}));
}

TEST_P(Shapes, CatJoinAndSplit) {
  const Array a = random_array({3, 13}, -99, 99);
  const Array b = random_array({3, 6}, -99, 99, 2);
  const auto results = run_on_tiles(device(), {a, b}, [](Tiles& t) {
    auto left = t.get<float, 2>(0);
    t.put(tl::cat(left, t.get<int8_t, 2>(1), 1));
    t.put(tl::cat(left, -left));
    auto pairs = tl::join(left, 7);
    t.put(pairs);
    auto [first, second] = tl::split(pairs);
    t.put(first - second);
  });
  EXPECT_THAT(results, ElementsAre(tabulate({3, 19},
                                            [&](Shape p) {
                                              return p[1] < 13 ? a.at(p) : b.at({p[0], p[1] - 13});
                                            }),
                                   tabulate({6, 13},
                                            [&](Shape p) {
                                              return p[0] < 3 ? a.at(p) : -a.at({p[0] - 3, p[1]});
                                            }),
                                   tabulate({3, 13, 2},
                                            [&](Shape p) {
                                              return p[2] == 0 ? a.at({p[0], p[1]}) : 7;
                                            }),
                                   tabulate({3, 13}, [&](Shape p) { return a.at(p) - 7; })));
}

TEST_P(Shapes, AStoredTileIsPaddedWithZeros) {
  const Array x = random_array({4, 32}, 1, 9);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    auto tile = t.get<float, 2>(0);
    t.put(tl::cat(tl::max(tile, 1, tl::keep_dims), tl::zeros<float>(tl::slice(tile, 1, 1, 32).shape()), 1));
  });
  EXPECT_THAT(results, ElementsAre(along(1, x, [](const std::vector<double>& row) {
                std::vector<double> padded(32);
                padded[0] = std::ranges::max(row);
                return padded;
              })));
}

TEST_P(Shapes, GatherGivesZeroOutOfRange) {
  const Array x = random_array({6, 21}, 1, 99);
  const Array rows = random_array({9, 21}, -2, 7, 2);
  const Array columns = random_array({1, 40}, -2, 22, 3);
  const auto results = run_on_tiles(device(), {x, rows, columns}, [](Tiles& t) {
    t.put(tl::gather(t.get<float, 2>(0) + 1, t.get<int64_t, 2>(1) * 1, 0));
    t.put(tl::gather(tl::cumsum(t.get<float, 2>(0), 0), t.get<int32_t, 2>(2), 1));
    t.put(tl::gather(t.get<float, 2>(0), t.get<int64_t, 2>(1) << 40, 0));
  });
  const Array sums = along(0, x, [](std::vector<double> line) {
    std::partial_sum(line.begin(), line.end(), line.begin());
    return line;
  });
  const auto index = [](const Array& array, const Shape& p) { return static_cast<int>(array.at(p)); };
  EXPECT_THAT(
      results,
      ElementsAre(
          tabulate({9, 21},
                   [&](Shape p) {
                     return index(rows, p) >= 0 && index(rows, p) < 6 ? x.at({index(rows, p), p[1]}) + 1 : 0;
                   }),
          tabulate({6, 40},
                   [&](Shape p) {
                     const int column = index(columns, {0, p[1]});
                     return column >= 0 && column < 21 ? sums.at({p[0], column}) : 0;
                   }),
          tabulate({9, 21}, [&](Shape p) {
            return index(rows, p) == 0 ? x.at({0, p[1]}) : 0;
          })));
}

TEST_P(Shapes, AVariableCanBeAssignedItsOwnRearrangement) {
  const Array x = random_array({19, 19}, -99, 99);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    tl::Var tile = t.get<float, 2>(0);
    for ([[maybe_unused]] auto iteration : tl::range(3)) tile = tl::flip(tl::trans(tile), 0);
    t.put(tile);
  });
  EXPECT_THAT(results, ElementsAre(tabulate(x.shape, [&](Shape p) { return x.at({18 - p[1], p[0]}); })));
}

TEST_P(Shapes, AChainOfShiftsStaysSmall) {
  Array x = random_array({50}, 0, 1);
  const auto results = run_on_tiles(device(), {x}, [](Tiles& t) {
    tl::Var tile = t.get<int64_t, 1>(0);
    for (int step = 0; step < 30; ++step) tile += tl::gather(tile, (tl::arange(0, 50) * 7 + step) % 50, 0);
    t.put(tile);
  });
  for (int step = 0; step < 30; ++step)
    x = tabulate({50}, [&](Shape p) { return x.at(p) + x.at({(p[0] * 7 + step) % 50}); });
  EXPECT_THAT(results, ElementsAre(x));
}

TEST_P(Shapes, InterleaveAlternatesAlongTheLastOfFourAxes) {
  const Kernel kernel{"mix", [](tl::View<const int32_t> in, tl::View<int32_t> out) {
                        auto x = tl::load(in.tile({0, 0, 0, 0}, {2, 3, 2, 2}));
                        tl::store(out.tile({0, 0, 0}, {2, 2, 4}), tl::sum(tl::interleave(x, -x), 1));
                      }};
  const Tensor out = filled({2, 2, 4}, 0);
  kernel.launch(device(), 1, counting<int32_t>({2, 3, 2, 2}), out);
  EXPECT_THAT(out.to_vector<int32_t>(),
              ElementsAre(12, -12, 15, -15, 18, -18, 21, -21, 48, -48, 51, -51, 54, -54, 57, -57));
}

// Together they would exceed the stack of a CPU and the shared memory of any GPU.
TEST_P(Shapes, TilesThatAreNeverLiveTogetherShareTheirMemory) {
  static constexpr int kSize = 20'000;
  const Kernel kernel{"flips", [](tl::Ptr<int32_t> cells) {
                        auto i = tl::arange(0, kSize);
                        for (int n = 0; n < 15; ++n) tl::store(cells + i, tl::flip(tl::load(cells + i)) + 1);
                      }};
  const Tensor cells = counting<int32_t>({kSize});
  kernel.launch(device(), 1, cells);
  const std::vector<int32_t> results = cells.to_vector<int32_t>();
  for (int n = 0; n < kSize; ++n) ASSERT_EQ(results[n], kSize - 1 - n + 15);
}

}  // namespace
}  // namespace tilewright::testing
