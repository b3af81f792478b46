// The math functions with their error in ULP, bit casts, wide products, and division by a scalar.
#include <cmath>
#include <limits>

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using Math = DeviceTest;
RUN_NUMERICS_ON_ALL_DEVICES(Math);

using Exact = long double;

struct Function {
  const char* name;
  Exact (*exact)(Exact);
  // Half of the inputs are spread evenly over this, and half over all bit patterns.
  double reach;
  double most_ulp;
};

// In the order of the kernel below. The limits are those of docs/reference.md.
const std::array kFunctions{Function{"floor", std::floor, 9, 0},
                            Function{"ceil", std::ceil, 9, 0},
                            Function{"trunc", std::trunc, 9, 0},
                            Function{"rint", std::rint, 9, 0},
                            Function{"round", std::round, 9, 0},
                            Function{"expm1", std::expm1, 3, 4},
                            Function{"log1p", std::log1p, 1, 2},
                            Function{"sqrt", std::sqrt, 9, 0.5},
                            Function{"rsqrt", [](Exact x) { return 1 / std::sqrt(x); }, 9, 2},
                            Function{"exp", std::exp, 110, 2},
                            Function{"exp2", std::exp2, 160, 2.5},
                            Function{"log", std::log, 3, 2},
                            Function{"log2", std::log2, 3, 2},
                            Function{"sin", std::sin, 100, 4},
                            Function{"cos", std::cos, 100, 4},
                            Function{"tanh", std::tanh, 10, 4},
                            Function{"erf", std::erf, 6, 2},
                            Function{"sigmoid", [](Exact x) { return 1 / (1 + std::exp(-x)); }, 40, 4}};

template <class T>
void apply_all(tl::View<const T> in, tl::View<T> out) {
  auto i = tl::program_id(0) * 100 + tl::arange(0, 100);
  int row = 0;
  const auto apply = [&](const auto& function) {
    tl::store(out(row, i), function(tl::load(in(row, i))));
    ++row;
  };
#define APPLY(name) apply([](const auto& x) { return tl::name(x); })
  APPLY(floor);
  APPLY(ceil);
  APPLY(trunc);
  APPLY(rint);
  APPLY(round);
  APPLY(expm1);
  APPLY(log1p);
  APPLY(sqrt);
  APPLY(rsqrt);
  APPLY(exp);
  APPLY(exp2);
  APPLY(log);
  APPLY(log2);
  APPLY(sin);
  APPLY(cos);
  APPLY(tanh);
  APPLY(erf);
  APPLY(sigmoid);
#undef APPLY
}

// Infinite where a special value or the sign of a zero is wrong.
template <class T>
double ulp_error(T result, Exact exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(result)) return std::isnan(exact) == std::isnan(result) ? 0 : HUGE_VAL;
  if (exact == 0 || std::isinf(static_cast<T>(exact)))
    return result == static_cast<T>(exact) && std::signbit(result) == std::signbit(exact) ? 0 : HUGE_VAL;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::abs(result - exact) / std::ldexp(Exact{1}, exponent - Limits::digits + 1));
}

// TILEWRIGHT_ULP_SAMPLES=N takes more inputs, and prints the errors.
template <class T, class Bits>
void measure_errors(Device device) {
  using Limits = std::numeric_limits<T>;
  const char* samples = std::getenv("TILEWRIGHT_ULP_SAMPLES");
  const size_t count = samples != nullptr ? std::stoul(samples) : 4001;
  std::mt19937_64 random(1);
  std::vector<T> inputs;
  for (const Function& function : kFunctions) {
    const size_t end = inputs.size() + count;
    for (const T special :
         {T{0}, T{1}, T{0.5}, T{2.5}, std::nextafter(T{0.5}, T{0}), Limits::infinity(), Limits::quiet_NaN(),
          Limits::max(), Limits::min(), Limits::denorm_min(), T{88.7}, T{709.7}, T{1023.9}})
      inputs.insert(inputs.end(), {special, -special});
    std::uniform_real_distribution<double> even(-function.reach, function.reach);
    while (inputs.size() < end)
      inputs.push_back(inputs.size() % 2 == 0 ? static_cast<T>(even(random))
                                              : std::bit_cast<T>(static_cast<Bits>(random())));
  }
  const Tensor in = Tensor::from(inputs, {kFunctions.size(), count}, device);
  const Tensor out = Tensor::empty<T>(in.shape(), device);
  Kernel("math", apply_all<T>).launch(device, cdiv(count, 100), in, out);

  const std::vector<T> results = out.to_vector<T>();
  for (size_t row = 0; row < kFunctions.size(); ++row) {
    const Function& function = kFunctions[row];
    std::pair<double, T> worst{};
    for (size_t n = row * count; n < (row + 1) * count; ++n) {
      const Exact exact = function.exact(inputs[n]);
      // Where exp(-x) overflows, a sigmoid is 0 and not a subnormal.
      if (function.name == std::string("sigmoid") && std::isinf(std::exp(-inputs[n])) && results[n] == 0)
        continue;
      if (const double error = ulp_error(results[n], exact); error > worst.first) worst = {error, inputs[n]};
    }
    EXPECT_LE(worst.first, function.most_ulp) << function.name << " at " << worst.second;
    if (samples != nullptr)
      std::printf("%s %s: %.2f ULP\n", to_string(dtype_of<T>).data(), function.name, worst.first);
  }
}

TEST_P(Math, FloatsAreWithinTheirUlp) { measure_errors<float, uint32_t>(device()); }
TEST_P(Math, DoublesAreWithinTheirUlp) { measure_errors<double, uint64_t>(device()); }

// All pairs of special values, and then random ones.
template <class T>
void expect_binary_functions(Device device) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> specials;
  for (const T x : {T{0}, T{0.5}, T{1}, T{2}, T{3}, T{1e10}, Limits::max(), Limits::denorm_min(),
                    Limits::infinity(), Limits::quiet_NaN()})
    specials.insert(specials.end(), {x, -x});
  std::array<std::vector<T>, 2> inputs;
  std::mt19937 random(2);
  for (size_t n = 0; n < 3000; ++n) {
    const bool is_special = n < specials.size() * specials.size();
    std::normal_distribution<T> normal(0, 10);
    inputs[0].push_back(is_special ? specials[n / specials.size()] : normal(random));
    inputs[1].push_back(is_special   ? specials[n % specials.size()]
                        : n % 3 == 0 ? std::round(normal(random))
                                     : normal(random));
  }
  const Tensor out = Tensor::empty<T>({4, 3000}, device);
  Kernel("pairs",
         [](tl::Ptr<const T> a, tl::Ptr<const T> b, tl::View<T> out) {
           auto i = tl::program_id(0) * 100 + tl::arange(0, 100);
           tl::store(out(0, i), tl::pow(tl::load(a + i), tl::load(b + i)));
           tl::store(out(1, i), tl::atan2(tl::load(a + i), tl::load(b + i)));
           tl::store(out(2, i), tl::isnan(tl::load(a + i)));
           tl::store(out(3, i), tl::isinf(tl::load(a + i)));
         })
      .launch(device, 30, Tensor::from(inputs[0], {3000}, device), Tensor::from(inputs[1], {3000}, device),
              out);
  const std::vector<T> results = out.to_vector<T>();
  for (int n = 0; n < 3000; ++n) {
    const auto [a, b] = std::pair<Exact, Exact>(inputs[0][n], inputs[1][n]);
    ASSERT_LE(ulp_error(results[n], std::pow(a, b)), 4) << "pow of " << a << " and " << b;
    ASSERT_LE(ulp_error(results[3000 + n], std::atan2(a, b)), 4) << "atan2 of " << a << " and " << b;
    ASSERT_EQ(results[6000 + n], std::isnan(a));
    ASSERT_EQ(results[9000 + n], std::isinf(a));
  }
}

TEST_P(Math, FunctionsOfTwoFloatsAreAsInC) {
  expect_binary_functions<float>(device());
  expect_binary_functions<double>(device());
}

TEST_P(Math, QuotientsThatShareADivisorAreCorrectlyRounded) {
  constexpr int kRows = 96;
  static constexpr int kColumns = 512;
  std::mt19937 random(3);
  // Most rows stay in the range that a reciprocal serves.
  const auto draw = [&](int row) {
    const auto bits = static_cast<uint32_t>(random());
    if (random() % 32 == 0) return std::array{0.0F, -0.0F, std::nextafter(2.0F, 0.0F)}[random() % 3];
    return std::bit_cast<float>(
        row % 4 == 0 ? bits : (bits & 0x8fffffff) | (random() % 2 == 0 ? 0x30000000 : 0x40000000));
  };
  std::vector<float> dividends(size_t{kRows} * kColumns);
  std::vector<float> divisors(kRows);
  for (int n = 0; n < kRows * kColumns; ++n) dividends[n] = draw(n / kColumns);
  for (int row = 0; row < kRows; ++row) divisors[row] = row % 8 == 1 ? draw(0) : std::abs(draw(1));
  const Tensor out = filled({kRows, kColumns}, 0.0F);
  Kernel("divide", [](tl::Ptr<const float> x, tl::Ptr<const float> by, tl::Ptr<float> out) {
    auto i = tl::program_id(0) * kColumns + tl::arange(0, kColumns);
    tl::store(out + i, tl::load(x + i) / tl::load(by + tl::program_id(0)));
  }).launch(device(), kRows, tensor(dividends), tensor(divisors), out);
  const std::vector<float> results = out.to_vector<float>();
  for (int n = 0; n < kRows * kColumns; ++n) {
    const float exact = dividends[n] / divisors[n / kColumns];
    ASSERT_TRUE(std::isnan(exact) ? std::isnan(results[n])
                                  : std::bit_cast<uint32_t>(exact) == std::bit_cast<uint32_t>(results[n]))
        << dividends[n] << " / " << divisors[n / kColumns];
  }
}

TEST_P(Math, FastMathStaysClose) {
  const Kernel kernel{"fast", [](tl::Ptr<float> cells) {
                        auto x = tl::load(cells + tl::arange(0, 512)) + 1;
                        tl::store(cells + tl::arange(0, 512),
                                  tl::log(tl::exp(x / 64)) * tl::sqrt(x) * tl::rsqrt(x) +
                                      tl::log2(tl::exp2(x / 32)) / (x + 7));
                      }};
  const Tensor cells = counting<float>({512});
  Autotuner tuner(kernel.with({.fast_math = true}), {Config{}});
  EXPECT_TRUE(tuner.launch(device(), 1, cells).options.fast_math);
  for (float x = 0; const float result : cells.to_vector<float>()) {
    ++x;
    EXPECT_NEAR(result, x / 64 + x / 32 / (x + 7), 1e-5) << x;
  }
}

// Each code, the midpoint after it, and a float on either side of that.
template <class T>
void expect_fp8_casts(Device device, float largest) {
  std::vector<T> codes(256);
  std::vector<float> inputs{-1e30F, HUGE_VALF, NAN};
  std::vector<double> rounded{-largest, largest, NAN};
  for (int n = 0; n < 256; ++n) codes[n].bits = static_cast<uint8_t>(n);
  for (int n = 0; codes[n] < largest; ++n) {
    const float middle = (codes[n] + codes[n + 1]) / 2;
    inputs.insert(inputs.end(),
                  {-codes[n], std::nextafter(middle, 0.0F), middle, std::nextafter(middle, largest)});
    rounded.insert(rounded.end(), {-codes[n], codes[n], codes[n + n % 2], codes[n + 1]});
  }
  const Tensor narrow = Tensor::empty<T>({inputs.size()}, device);
  const Tensor wide = Tensor::empty<float>({256}, device);
  Kernel("casts",
         [](tl::View<const float> in, tl::View<T> narrow, tl::Ptr<const T> codes, tl::Ptr<float> wide) {
           tl::store(narrow.tile({0}, 512), tl::load(in.tile({0}, 512)));
           tl::store(wide + tl::arange(0, 256), tl::load(codes + tl::arange(0, 256)));
         })
      .launch(device, 1, Tensor::from(inputs, {inputs.size()}, device), narrow,
              Tensor::from(codes, {256}, device), wide);
  EXPECT_THAT(doubles_of(narrow), ::testing::Pointwise(::testing::NanSensitiveDoubleEq(), rounded));
  EXPECT_THAT(doubles_of(wide), ::testing::Pointwise(::testing::NanSensitiveDoubleEq(),
                                                     std::vector<double>(codes.begin(), codes.end())));
}

TEST_P(Math, FloatsOf8BitsRoundToEvenAndSaturate) {
  EXPECT_THAT((std::array<float, 4>{std::bit_cast<f8e4m3>('\x01'), std::bit_cast<f8e4m3>('\x7e'),
                                    std::bit_cast<f8e5m2>('\x01'), std::bit_cast<f8e5m2>('\x7c')}),
              ElementsAre(0x1p-9F, 448, 0x1p-16F, HUGE_VALF));
  expect_fp8_casts<f8e4m3>(device(), 448);
  expect_fp8_casts<f8e5m2>(device(), 57344);
}

TEST_P(Math, SumsOf8BitFloatsDoNotSaturate) {
  const Tensor out = filled({1}, 0.0F);
  Kernel("sum", [](tl::Ptr<const f8e4m3> x, tl::Ptr<float> out) {
    tl::store(out, tl::sum(tl::load(x + tl::arange(0, 100))));
  }).launch(device(), 1, filled({100}, f8e4m3(96.0F)), out);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(9600));
}

TEST_P(Math, ScalarsAndHalvesGoThroughTheSameFunctions) {
  const Kernel kernel{"few", [](tl::Ptr<const f16> in, tl::Ptr<float> out, tl::Scalar<float> x) {
                        auto i = tl::arange(0, 3);
                        tl::store(out + i, tl::sigmoid(tl::load(in + i)));
                        tl::store(out + 3, tl::exp2(x) + tl::log2(x) + tl::sqrt(x) + tl::cos(x - 4));
                        tl::store(out + 4 + i, tl::clamp(tl::load(in + i), -1, 0.5));
                      }};
  const Tensor out = filled({7}, 0.0F);
  kernel.launch(device(), 1, tensor<f16>({f16(-12.0F), f16(0.0F), f16(1.0F)}), out, 4);
  // In 16 bits, exp(12) would overflow.
  EXPECT_THAT(out.to_vector<float>(),
              ElementsAre(f16(6.1442e-6F), 0.5, f16(0.7310586F), ::testing::FloatEq(21), -1, 0, 0.5));
}

TEST_P(Math, FmaRoundsOnce) {
  const Kernel kernel{"fma", [](tl::Ptr<float> cells) {
                        auto x = tl::load(cells + tl::arange(0, 5));
                        tl::store(cells + tl::arange(0, 5), tl::fma(x, x, -(1 + 0x1p-11)));
                      }};
  const Tensor cells = filled({5}, 1 + 0x1p-12F);
  kernel.launch(device(), 1, cells);
  EXPECT_THAT(cells.to_vector<float>(), Each(0x1p-24F));
}

TEST_P(Math, ABitCastKeepsEveryBit) {
  const Kernel kernel{
      "bits", [](tl::Ptr<const uint32_t> in, tl::Ptr<float> floats, tl::Ptr<int64_t> out) {
        auto i = tl::arange(0, 5);
        auto bits = tl::load(in + i);
        tl::store(floats + i, tl::bitcast<float>(bits));
        tl::store(out + i, tl::bitcast<int32_t>(tl::load(floats + i)));
        tl::store(out + 5 + i,
                  tl::bitcast<uint16_t>(tl::bitcast<bf16>(tl::bitcast<f16>(tl::cast<uint16_t>(bits >> 16)))));
        tl::store(out + 10, tl::bitcast<int64_t>(tl::cast<double>(tl::load(floats))));
      }};
  const Tensor out = filled<int64_t>({11}, 0);
  kernel.launch(device(), 1, tensor<uint32_t>({0x3f800000, 0x80000000, 0x7f800001, 0xffc12345, 0x7c010001}),
                filled({5}, 0.0F), out);
  EXPECT_THAT(out.to_vector<int64_t>(),
              ElementsAre(0x3f800000, -0x80000000L, 0x7f800001, -0x3edcbb, 0x7c010001, 0x3f80, 0x8000, 0x7f80,
                          0xffc1, 0x7c01, 0x3ff0000000000000));
}

TEST_P(Math, UmulhiGivesTheHighHalf) {
  const Kernel kernel{"high", [](tl::Ptr<const int64_t> in, tl::Ptr<uint64_t> out) {
                        auto i = tl::arange(0, 3);
                        tl::store(out + i, tl::umulhi(tl::cast<uint64_t>(tl::load(in + i)),
                                                      tl::cast<uint64_t>(tl::load(in + i))));
                        tl::store(out + 3 + i, tl::umulhi(tl::cast<uint32_t>(tl::load(in + i)), 0xC0000000U));
                      }};
  const Tensor out = filled<uint64_t>({6}, 9);
  kernel.launch(device(), 1, tensor<int64_t>({-1, 3L << 32, 8}), out);
  EXPECT_THAT(out.to_vector<uint64_t>(), ElementsAre(~1UL, 9, 0, 0xBFFFFFFF, 0, 6));
}

template <class T>
void expect_exact_division(Device device) {
  using Result = std::conditional_t<std::is_signed_v<T>, int64_t, T>;
  using Limits = std::numeric_limits<T>;
  const Kernel kernel{"divide", [](tl::View<const T> in, tl::View<Result> out, tl::Scalar<T> divisor) {
                        auto i = tl::arange(0, 256);
                        tl::store(out(0, i), tl::load(in(i)) / divisor);
                        tl::store(out(1, i), tl::load(in(i)) % divisor);
                      }};
  std::mt19937_64 random(1);
  std::vector<T> values{0,
                        1,
                        2,
                        3,
                        7,
                        static_cast<T>(-1),
                        static_cast<T>(-7),
                        Limits::max(),
                        Limits::max() - 1,
                        Limits::max() / 2 + 1,
                        Limits::min(),
                        Limits::min() + 1};
  while (values.size() < 201) values.push_back(static_cast<T>(random()) >> random() % Limits::digits);
  const Tensor in = Tensor::from(values, {values.size()}, device);
  const Tensor out = Tensor::empty<Result>({2, values.size()}, device);
  for (const T divisor : std::span(values).first(40)) {
    std::vector<Result> expected;
    expected.reserve(2 * values.size());
    for (const __int128_t x : values) expected.push_back(static_cast<Result>(divisor == 0 ? 0 : x / divisor));
    for (const __int128_t x : values) expected.push_back(static_cast<Result>(divisor == 0 ? x : x % divisor));
    kernel.launch(device, 1, in, out, divisor);
    ASSERT_EQ(out.to_vector<Result>(), expected) << "by " << divisor;
  }
}

TEST_P(Math, DivisionByAScalarIsExact) {
  expect_exact_division<int32_t>(device());
  expect_exact_division<int64_t>(device());
  expect_exact_division<uint32_t>(device());
  expect_exact_division<uint64_t>(device());
}

}  // namespace
}  // namespace tilewright::testing
