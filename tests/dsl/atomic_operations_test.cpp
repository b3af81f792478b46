// The atomics other than add, and scratch memory.
#include <cmath>

#include "tests/support/tiles.hpp"

namespace tilewright::testing {
namespace {

using AtomicOperations = DeviceTest;
RUN_ON_ALL_DEVICES(AtomicOperations);

constexpr int kUpdates = 3000;
constexpr int kRows = 23;
constexpr int kWidth = 11;

// Each output takes one operation, so a relaxed one is merged.
template <class T>
void scatter_extremes(tl::View<const int32_t> rows, tl::View<const T> values, tl::View<T> least,
                      tl::View<T> most, tl::Constexpr<tl::MemoryOrder> order) {
  auto n = tl::expand_dims(tl::program_id(0) * 64 + tl::arange(0, 64), 1);
  auto f = tl::arange(0, kWidth);
  auto row = tl::load(rows(n));
  tl::atomic_min(least.at(row, f), tl::load(values(n, f)), n < rows.size(0), order);
  tl::atomic_max(most.at(row, f), tl::load(values(n, f)), n < rows.size(0), order);
}

template <class T>
void expect_extremes(Device device, tl::MemoryOrder order) {
  std::mt19937 random(1);
  std::vector<int32_t> rows = random_integers<int32_t>(random, kUpdates, 0, kRows - 2);
  std::sort(rows.begin(), rows.begin() + kUpdates / 2);
  const int low = std::is_unsigned_v<T> ? 0 : -125;
  const Array values = random_array({kUpdates, kWidth}, low, low + 250);
  Array least = random_array({kRows, kWidth}, low, low + 5, 2);
  Array most = random_array({kRows, kWidth}, low + 245, low + 250, 3);
  const auto upload = [&](const Array& array) {
    return from_doubles(array.values, dtype_of<T>, array.shape, device);
  };
  const std::array outputs{upload(least), upload(most)};
  Kernel("extremes", scatter_extremes<T>)
      .launch(device, cdiv(kUpdates, 64), Tensor::from(rows, {kUpdates}, device), upload(values), outputs[0],
              outputs[1], order);

  for (size_t n = 0; n < values.values.size(); ++n) {
    const size_t cell = static_cast<size_t>(rows[n / kWidth]) * kWidth + n % kWidth;
    least.values[cell] = std::min(least.values[cell], values.values[n]);
    most.values[cell] = std::max(most.values[cell], values.values[n]);
  }
  EXPECT_EQ(doubles_of(outputs[0]), least.values) << to_string(dtype_of<T>);
  EXPECT_EQ(doubles_of(outputs[1]), most.values) << to_string(dtype_of<T>);
}

TEST_P(AtomicOperations, MinAndMaxAreMergedOrNot) {
  expect_extremes<float>(device(), tl::relaxed);
  expect_extremes<bf16>(device(), tl::relaxed);
  expect_extremes<int64_t>(device(), tl::relaxed);
  expect_extremes<uint8_t>(device(), tl::relaxed);
  expect_extremes<f16>(device(), tl::acq_rel);
  expect_extremes<double>(device(), tl::acquire);
  expect_extremes<uint32_t>(device(), tl::release);
}

TEST_P(AtomicOperations, MinAndMaxKnowSignedZeroAndNan) {
  const Kernel kernel{"special", [](tl::Ptr<const float> in, tl::Ptr<float> most, tl::Ptr<float> least,
                                    tl::Constexpr<tl::MemoryOrder> order) {
                        auto i = tl::arange(0, 4);
                        tl::atomic_max(most + i, tl::load(in + i), order);
                        tl::atomic_min(least + i, tl::load(in + i), order);
                      }};
  const auto nan = ::testing::IsNan();
  for (const tl::MemoryOrder order : {tl::relaxed, tl::acq_rel}) {
    const Tensor most = tensor<float>({-5, NAN, -NAN, 3});
    const Tensor least = tensor<float>({-2, NAN, -NAN, 3});
    kernel.launch(device(), 2, tensor<float>({-0.0F, 1, 1, NAN}), most, least, order);
    EXPECT_THAT(most.to_vector<float>(), ElementsAre(0, nan, nan, nan));
    EXPECT_TRUE(std::signbit(most.to_vector<float>()[0]));
    EXPECT_THAT(least.to_vector<float>(), ElementsAre(-2, nan, nan, nan));
  }
}

TEST_P(AtomicOperations, DifferentOperationsOnOneBufferKeepTheirOrder) {
  const Kernel kernel{"mixed", [](tl::Ptr<int32_t> cells) {
                        auto i = tl::arange(0, 300);
                        tl::atomic_add(cells + i, 5, tl::relaxed);
                        tl::atomic_max(cells + 299 - i, 7, tl::relaxed);
                        tl::atomic_add(cells + i, 1, tl::relaxed);
                      }};
  const Tensor cells = filled<int32_t>({300}, 0);
  kernel.launch(device(), 1, cells);
  EXPECT_THAT(cells.to_vector<int32_t>(), Each(8));
}

TEST_P(AtomicOperations, BitsAreSetClearedAndFlipped) {
  const Kernel kernel{"bits", [](tl::Ptr<int64_t> set, tl::Ptr<uint16_t> cleared, tl::Ptr<uint32_t> flipped,
                                 tl::Ptr<bool> flags) {
                        auto i = tl::arange(0, 3);
                        auto bit = 1 << tl::program_id(0) * 2;
                        tl::atomic_or(set + i, bit << 40, i != 1, tl::relaxed);
                        tl::atomic_and(cleared + i, ~bit, i != 1, tl::relaxed);
                        tl::atomic_xor(flipped + i, bit | 2, i != 1, tl::relaxed);
                        tl::atomic_or(flags + i, i == tl::program_id(0) - 3, tl::relaxed);
                      }};
  const std::array cells{filled<int64_t>({3}, 1), filled<uint16_t>({3}, 0xffff), filled<uint32_t>({3}, 1),
                         filled({3}, false)};
  kernel.launch(device(), 5, cells[0], cells[1], cells[2], cells[3]);
  EXPECT_THAT(cells[0].to_vector<int64_t>(), ElementsAre(0x155L << 40 | 1, 1, 0x155L << 40 | 1));
  EXPECT_THAT(doubles_of(cells[1]), ElementsAre(0xfeaa, 0xffff, 0xfeaa));
  EXPECT_THAT(doubles_of(cells[2]), ElementsAre(0x156, 1, 0x156));
  EXPECT_THAT(doubles_of(cells[3]), ElementsAre(1, 1, 0));
}

template <class T>
void expect_old_values(Device device) {
  const Kernel kernel{"swap", [](tl::Ptr<T> cells, tl::Ptr<T> old) {
                        auto i = tl::arange(0, 3);
                        tl::store(old + i, tl::atomic_xchg(cells + i, i + 10, i < 2));
                        tl::store(old + 3 + i, tl::atomic_cas(cells + i, 11, 50, tl::acquire));
                        tl::store(old + 6 + i, tl::atomic_max(cells + i, 20, tl::relaxed));
                        tl::store(old + 9 + i, tl::atomic_cas(cells + i, 20, 60, i > 0));
                      }};
  const Tensor cells = from_doubles({1, 2, 3, 4}, dtype_of<T>, {4}, device);
  const Tensor old = Tensor::zeros<T>({12}, device);
  kernel.launch(device, 1, cells, old);
  EXPECT_THAT(doubles_of(old), ElementsAre(1, 2, 0, 10, 11, 3, 10, 50, 3, 0, 50, 20))
      << to_string(dtype_of<T>);
  EXPECT_THAT(doubles_of(cells), ElementsAre(20, 50, 60, 4)) << to_string(dtype_of<T>);
}

TEST_P(AtomicOperations, ExchangesGiveTheOldValueAtEachWidth) {
  expect_old_values<int8_t>(device());
  expect_old_values<f16>(device());
  expect_old_values<float>(device());
  expect_old_values<int64_t>(device());
}

TEST_P(AtomicOperations, ACompareAndSwapLoopLosesNothingAndEndsOnNan) {
  const Kernel kernel{"increment", [](tl::Ptr<float> cells) {
                        auto cell = cells + tl::program_id(0) % 2;
                        tl::Var expected = 0.0F;
                        tl::Var done = false;
                        tl::while_([&] { return !done; },
                                   [&] {
                                     auto seen = tl::atomic_cas(cell, expected, expected + 1, tl::relaxed);
                                     done = tl::bitcast<int32_t>(seen) == tl::bitcast<int32_t>(expected);
                                     expected = seen;
                                   });
                      }};
  const Tensor cells = tensor<float>({0, NAN});
  kernel.launch(device(), 200, cells);
  EXPECT_THAT(cells.to_vector<float>(), ElementsAre(100, ::testing::IsNan()));
}

using Scratch = DeviceTest;
RUN_ON_ALL_DEVICES(Scratch);

TEST_P(Scratch, StartsAtZeroAndBelongsToOneProgram) {
  const Kernel kernel{"private", [](tl::Ptr<const int32_t> order, tl::Ptr<float> out) {
                        auto i = tl::arange(0, 201);
                        auto cells = tl::scratch<f16>(201);
                        auto most = tl::scratch<int8_t>(3);
                        tl::store(cells + tl::load(order + i), i, i < 200);
                        tl::atomic_add(cells + i, tl::program_id(0), tl::relaxed);
                        tl::atomic_max(most + i % 3, i / 2, tl::relaxed);
                        tl::store(out + tl::program_id(0) * 201 + i,
                                  tl::load(cells + i) + tl::load(most + 1));
                      }};
  std::vector<int32_t> order(201);
  std::iota(order.rbegin(), order.rend(), 0);
  const Tensor out = filled({5, 201}, -1.0F);
  kernel.launch(device(), 5, tensor(order), out);
  EXPECT_EQ(doubles_of(out),
            tabulate({5, 201}, [](Shape p) { return (p[1] == 0 ? 0 : 200 - p[1]) + p[0] + 99; }).values);
}

TEST_P(Scratch, TwoPiecesCanTakeTurns) {
  const auto results = run_on_tiles(device(), {}, [](Tiles& t) {
    auto i = tl::arange(0, 9);
    tl::Var from = tl::scratch<int32_t>(9);
    tl::Var to = tl::scratch<int32_t>(9);
    tl::store(from, 1);
    for ([[maybe_unused]] auto row : tl::range(7)) {
      tl::store(to + i, tl::load(from + i) + tl::load(from + i - 1, i > 0));
      auto last = from.get();
      from = to;
      to = last;
    }
    t.put(tl::load(from + i));
  });
  EXPECT_THAT(results, ElementsAre(Array{{9}, {1, 7, 21, 35, 35, 21, 7, 1, 0}}));
}

}  // namespace
}  // namespace tilewright::testing
