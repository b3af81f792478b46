// ops::cumsum and ops::sort, against the standard library.
#include <cmath>

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using Cumsum = DeviceTest;
RUN_ON_ALL_DEVICES(Cumsum);

TEST_P(Cumsum, AgreesAtEveryDepth) {
  std::mt19937 random(1);
  for (const int64_t count : {0, 1, 2048, 2049, is_native() ? 4'300'000 : 7000}) {
    const std::vector<int32_t> values = random_integers<int32_t>(random, count, -1'000'000, 1 << 30);
    std::vector<int64_t> sums(count);
    std::inclusive_scan(values.begin(), values.end(), sums.begin(), std::plus{}, int64_t{0});
    EXPECT_TRUE(ops::cumsum(tensor(values)).to_vector<int64_t>() == sums) << count;
    std::exclusive_scan(values.begin(), values.end(), sums.begin(), int64_t{0});
    const Tensor out = filled<int64_t>({count}, -1);
    ops::cumsum(tensor(values), {.exclusive = true, .out = out});
    EXPECT_TRUE(out.to_vector<int64_t>() == sums) << count;
  }
}

TEST_P(Cumsum, StridedHalvesAreAddedAsFloats) {
  const std::vector<double> sums = doubles_of(ops::cumsum(filled({1}, bf16(1.0F)).expand({4096})));
  EXPECT_EQ(sums[511], 512);
  EXPECT_EQ(sums.back(), 4096);
}

class Sort : public DeviceTest {
 protected:
  void expect_sorted(const Tensor& keys, const ops::SortOptions& options = {}) const {
    const std::vector<double> values = doubles_of(keys);
    std::vector<int64_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    const auto less = [&](int64_t a, int64_t b) {
      return values[a] < values[b] || (!std::isnan(values[a]) && std::isnan(values[b]));
    };
    std::ranges::stable_sort(
        order, [&](int64_t a, int64_t b) { return options.descending ? less(b, a) : less(a, b); });

    const ops::Sorted sorted = ops::sort(keys, options);
    EXPECT_TRUE(sorted.indices.to_vector<int64_t>() == order)
        << values.size() << " of " << to_string(keys.dtype());
    EXPECT_TRUE(std::ranges::equal(doubles_of(sorted.values), order, [&](double value, int64_t from) {
      return std::bit_cast<int64_t>(value) == std::bit_cast<int64_t>(values[from]);
    }));
  }

  std::mt19937 random_{1};
};

RUN_ON_ALL_DEVICES(Sort);

TEST_P(Sort, IsStableAtEverySize) {
  for (const int64_t count : {0, 1, 8192, is_native() ? 300'001 : 8300})
    expect_sorted(tensor(random_integers<int64_t>(random_, count, 0, 999)), {.key_limit = 1000});
}

TEST_P(Sort, OrdersSignedAndStridedKeys) {
  const Tensor keys = tensor(random_integers<int8_t>(random_, 1000, -128, 127));
  expect_sorted(keys.slice(0, 1, 1000, 3), {.descending = true});
  if (!is_native()) return;
  std::vector<int64_t> wide = random_integers<int64_t>(random_, 20'000, -9999, 9999);
  for (int64_t& key : wide) key *= int64_t{1} << random_() % 49;
  expect_sorted(tensor(wide));
}

TEST_P(Sort, OrdersFloatsWithNanLastAndZerosAlike) {
  std::vector<double> values = random_integers(random_, 500, -50, 50);
  for (size_t n = 0; n < values.size(); n += 3)
    values[n] = std::array<double, 7>{0.0, -0.0, NAN, -NAN, HUGE_VAL, -HUGE_VAL, 0.25}[random_() % 7];
  expect_sorted(from_doubles(values, DType::F16, {500}, device()));
  if (is_native()) expect_sorted(from_doubles(values, DType::F32, {500}, device()), {.descending = true});
}

TEST_P(Sort, AKeyBeyondTheLimitIsNamed) {
  EXPECT_THAT(error_of([&] {
                ops::sort(tensor<int64_t>({3, 1000, 0}), {.key_limit = 1000});
              }),
              HasSubstr("sort: keys[1] is 1000, but key_limit is 1000"));
}

TEST(ScanAndSort, MistakesAreNamed) {
  const Tensor x = Tensor::zeros<float>({4});
  EXPECT_EQ(message_of([&] {
              ops::cumsum(x.reshape({2, 2}));
            }),
            "cumsum: input has shape [2, 2], but must have one dimension");
  EXPECT_EQ(message_of([&] { ops::cumsum(x, {.out = x}); }), "cumsum: out overlaps input in memory");
  EXPECT_EQ(message_of([&] { ops::cumsum(Tensor::zeros<bool>({4}), {.out = x}); }),
            "cumsum: out holds f32, but the sums of bool are i64");
  EXPECT_EQ(message_of([&] { ops::sort(x, {.key_limit = 4}); }),
            "sort: with a key_limit, keys holds f32, but must hold i32 or i64");
}

}  // namespace
}  // namespace tilewright::testing
