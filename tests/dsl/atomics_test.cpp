// tl::atomic_add, merged and not.
#include <cmath>
#include <thread>

#include "tests/support/guarded_memory.hpp"
#include "tests/support/sample_kernels.hpp"

namespace tilewright::testing {
namespace {

class Atomics : public DeviceTest {
 protected:
  // More threads than cores, so that they interrupt each other.
  Atomics() { set_num_threads(4); }
  ~Atomics() override { set_num_threads(0); }
};

RUN_ON_ALL_DEVICES(Atomics);

// Rows of `WIDTH` ones, at any element of `out`.
const Kernel add_ones{"add_ones", [](tl::Ptr<const int32_t> starts, tl::Ptr<float> out, tl::Scalar<int> count,
                                     tl::Scalar<int> width, tl::Constexpr<int> WIDTH) {
                        auto n = tl::expand_dims(tl::program_id(0) * 128 + tl::arange(0, 128), 1);
                        auto f = tl::arange(0, WIDTH);
                        auto mask = n < count && f < width;
                        tl::atomic_add(out + tl::load(starts + n, mask) + f, 1, mask, tl::relaxed);
                      }};

TEST_P(Atomics, TheFlatKernelServesAnyWidthAndBlock) {
  std::mt19937 random(3);
  constexpr int kNodes = 300;
  const int64_t edges = is_native() ? 20011 : 503;
  for (const auto& [features, block] : {std::pair(1, 256), std::pair(7, 1024), std::pair(32, 4096),
                                        std::pair(100, 1024), std::pair(130, 64)}) {
    for (const bool sorted : {false, true}) {
      auto ends = random_integers<int64_t>(random, 2 * edges, 0, kNodes - 1);
      if (sorted) std::sort(ends.begin() + edges, ends.end());
      const auto x = random_integers<float>(random, int64_t{kNodes} * features, -9, 9);
      std::vector<float> expected(x.size());
      for (int64_t n = 0; n < edges * features; ++n) {
        expected[ends[edges + n / features] * features + n % features] +=
            x[ends[n / features] * features + n % features];
      }
      const Tensor out = guarded(std::vector<float>(x.size()), Guard::After, device());
      spmm_atomic.launch(device(), cdiv(edges * features, block), guarded(ends, Guard::After, device()),
                         guarded(x, Guard::After, device()), out, edges, features, block);
      EXPECT_EQ(out.to_vector<float>(), expected) << features << " features, sorted " << sorted;
    }
  }
}

TEST_P(Atomics, RowsMayOverlapWithoutSharingAStart) {
  std::mt19937 random(4);
  const int count = is_native() ? 200000 : 700;
  for (const int width : {40, 64}) {
    for (const int run : {1, 3, 50}) {
      auto starts = random_integers<int32_t>(random, count, 0, 3000);
      std::vector<float> expected(3000 + width);
      for (int n = 0; n < count; ++n) {
        starts[n] = starts[n - n % run];
        for (int f = 0; f < width; ++f) ++expected[starts[n] + f];
      }
      const Tensor out = Tensor::zeros<float>({expected.size()}, device());
      add_ones.launch(device(), cdiv(count, 128), tensor(starts), out, count, width, 64);
      EXPECT_EQ(out.to_vector<float>(), expected) << width << " wide, runs of " << run;
    }
  }
}

using ScatteredUpdates = Atomics;
RUN_ON(ScatteredUpdates, "cpu", "cpu_narrow");

// A small buffer gets a copy for each thread, and a large one has its updates sorted into bins.
TEST_P(ScatteredUpdates, ReachSmallAndLargeBuffers) {
  std::mt19937 random(5);
  constexpr int kCount = 300'000;
  for (const int size : {9001, 5'000'000}) {
    const auto starts = random_integers<int32_t>(random, kCount, 0, size - 40);
    std::vector<float> expected(size);
    for (const int32_t start : starts) std::for_each_n(&expected[start], 40, [](float& cell) { ++cell; });
    const Tensor out = guarded(std::vector<float>(size), Guard::After, device());
    add_ones.launch(device(), cdiv(kCount, 128), tensor(starts), out, kCount, 40, 40);
    EXPECT_TRUE(out.to_vector<float>() == expected) << size;
  }
}

// Far more updates than the bins have room for. Where they crowd into one end of the buffer, some thread has
// no bin of its own to take boxes from.
TEST_P(ScatteredUpdates, LoseNothingWhenTheBinsAreFull) {
  std::mt19937 random(7);
  constexpr int kCount = 2'000'000;
  constexpr int kSize = 2'200'000;
  for (const auto& [low, high] : {std::pair{0, kSize - 40}, {0, kSize / 3}, {2 * kSize / 3, kSize - 40}}) {
    const auto starts = random_integers<int32_t>(random, kCount, low, high);
    std::vector<float> expected(kSize);
    for (const int32_t start : starts) std::for_each_n(&expected[start], 40, [](float& cell) { ++cell; });
    const Tensor out = guarded(std::vector<float>(kSize), Guard::After, device());
    add_ones.launch(device(), cdiv(kCount, 128), tensor(starts), out, kCount, 40, 40);
    EXPECT_TRUE(out.to_vector<float>() == expected) << low << " to " << high;
  }
}

// Wide rows are put in order within their bins. Few updates leave them as they came, many fill the bins, and
// those of a crowded bin are too many to order at once.
TEST_P(ScatteredUpdates, WideRowsKeepTheirOwnValues) {
  const Kernel kernel{"add_rows", [](tl::Ptr<const int32_t> rows, tl::Ptr<const float> table,
                                     tl::Ptr<float> out, tl::Constexpr<int> WIDTH, tl::Constexpr<int> TERMS) {
                        auto n = tl::expand_dims(tl::program_id(0) * 100 + tl::arange(0, 100), 1);
                        auto f = tl::arange(0, WIDTH);
                        tl::Var value = tl::load(table + n % 7 + f);
                        for (int term = 1; term < TERMS; ++term)
                          value += tl::load(table + n % (7 + term) + f);
                        tl::atomic_add(out + tl::load(rows + n) * WIDTH + f, value, true, tl::relaxed);
                      }};
  std::mt19937 random(8);
  constexpr int kRows = 20'000;
  const auto table = random_integers<float>(random, 120, -9, 9);
  for (const auto& [width, terms] : {std::pair{64, 1}, {100, 4}}) {
    for (const auto& [count, last] : {std::pair{3000, kRows - 1}, {400'000, kRows - 1}, {150'000, 1500}}) {
      const auto rows = random_integers<int32_t>(random, count, 0, last);
      std::vector<float> expected(int64_t{kRows} * width);
      const Tensor out = guarded(expected, Guard::After, device());
      for (int n = 0; n < count; ++n) {
        float* const row = &expected[int64_t{rows[n]} * width];
        for (int term = 0; term < terms; ++term) {
          const float* const values = &table[n % (7 + term)];
          for (int f = 0; f < width; ++f) row[f] += values[f];
        }
      }
      kernel.launch(device(), count / 100, tensor(rows), tensor(table), out, width, terms);
      EXPECT_TRUE(out.to_vector<float>() == expected) << count << " rows of " << width;
    }
  }
}

// Such a record fits no copy, and belongs to the first bin or the last.
TEST_P(ScatteredUpdates, RowsMayOverhangEitherEndOfTheBuffer) {
  const Kernel kernel{"add_clipped",
                      [](tl::Ptr<const int32_t> starts, tl::Ptr<float> out, tl::Scalar<int64_t> size) {
                        auto n = tl::expand_dims(tl::program_id(0) * 100 + tl::arange(0, 100), 1);
                        auto cell = tl::cast<int64_t>(tl::load(starts + n)) + tl::arange(0, 64);
                        tl::atomic_add(out + cell, 1, cell >= 0 && cell < size, tl::relaxed);
                      }};
  std::mt19937 random(9);
  constexpr int kCount = 200'000;
  for (const int size : {50'000, 1'500'000}) {
    auto starts = random_integers<int32_t>(random, kCount, 0, size - 64);
    for (int n = 0; n < kCount; n += 701) starts[n] = (n % 2 == 0 ? 0 : size) - 1 - n % 63;
    std::vector<float> expected(size);
    const Tensor out = guarded(expected, Guard::After, device());
    for (const int32_t start : starts) {
      for (int cell = std::max(start, 0); cell < std::min(start + 64, size); ++cell) ++expected[cell];
    }
    kernel.launch(device(), kCount / 100, tensor(starts), out, size);
    EXPECT_TRUE(out.to_vector<float>() == expected) << size;
  }
}

TEST_P(ScatteredUpdates, LeaveOtherCellsAloneForEachOperationAndWidth) {
  const Kernel kernel{"scatter", [](tl::Ptr<const int32_t> places, tl::Ptr<f16> sums, tl::Ptr<double> lows,
                                    tl::Ptr<int8_t> highs, tl::Ptr<uint32_t> bits) {
                        auto n = tl::program_id(0) * 1024 + tl::arange(0, 1024);
                        auto place = tl::load(places + n);
                        tl::atomic_add(sums + place, 1, true, tl::relaxed);
                        tl::atomic_min(lows + place, n, true, tl::relaxed);
                        tl::atomic_max(highs + place, n % 200 - 100, true, tl::relaxed);
                        tl::atomic_and(bits + place, ~(1 << n % 32), true, tl::relaxed);
                      }};
  constexpr int kSize = 30'011;
  std::mt19937 random(6);
  auto places = random_integers<int32_t>(random, 1 << 17, 0, kSize / 3);
  std::vector<double> sums(kSize, -0.0);
  std::vector<double> lows(kSize, 1e9);
  std::vector<int8_t> highs(kSize, -120);
  std::vector<uint32_t> bits(kSize, ~1U);
  const std::array found{filled({kSize}, f16(-0.0F)), tensor(lows), tensor(highs), tensor(bits)};
  for (int n = 0; n < std::ssize(places); ++n) {
    const int place = places[n] *= 3;
    ++sums[place];
    lows[place] = std::min<double>(lows[place], n);
    highs[place] = std::max(highs[place], static_cast<int8_t>(n % 200 - 100));
    bits[place] &= ~(1U << n % 32);
  }
  kernel.launch(device(), 128, tensor(places), found[0], found[1], found[2], found[3]);
  EXPECT_TRUE(std::ranges::equal(doubles_of(found[0]), sums, [](double a, double b) {
    return a == b && std::signbit(a) == std::signbit(b);
  }));
  EXPECT_TRUE(found[1].to_vector<double>() == lows);
  EXPECT_TRUE(found[2].to_vector<int8_t>() == highs);
  EXPECT_TRUE(found[3].to_vector<uint32_t>() == bits);
}

TEST_P(Atomics, LaunchesFromSeveralThreadsLoseNothing) {
  const int count = is_native() ? 50000 : 300;
  const Tensor starts = Tensor::zeros<int32_t>({count}, device());
  const Tensor out = Tensor::zeros<float>({8}, device());
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int n = 0; n < 10; ++n) add_ones.launch(device(), cdiv(count, 128), starts, out, count, 8, 8);
    });
  }
  threads.clear();
  EXPECT_THAT(out.to_vector<float>(), Each(30 * count));
}

TEST_P(Atomics, MergingKeepsNegativeZeroAndSkipsMaskedLanes) {
  const Kernel kernel{"zeros", [](tl::Ptr<float> out) {
                        auto f = tl::arange(0, 8);
                        auto row = tl::expand_dims(tl::arange(0, 64), 1);
                        tl::atomic_add(out + f, tl::where(f < 4, -0.0F, 0.0F), row < 50 && f < 4,
                                       tl::relaxed);
                      }};
  const Tensor out = filled({8}, -0.0F);
  kernel.launch(device(), 1, out);
  for (const float value : out.to_vector<float>()) EXPECT_TRUE(value == 0 && std::signbit(value));
}

TEST_P(Atomics, NeighbouringHalvesKeepTheirBits) {
  const Kernel kernel{"middle", [](tl::Ptr<f16> halves, tl::Ptr<bf16> brains, tl::Ptr<int8_t> bytes) {
                        auto i = tl::arange(0, 1024);
                        tl::atomic_add(halves + i, 1, i >= 1 && i <= 3, tl::relaxed);
                        tl::atomic_add(brains + i, 1, i >= 1 && i <= 3, tl::relaxed);
                        tl::atomic_add(bytes + i, 1, i >= 1 && i <= 3, tl::relaxed);
                      }};
  const Tensor halves = filled({5}, f16(-0.0F));
  const Tensor brains = filled({5}, bf16(-0.0F));
  const Tensor bytes = filled<int8_t>({5}, -1);
  kernel.launch(device(), 1, halves, brains, bytes);
  const auto bits = [](const Tensor& t) {
    return Tensor::wrap(t.data(), DType::U16, {5}, {1}, t.device()).to_vector<uint16_t>();
  };
  EXPECT_THAT(bits(halves), ElementsAre(0x8000, 0x3c00, 0x3c00, 0x3c00, 0x8000));
  EXPECT_THAT(bits(brains), ElementsAre(0x8000, 0x3f80, 0x3f80, 0x3f80, 0x8000));
  EXPECT_THAT(bytes.to_vector<int8_t>(), ElementsAre(-1, 0, 0, 0, -1));
}

template <class T>
const Kernel add_rows{"add_rows", [](tl::Ptr<T> out, tl::Constexpr<int> WIDTH) {
                        tl::atomic_add(
                            out + tl::expand_dims(tl::arange(0, 512) % 16, 1) * WIDTH + tl::arange(0, WIDTH),
                            tl::arange(0, WIDTH) % 3, tl::relaxed);
                      }};

TEST_P(Atomics, HalvesAddInVectorsOfEachWidth) {
  for (const int width : {2, 4, 8}) {
    for (const DType type : {DType::F16, DType::BF16}) {
      const Tensor out = Tensor::zeros(type, {16, width}, device());
      (type == DType::F16 ? add_rows<f16> : add_rows<bf16>).launch(device(), 2, out, width);
      const std::vector<double> sums = doubles_of(out);
      for (size_t n = 0; n < sums.size(); ++n) ASSERT_EQ(sums[n], n % width % 3 * 64) << width;
    }
  }
}

TEST_P(Atomics, AScalarAtomicHappensOnce) {
  const Kernel kernel{"ticket", [](tl::Ptr<int32_t> counter, tl::Ptr<int32_t> out) {
                        tl::store(out + tl::arange(0, 64), tl::atomic_add(counter, 1));
                      }};
  const Tensor counter = tensor<int32_t>({5});
  const Tensor out = Tensor::zeros<int32_t>({64}, device());
  kernel.launch(device(), 1, counter, out);
  EXPECT_THAT(out.to_vector<int32_t>(), Each(5));
  EXPECT_THAT(counter.to_vector<int32_t>(), ElementsAre(6));
}

TEST_P(Atomics, OldValuesAreDistinctTickets) {
  const Kernel kernel{"tickets", [](tl::Ptr<float> counter, tl::Ptr<int32_t> holders, tl::Ptr<float> masked,
                                    tl::Constexpr<int> N) {
                        auto i = tl::arange(0, N);
                        auto ticket = tl::atomic_add(counter, 1, i % 2 == 0, tl::relaxed);
                        tl::atomic_add(holders + tl::cast<int>(ticket), 1, i % 2 == 0, tl::relaxed);
                        tl::atomic_add(masked, ticket, i % 2 == 1, tl::relaxed);
                      }};
  for (const int n : {10, 1000}) {
    const Tensor holders = Tensor::zeros<int32_t>({20 * n}, device());
    const Tensor masked = Tensor::zeros<float>({1}, device());
    kernel.launch(device(), 40, Tensor::zeros<float>({1}, device()), holders, masked, n);
    EXPECT_THAT(holders.to_vector<int32_t>(), Each(1));
    EXPECT_THAT(masked.to_vector<float>(), ElementsAre(0));
  }
}

TEST_P(Atomics, AnAddToNanFinishes) {
  const Kernel kernel{
      "into_nan", [](tl::Ptr<float> cell, tl::Ptr<float> old) { tl::store(old, tl::atomic_add(cell, 1)); }};
  const Tensor cell = tensor<float>({NAN});
  kernel.launch(device(), 1, cell, tensor<float>({0}));
  EXPECT_THAT(cell.to_vector<float>(), ElementsAre(::testing::IsNan()));
}

TEST_P(Atomics, UpdatesOfAnOverlappingArgumentAreNotDelayed) {
  const Kernel kernel{"add_then_read",
                      [](tl::Ptr<float> sums, tl::Ptr<const float> seen, tl::Ptr<float> out) {
                        auto i = tl::arange(0, 16);
                        tl::atomic_add(sums + i, 1, tl::relaxed);
                        tl::store(out + i, tl::load(seen + 15 - i));
                      }};
  const Tensor cells = Tensor::zeros<float>({16}, device());
  const Tensor out = Tensor::zeros<float>({16}, device());
  kernel.launch(device(), 1, cells, filled({16}, 7.0F), out);
  EXPECT_THAT(out.to_vector<float>(), Each(7));
  kernel.launch(device(), 1, cells, cells, out);
  EXPECT_THAT(out.to_vector<float>(), Each(2));
}

TEST_P(Atomics, ADelayedUpdateKeepsTheValueThatAVariableHad) {
  const Kernel kernel{"running", [](tl::Ptr<float> out) {
                        auto i = tl::arange(0, 16);
                        tl::Var value = tl::zeros<float>(16);
                        for ([[maybe_unused]] auto step : tl::range(4)) {
                          value += 1;
                          tl::atomic_add(out + i, value, tl::relaxed);
                        }
                      }};
  const Tensor out = Tensor::zeros<float>({16}, device());
  kernel.launch(device(), 100, out);
  EXPECT_THAT(out.to_vector<float>(), Each(1000));
}

TEST_P(Atomics, TheLastProgramSeesAllThatOthersReleased) {
  constexpr int kPrograms = 200;
  const Kernel kernel{
      "last_sums", [](tl::Ptr<int32_t> parts, tl::Ptr<int32_t> arrived, tl::Ptr<int32_t> total) {
        auto i = tl::arange(0, 128);
        tl::store(parts + tl::program_id(0) * 128 + i, 1);
        tl::if_(tl::atomic_add(arrived, 1, tl::acq_rel) == kPrograms - 1,
                [&] { tl::store(total, tl::sum(tl::load(parts + tl::arange(0, kPrograms * 128)))); });
      }};
  const Tensor total = tensor<int32_t>({0});
  kernel.launch(device(), kPrograms, Tensor::zeros<int32_t>({kPrograms, 128}, device()), tensor<int32_t>({0}),
                total);
  EXPECT_THAT(total.to_vector<int32_t>(), ElementsAre(kPrograms * 128));
}

}  // namespace
}  // namespace tilewright::testing
