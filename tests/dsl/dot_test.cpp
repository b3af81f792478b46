// tl::dot. Operands are small whole numbers, so every order of summing gives the same bits.
#include "tests/support/devices.hpp"
#include "tests/support/random_pipeline.hpp"
#include "tests/support/seeds.hpp"

namespace tilewright::testing {
namespace {

using Doubles = std::vector<double>;

template <class T>
using Sum = type_of<detail::product_type(dtype_of<T>)>;

Doubles product(const Tensor& a, const Tensor& b) {
  const Doubles left = doubles_of(a);
  const Doubles right = doubles_of(b);
  const int64_t depth = a.size(1);
  const int64_t columns = b.size(1);
  Doubles sums(a.size(0) * columns);
  for (int64_t cell = 0; cell < std::ssize(sums); ++cell) {
    for (int64_t k = 0; k < depth; ++k)
      sums[cell] += left[cell / columns * depth + k] * right[k * columns + cell % columns];
  }
  return sums;
}

// The depth in tiles of K.
template <class T>
const Kernel kMatmul{
    "matmul", [](tl::View<const T> a, tl::View<const T> b, tl::View<tl::As<Sum<T>>> c, tl::Constexpr<int> M,
                 tl::Constexpr<int> N, tl::Constexpr<int> K, tl::Constexpr<tl::InputPrecision> precision) {
      auto row = tl::program_id(0) * M;
      tl::Var<Sum<T>, 2> sums = tl::zeros<Sum<T>>({M, N});
      for (auto k : tl::range(0, a.size(1), K))
        sums = tl::dot(tl::load(a.tile({row, k}, {M, K})), tl::load(b.tile({k, 0}, {K, N})), sums, precision);
      tl::store(c.tile({row, 0}, {M, N}), sums);
    }};

struct Product {
  Shape sizes;  // M, N, K
  Shape tile;
  std::array<bool, 2> transposed = {};
  LaunchOptions options = {};
  tl::InputPrecision precision = tl::ieee;
  std::optional<DType> result = {};
};

class Dot : public DeviceTest {
 protected:
  Tensor matrix(DType type, int64_t rows, int64_t columns, bool transposed = false) {
    const Tensor stored = from_doubles(random_integers(random_, rows * columns, -2, 2), type,
                                       transposed ? Shape{columns, rows} : Shape{rows, columns}, device());
    return transposed ? stored.transpose(0, 1) : stored;
  }

  template <class T>
  void expect_right(const Product& p) {
    const Tensor a = matrix(dtype_of<T>, p.sizes[0], p.sizes[2], p.transposed[0]);
    const Tensor b = matrix(dtype_of<T>, p.sizes[2], p.sizes[1], p.transposed[1]);
    const Tensor c = matrix(p.result.value_or(dtype_of<Sum<T>>), p.sizes[0], p.sizes[1]);
    kMatmul<T>.with(p.options).launch(device(), cdiv(p.sizes[0], p.tile[0]), a, b, c, p.tile[0], p.tile[1],
                                      p.tile[2], p.precision);
    EXPECT_TRUE(doubles_of(c) == product(a, b))
        << to_string(dtype_of<T>) << to_string(p.sizes) << " in tiles of " << to_string(p.tile)
        << ", transposed " << p.transposed[0] << p.transposed[1] << ", " << p.options.warps << " warps, "
        << p.options.stages << " stages";
  }

  std::mt19937 random_{9};
};
RUN_ON_ALL_DEVICES(Dot);

TEST_P(Dot, LargeTilesOfHalvesLieEitherWay) {
  expect_right<bf16>({{72, 64, 200}, {64, 64, 64}, {false, false}, {}, tl::ieee, DType::BF16});
  expect_right<f16>({{128, 120, 88}, {128, 128, 32}, {true, true}, {4, 2}});
  expect_right<f16>({{128, 256, 80}, {128, 256, 16}, {false, true}, {8, 4}, tl::ieee, DType::F16});
  expect_right<bf16>({{64, 192, 136}, {64, 192, 128}, {true, false}, {8, 1}});
}

TEST_P(Dot, SmallTilesOfHalvesLieEitherWay) {
  expect_right<f16>({{40, 24, 72}, {32, 32, 32}, {false, false}, {1, 3}});
  expect_right<bf16>({{48, 40, 56}, {48, 48, 16}, {true, true}, {2, 2}});
}

TEST_P(Dot, AnyExtentIsLegal) {
  expect_right<f16>({{23, 11, 45}, {21, 11, 19}, {false, true}});
  expect_right<bf16>({{70, 61, 10}, {70, 62, 6}, {true, false}});
  expect_right<float>({{9, 37, 13}, {7, 37, 5}, {true, false}});
  expect_right<float>({{2, 1, 3}, {1, 1, 1}});
  expect_right<f16>({{1, 9, 0}, {1, 9, 4}});
}

TEST_P(Dot, FloatsAndDoublesLieEitherWay) {
  expect_right<float>({{130, 64, 40}, {128, 64, 16}, {false, false}, {8, 3}});
  expect_right<float>({{32, 48, 72}, {32, 48, 32}, {true, true}});
  expect_right<double>({{20, 30, 18}, {16, 32, 8}, {false, true}, {2, 2}});
  expect_right<float>({{40, 32, 52}, {32, 32, 32}, {false, false}, {2, 3}, tl::tf32});
  expect_right<float>({{16, 20, 20}, {16, 24, 8}, {true, true}, {1, 2}, tl::tf32});
}

TEST_P(Dot, BytesAddUpIn32Bits) {
  expect_right<int8_t>({{32, 48, 144}, {32, 48, 64}, {false, true}});
  expect_right<int8_t>({{19, 16, 50}, {19, 16, 40}, {true, false}});
  const Tensor c = filled({32, 48}, 0);
  kMatmul<int8_t>.launch(device(), 1, filled<int8_t>({32, 160}, -128),
                         filled<int8_t>({48, 160}, 127).transpose(0, 1), c, 32, 48, 64, tl::ieee);
  EXPECT_THAT(doubles_of(c), Each(-128 * 127 * 160));
}

TEST_P(Dot, WarpgroupsTakeEveryTypeAndWidth) {
  expect_right<f8e4m3>({{70, 48, 160}, {64, 48, 64}, {false, true}});
  expect_right<f8e5m2>({{64, 32, 64}, {64, 32, 32}, {true, false}});
  expect_right<f8e4m3>({{16, 16, 48}, {16, 16, 32}, {false, true}});
  expect_right<int8_t>({{64, 80, 256}, {64, 80, 128}, {false, true}});
  expect_right<float>({{64, 16, 72}, {64, 16, 32}, {false, true}, {}, tl::tf32});
  expect_right<float>({{64, 64, 40}, {64, 64, 16}, {false, false}, {}, tl::tf32});
  expect_right<f16>({{64, 96, 64}, {64, 96, 32}, {true, false}});
}

TEST_P(Dot, WarpsShareOutColumnsToo) {
  expect_right<bf16>({{12, 64, 96}, {16, 64, 32}, {}, {}, tl::ieee, DType::BF16});
  expect_right<f16>({{64, 64, 64}, {64, 64, 32}, {}, {8, 2}});
  expect_right<f16>({{32, 24, 40}, {32, 32, 16}, {false, true}, {4, 3}});
}

TEST_P(Dot, EachMatrixOfABatchHasItsOwnProduct) {
  const Kernel kernel{"batch", [](tl::View<const f16> a, tl::View<const f16> b, tl::View<float> c) {
                        const auto all = c.tile({0, 0, 0}, {3, 16, 8});
                        tl::store(all, tl::dot(tl::load(a.tile({0, 0, 0}, {3, 16, 20})),
                                               tl::load(b.tile({0, 0, 0}, {3, 20, 8})), tl::load(all)));
                      }};
  const Tensor a = matrix(DType::F16, 48, 20).reshape({3, 16, 20});
  const Tensor b = matrix(DType::F16, 60, 8).reshape({3, 20, 8});
  const Tensor c = counting<float>({3, 16, 8});
  kernel.launch(device(), 1, a, b, c);
  Doubles expected;
  for (int n = 0; n < 3; ++n) {
    for (const double sum : product(a.select(0, n), b.select(0, n)))
      expected.push_back(sum + static_cast<double>(expected.size()));
  }
  EXPECT_TRUE(doubles_of(c) == expected);
}

// Windows that start before the tensor or end within a piece of 16 bytes, and rows that repeat or run
// backwards.
TEST_P(Dot, PipelinedLoadsHeedEveryMaskAndStride) {
  const Kernel kernel{
      "windows", [](tl::Ptr<const f16> a, tl::Ptr<const f16> b, tl::Ptr<float> out, tl::Scalar<int> stride,
                    tl::Scalar<int> top, tl::Scalar<int> rows, tl::Scalar<int> depth) {
        auto row = tl::expand_dims(top + tl::arange(0, 64), 1);
        auto middle = a + tl::where(stride < 0, 63 * 256, 0);
        tl::Var sums = tl::zeros<float>({64, 16});
        for (auto start : tl::range(-24, 256, 128)) {
          auto k = start + tl::arange(0, 128);
          auto exists = k >= 0 && k < depth;
          sums += tl::dot(
              tl::load(middle + row * stride + k, exists && row >= 0 && row < rows),
              tl::load(b + tl::expand_dims(k, 1) * 16 + tl::arange(0, 16), tl::expand_dims(exists, 1)));
        }
        tl::store(out + (row - top) * 16 + tl::arange(0, 16), sums);
      }};
  const Tensor a = matrix(DType::F16, 64, 256);
  const Tensor b = matrix(DType::F16, 256, 16);
  const Doubles cells = doubles_of(a);
  for (const auto [stride, top, rows, depth] :
       std::initializer_list<std::array<int, 4>>{{256, 0, 64, 256},
                                                 {256, -5, 64, 200},
                                                 {256, 30, 64, 203},
                                                 {256, -9, 20, 16},
                                                 {0, 0, 50, 64},
                                                 {-256, 0, 60, 256},
                                                 {256, 70, 64, 256}}) {
    Doubles left(cells.size());
    for (int row = std::max(top, 0); row < std::min(rows, top + 64); ++row)
      std::copy_n(&cells[(stride < 0 ? 63 * 256 : 0) + row * stride], depth,
                  &left[(row - top) * size_t{256}]);
    const Tensor out = filled({64, 16}, 1.0F);
    kernel.launch(device(), 1, a, b, out, stride, top, rows, depth);
    EXPECT_TRUE(doubles_of(out) == product(tensor(left, {64, 256}), b))
        << stride << " " << top << " " << rows << " " << depth;
  }
}

TEST_P(Dot, FloatsAreStrictUnlessTf32IsAllowed) {
  const float fine = 1 + 0x1p-20F;
  const Tensor c = filled({32, 32}, 0.0F);
  const auto square = [&](tl::InputPrecision precision) {
    kMatmul<float>.with({2, 3}).launch(device(), 1, filled({32, 4}, fine), filled({4, 32}, 1.0F), c, 32, 32,
                                       32, precision);
    return doubles_of(c);
  };
  EXPECT_THAT(square(tl::ieee), Each(4 * fine));
  EXPECT_THAT(square(tl::tf32), Each(device().kind() == DeviceKind::Cuda ? 4 : 4 * fine));
}

TEST_P(Dot, PaddingIsNoPartOfTheResult) {
  const Kernel kernel{
      "peaks", [](tl::View<const f16> a, tl::View<float> out) {
        auto x = tl::load(a.tile({0, 0}, {5, 3}));
        auto sums = tl::dot(
            1 / x, tl::trans(-x));  // where a zero were added to the depth, its reciprocal would give NaN
        tl::store(out.tile({0, 0}, 5), tl::max(sums, 0));
        tl::store(out.tile({1, 0}, 5), tl::sum(sums, 1));
      }};
  const Tensor out = filled({2, 5}, 0.0F);
  kernel.launch(device(), 1, filled({5, 3}, f16(2)), out);
  EXPECT_THAT(doubles_of(out), ElementsAre(-3, -3, -3, -3, -3, -15, -15, -15, -15, -15));
}

TEST_P(Dot, SumsAreReducedScaledAndMultipliedAgain) {
  const Kernel kernel{"chain", [](tl::View<const f16> a, tl::View<const f16> b, tl::View<float> out) {
                        auto left = tl::load(a.tile({0, 0}, {64, 16}));
                        tl::Var sums = tl::zeros<float>({64, 64});
                        for (auto step : tl::range(0, 3)) {
                          auto scores = tl::dot(left, tl::trans(tl::load(b.tile({64 * step, 0}, {64, 16}))));
                          auto is_peak = tl::cast<f16>(scores == tl::max(scores, 1, tl::keep_dims));
                          sums = tl::dot(is_peak, tl::load(b.tile({64 * step, 0}, {64, 64})), sums * 2);
                        }
                        tl::store(out.tile({0, 0}, {64, 64}), sums);
                      }};
  const Tensor a = matrix(DType::F16, 64, 16);
  const Tensor b = matrix(DType::F16, 192, 64);
  Doubles expected(size_t{64} * 64);
  for (int64_t step = 0; step < 3; ++step) {
    const Tensor rows = b.slice(0, 64 * step, 64 * step + 64);
    Doubles scores = product(a, rows.slice(1, 0, 16).transpose(0, 1));
    for (auto row = scores.begin(); row != scores.end(); row += 64)
      std::transform(row, row + 64, row,
                     [peak = *std::max_element(row, row + 64)](double x) { return x == peak ? 1 : 0; });
    std::ranges::transform(expected, product(tensor(scores, {64, 64}), rows), expected.begin(),
                           [](double old, double more) { return 2 * old + more; });
  }
  const Tensor out = filled({64, 64}, 0.0F);
  kernel.launch(device(), 1, a, b, out);
  EXPECT_TRUE(doubles_of(out) == expected);
}

TEST_P(Dot, SumsGoThroughAnyOtherOperation) {
  const Kernel kernel{"uses", [](tl::View<const bf16> a, tl::View<float> out) {
                        auto x = tl::load(a.tile({0, 0}, {32, 32}));
                        tl::Var sums = tl::dot(x, x);
                        for ([[maybe_unused]] auto step : tl::range(2)) {
                          auto before = sums.get();
                          sums = tl::dot(tl::cast<float>(x), tl::cast<float>(x), tl::trans(sums));
                          tl::atomic_add(out.tile({0, 0, 0}, {32, 32}), sums - before, tl::relaxed);
                        }
                        tl::store(out.tile({1, 0, 0}, {32, 32}), tl::cumsum(sums, 1));
                      }};
  const Tensor a = matrix(DType::BF16, 32, 32);
  const Doubles p = product(a, a);
  Doubles expected(2 * p.size());
  for (size_t n = 0; n < p.size(); ++n) {
    expected[n] = p[n] + p[n % 32 * 32 + n / 32];
    expected[p.size() + n] = expected[n] + p[n] + (n % 32 > 0 ? expected[p.size() + n - 1] : 0);
  }
  const Tensor out = filled({2, 32, 32}, 0.0F);
  kernel.launch(device(), 1, a, out);
  EXPECT_TRUE(doubles_of(out) == expected);
}

TEST_P(Dot, ProductsOfDifferentKindsShareAVariable) {
  const Kernel kernel{"mixed", [](tl::View<const f16> a, tl::View<const float> b, tl::View<float> out) {
                        auto halves = tl::load(a.tile({0, 0}, {32, 32}));
                        auto floats = tl::load(b.tile({0, 0}, {32, 32}));
                        tl::Var sums = tl::dot(halves, halves, tl::trans(tl::dot(halves, halves)));
                        for ([[maybe_unused]] auto step : tl::range(2)) {
                          sums += tl::dot(halves, halves);
                          sums += tl::dot(floats, floats);
                          sums += tl::dot(floats, tl::trans(floats));
                        }
                        tl::store(out.tile({0, 0}, {32, 32}), sums + tl::trans(sums));
                      }};
  const Tensor a = matrix(DType::F16, 32, 32);
  const Tensor b = matrix(DType::F32, 32, 32);
  const std::array terms{product(a, a), product(b, b), product(b, b.transpose(0, 1))};
  Doubles expected(terms[0].size());
  for (size_t n = 0; n < expected.size(); ++n) {
    for (const size_t cell : {n, n % 32 * 32 + n / 32})
      expected[n] += 4 * terms[0][cell] + 2 * terms[1][cell] + 2 * terms[2][cell];
  }
  const Tensor out = filled({32, 32}, 0.0F);
  kernel.launch(device(), 1, a, b, out);
  EXPECT_TRUE(doubles_of(out) == expected);
}

// Pointers that advance, rows through an index, a loop that runs again, and one that is left early.
TEST_P(Dot, LoadsRunAheadOnlyWhereTheirAddressesAreKnown) {
  const Kernel kernel{"loops", [](tl::Ptr<const f16> a, tl::Ptr<const int32_t> order, tl::Ptr<f16> b,
                                  tl::Ptr<float> out, tl::Constexpr<int> kind) {
                        auto cell = tl::expand_dims(tl::arange(0, 64), 1) * 64 + tl::arange(0, 64);
                        auto depth = tl::arange(0, 16);
                        tl::Var sums = tl::zeros<float>({64, 64});
                        for ([[maybe_unused]] auto round : tl::range(2)) {
                          tl::Var left = a + tl::expand_dims(tl::arange(0, 64), 1) * 64 + depth + 48;
                          tl::Var skipped = 0;
                          for (auto k : tl::range(48, -1, -16)) {
                            auto x = tl::load(left);
                            left += -16;
                            auto row = tl::load(order + k + skipped + depth);
                            sums +=
                                tl::dot(x, tl::load(b + tl::expand_dims(row, 1) * 64 + tl::arange(0, 64)));
                            if (kind == 1) tl::if_(k == 32, [&] { skipped -= 16; });
                            if (kind == 1) tl::if_(k == 16, [&] { tl::break_(); });
                            if (kind == 2) tl::store(b + cell, -tl::load(b + cell));
                          }
                        }
                        tl::store(out + cell, sums);
                      }};
  const std::vector<int32_t> order = random_integers<int32_t>(random_, 64, 0, 63);
  const Tensor a = matrix(DType::F16, 64, 64);
  const Tensor b = matrix(DType::F16, 64, 64);
  const Doubles rows = doubles_of(b);
  for (int kind = 0; kind < 3; ++kind) {
    Doubles right(rows.size());
    for (int k = kind == 1 ? 16 : 0; k < 64; ++k) {
      const int sign = kind == 2 && k / 16 % 2 == 0 ? -2 : 2;
      for (int n = 0; n < 64; ++n)
        right[k * 64 + n] = sign * rows[order[kind == 1 && k < 32 ? k - 16 : k] * 64 + n];
    }
    const Tensor out = filled({64, 64}, 0.0F);
    kernel.launch(device(), 1, a, tensor(order), b, out, kind);
    EXPECT_TRUE(doubles_of(out) == product(a, tensor(right, {64, 64}))) << kind;
  }
}

TEST_P(Dot, AnOperandThatIsAllMaskedNeedsNoMemory) {
  const Kernel kernel{"none", [](tl::Ptr<const f16> a, tl::Scalar<int64_t> rows, tl::View<float> out) {
                        auto row = tl::expand_dims(tl::arange(0, 64), 1);
                        tl::Var sums = tl::zeros<float>({64, 64}) + 1;
                        for (auto k : tl::range(0, 256, 64)) {
                          auto tile = tl::load(a + row * 256 + k + tl::arange(0, 64), row < rows);
                          sums += tl::dot(tile, tl::trans(tile));
                        }
                        tl::store(out.tile({0, 0}, {64, 64}), sums);
                      }};
  const Tensor out = filled({64, 64}, 0.0F);
  kernel.launch(device(), 1, Tensor::empty<f16>({0}, device()), 0, out);
  EXPECT_THAT(out.to_vector<float>(), Each(1));
}

// TILEWRIGHT_RANDOM_DOTS asks for more of them.
TEST_P(Dot, RandomProductsAreRight) {
  const char* wanted = std::getenv("TILEWRIGHT_RANDOM_DOTS");

  const auto extent = [&](int most) {
    return static_cast<int64_t>(random_() % 2 == 0 ? 1 + random_() % most : most >> random_() % 4);
  };
  for (int n = 0; n < (wanted != nullptr ? std::stoi(wanted) : 5); ++n) {
    const Shape tile{extent(128), extent(128), extent(64)};
    const int64_t unit = 1 << random_() % 5;
    const auto size = [&](int64_t most) {
      return std::max<int64_t>(1, static_cast<int64_t>(random_() % (most + 1)) / unit * unit);
    };
    const int warps = std::max(1 << random_() % 4,
                               static_cast<int>(detail::next_power_of_two(cdiv(tile[0] * tile[1], 4096))));
    Product p{{size(2 * tile[0]), random_() % 2 == 0 ? tile[1] : size(tile[1]), size(5 * tile[2])},
              tile,
              {random_() % 2 == 0, random_() % 2 == 0},
              {warps, static_cast<int>(1 + random_() % 4)},
              random_() % 2 == 0 ? tl::ieee : tl::tf32};
    if (n % 5 == 0) p.result = DType::F16;
    detail::visit_dtype(detail::type_list<f16, bf16, float, double, int8_t>,
                        std::array{DType::F16, DType::BF16, DType::F32, DType::F64, DType::I8}[n % 5],
                        [&]<class T> { expect_right<T>(p); });
  }
}

// TILEWRIGHT_RANDOM_PIPELINES=FIRST:COUNT runs other seeds.
TEST_P(Dot, RandomPipelinesAgreeWithTheInterpreter) {
  if (is_interpreted()) GTEST_SKIP() << "it is the reference";
  const unsigned count = GetParam() == "host_cuda" ? 6 : GetParam() == "gpu" ? 60 : 3;
  for (const unsigned seed : seeds_from("TILEWRIGHT_RANDOM_PIPELINES", count)) {
    SCOPED_TRACE(seed);
    EXPECT_NO_THROW(
        EXPECT_TRUE(run_random_pipeline(seed, device()) == run_random_pipeline(seed, Device::interpreter())));
  }
}

TEST(DotMistakes, ShapesThatDisagreeAreNamed) {
  const Kernel kernel{"bad", [] { tl::dot(tl::zeros<float>({4, 3}), tl::zeros<float>({5, 2})); }};
  EXPECT_THAT(message_of([&] { kernel.launch(Device::interpreter(), 1); }),
              HasSubstr("dot: shape [4, 3] has 3 columns, but shape [5, 2] has 5 rows"));
}

}  // namespace
}  // namespace tilewright::testing
