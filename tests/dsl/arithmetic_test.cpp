// Element-wise operations, conversions and promotion.
#include <cmath>
#include <limits>

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

template <class T>
const tl::Tile<T, 1>& tile_of();

template <class Expression, class T>
constexpr bool kHolds = std::same_as<typename Expression::element_type, T>;

static_assert(kHolds<decltype(tile_of<int8_t>() + tile_of<int32_t>()), int64_t>);
static_assert(kHolds<decltype(tile_of<int32_t>() * 2), int64_t>);
static_assert(kHolds<decltype(tile_of<int32_t>() * 2U), int64_t>);
static_assert(kHolds<decltype(tile_of<uint8_t>() + 1), uint8_t>);
static_assert(kHolds<decltype(tile_of<uint8_t>() + tile_of<uint32_t>()), uint32_t>);
static_assert(kHolds<decltype(tile_of<uint32_t>() + tile_of<int8_t>()), int64_t>);
static_assert(kHolds<decltype(tile_of<uint64_t>() + tile_of<int64_t>()), int64_t>);
static_assert(kHolds<decltype(tile_of<uint64_t>() | tile_of<int64_t>()), uint64_t>);
static_assert(kHolds<decltype(tile_of<uint64_t>() * 3), uint64_t>);
static_assert(kHolds<decltype(tl::where(tile_of<bool>(), 1.0, 0) * tile_of<float>()), float>);
static_assert(kHolds<decltype(tile_of<uint16_t>() << tile_of<int64_t>()), uint16_t>);
static_assert(kHolds<decltype(tile_of<bool>() + tile_of<bool>()), int64_t>);
static_assert(kHolds<decltype(tile_of<bool>() & tile_of<bool>()), bool>);
static_assert(kHolds<decltype(tile_of<f16>() * 0.5), f16>);
static_assert(kHolds<decltype(0.5F * tile_of<double>()), double>);
static_assert(kHolds<decltype(tile_of<int64_t>() * 0.5), float>);
static_assert(kHolds<decltype(tile_of<int64_t>() + tile_of<bf16>()), bf16>);
static_assert(kHolds<decltype(tile_of<f16>() + tile_of<bf16>()), float>);
static_assert(kHolds<decltype(tile_of<float>() < 1), bool>);
static_assert(kHolds<decltype(tl::sum(tile_of<uint8_t>())), uint32_t>);
static_assert(kHolds<decltype(tl::Var(tile_of<int32_t>())), int64_t>);
static_assert(!std::is_convertible_v<tl::Scalar<bool>, bool>);
static_assert(std::is_convertible_v<tl::Constexpr<int>, int>);

class Arithmetic : public DeviceTest {
 protected:
  // out = function(a, b), in tiles of 8 with a masked tail.
  template <class Out, class A, class B, class Function>
  std::vector<Out> map(const std::vector<A>& a, const std::vector<B>& b, Function function) {
    const Kernel kernel{
        "map",
        [function](tl::Ptr<const A> left, tl::Ptr<const B> right, tl::Ptr<Out> out, tl::Scalar<int64_t> n) {
          auto i = tl::program_id(0) * 8 + tl::arange(0, 8);
          tl::store(out + i, function(tl::load(left + i, i < n), tl::load(right + i, i < n)), i < n);
        }};
    const Tensor out = Tensor::empty<Out>({a.size()}, device());
    kernel.launch(device(), cdiv(a.size(), 8), tensor(a), tensor(b), out, a.size());
    return out.to_vector<Out>();
  }

  template <class Out, class A>
  std::vector<Out> convert(const std::vector<A>& a) {
    return map<Out>(a, a, [](auto x, auto) { return x; });
  }
};

RUN_NUMERICS_ON_ALL_DEVICES(Arithmetic);

using Longs = std::vector<int64_t>;
using Floats = std::vector<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

TEST_P(Arithmetic, MaskedLanesDoNotTrap) {
  EXPECT_THAT(map<int32_t>(std::vector{6, 7, 8}, std::vector{3, 2, 4}, std::divides()), ElementsAre(2, 3, 2));
}

TEST_P(Arithmetic, DivisionTruncatesAndCdivIsACeiling) {
  const Longs a{-7, 7, -8, 7, -7, 5, kLowest};
  const Longs b{2, -2, 2, 2, -2, 0, -1};
  EXPECT_THAT(map<int64_t>(a, b, std::divides()), ElementsAre(-3, -3, -4, 3, 3, 0, kLowest));
  EXPECT_THAT(map<int64_t>(a, b, std::modulus()), ElementsAre(-1, 1, 0, 1, -1, 5, 0));
  EXPECT_THAT(map<int64_t>(a, b, [](auto x, auto y) { return tl::cdiv(x, y); }),
              ElementsAre(-3, -3, -4, 4, 4, 0, kLowest));
}

TEST_P(Arithmetic, SignedIs64BitAndUnsignedWraps) {
  EXPECT_THAT(map<int64_t>(std::vector{1 << 30, -65536}, std::vector{8, 65536}, std::multiplies()),
              ElementsAre(int64_t{1} << 33, -(int64_t{1} << 32)));
  EXPECT_THAT(map<int64_t>(std::vector<uint8_t>{200, 1}, std::vector<uint8_t>{100, 2},
                           [](auto x, auto y) { return x + y - 4; }),
              ElementsAre(40, 255));
}

TEST_P(Arithmetic, ASizeTDoesNotMakeOffsetsUnsigned) {
  EXPECT_THAT(map<bool>(Longs{-2, 2, 3}, std::vector<uint64_t>(3, 3), std::less()),
              ElementsAre(true, true, false));
}

TEST_P(Arithmetic, LongShiftsEmptyTheValue) {
  const Longs counts{1, 8, 256, -1};
  EXPECT_THAT(map<uint8_t>(std::vector<uint8_t>(4, 0x81), counts, [](auto x, auto n) { return x << n; }),
              ElementsAre(2, 0, 0, 0));
  EXPECT_THAT(map<int64_t>(Longs(4, -512), counts, [](auto x, auto n) { return x >> n; }),
              ElementsAre(-256, -2, -1, -1));
}

TEST_P(Arithmetic, NanPropagatesThroughMinimumAndMaximum) {
  const Floats result = map<float>(Floats{NAN, 1, 2, -kInfinity}, Floats{1, NAN, 5, 0},
                                   [](auto x, auto y) { return tl::maximum(x, y) - tl::minimum(y, x); });
  EXPECT_THAT(result, ElementsAre(::testing::IsNan(), ::testing::IsNan(), 3, kInfinity));
}

TEST_P(Arithmetic, FloatsSaturateToIntegers) {
  const Floats values{NAN, 1e30F, -1e30F, -2.9F, 300.5F};
  EXPECT_THAT(convert<int32_t>(values), ElementsAre(0, INT32_MAX, INT32_MIN, -2, 300));
  EXPECT_THAT(convert<uint8_t>(values), ElementsAre(0, 255, 0, 0, 255));
  EXPECT_THAT(convert<uint64_t>(values), ElementsAre(0, UINT64_MAX, 0, 0, 300));
}

TEST_P(Arithmetic, RoundsToF16) {
  EXPECT_THAT(convert<f16>(Floats{1e6F, 65520, 65519, 0x1p-25F, 0x3p-25F}),
              ElementsAre(kInfinity, kInfinity, 65504.0F, 0.0F, 0x1p-23F));
}

TEST_P(Arithmetic, RoundsToBf16) {
  EXPECT_THAT(convert<bf16>(Floats{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-8F + 0x1p-10F}),
              ElementsAre(1.0F, 1.015625F, 1.0078125F));
}

TEST_P(Arithmetic, EveryF16ConvertsExactlyAndRoundsAtItsMidpoint) {
  std::vector<f16> halves;
  Floats midpoints;
  for (uint16_t bits = 0; bits < 0x7c00; ++bits) {
    halves.push_back(std::bit_cast<f16>(bits));
    midpoints.push_back(
        (float{halves.back()} + (bits == 0x7bff ? 65536.0F : float{std::bit_cast<f16, uint16_t>(bits + 1)})) /
        2);
  }
  const Floats widened = convert<float>(halves);
  const std::vector<f16> rounded = convert<f16>(midpoints);
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const float exact = bits < 0x400
                            ? std::ldexp(static_cast<float>(bits), -24)
                            : std::ldexp(static_cast<float>(0x400 + bits % 0x400), bits / 0x400 - 25);
    ASSERT_EQ(widened[bits], exact) << bits;
    ASSERT_EQ(rounded[bits].bits, bits + bits % 2) << bits;
  }
  EXPECT_THAT(convert<float>(std::vector{f16(-kInfinity), f16(NAN)}),
              ElementsAre(-kInfinity, ::testing::IsNan()));
}

TEST_P(Arithmetic, HalfArithmeticRoundsAtEachStep) {
  EXPECT_THAT(
      map<float>(std::vector{bf16(256)}, std::vector{bf16(1)}, [](auto x, auto y) { return x + y + y; }),
      ElementsAre(256));
}

TEST_P(Arithmetic, BoolsLoadStoreAndCombine) {
  const std::vector<bool> a{false, false, true, true};
  const std::vector<bool> b{false, true, false, true};
  EXPECT_THAT(map<bool>(a, b, [](auto x, auto y) { return (x && !y) || (~x & y); }),
              ElementsAre(false, true, true, false));
  EXPECT_THAT(map<float>(a, b, [](auto x, auto y) { return tl::where(x == y, x + y, -1.5F); }),
              ElementsAre(0, -1.5F, -1.5F, 2));
}

template <int Steps, class Y, class X>
auto iterate(const Y& y, const X& x) {
  if constexpr (Steps == 0) {
    return y;
  } else {
    return iterate<Steps - 1>(y * y + x, x);
  }
}

TEST_P(Arithmetic, DeepExpressionsStaySmall) {
  uint32_t expected = 3;
  for (int step = 0; step < 40; ++step) expected = expected * expected + 7;
  EXPECT_THAT(
      map<uint32_t>(std::vector{3U}, std::vector{7U}, [](auto y, auto x) { return iterate<40>(y, x); }),
      ElementsAre(expected));
}

}  // namespace
}  // namespace tilewright::testing
