// Loads, stores, masks, views, and the order in which they take effect.
#include <numeric>

#include "tests/support/guarded_memory.hpp"
#include "tests/support/sample_kernels.hpp"

namespace tilewright::testing {
namespace {

using Memory = DeviceTest;
RUN_ON_ALL_DEVICES(Memory);

TEST_P(Memory, TheSampleSpmmRuns) {
  const Tensor c = Tensor::zeros<float>({3, 2}, device());
  spmm_atomic.launch(device(), Grid{cdiv(3 * 2, 1024)}, tensor<int64_t>({0, 1, 2, 1, 2, 1}, {2, 3}),
                     tensor<float>({1, 2, 3, 4, 5, 6}, {3, 2}), c, 3, 2, 1024);
  EXPECT_THAT(c.to_vector<float>(), ElementsAre(0, 0, 6, 8, 3, 4));
}

TEST(StreamedStores, FillRowsOfAnyAlignmentAndNothingElse) {
  const Kernel kernel{"number_rows", [](tl::View<int32_t> out) {
                        auto column = tl::arange(0, 128);
                        tl::store(out(tl::program_id(0), column), tl::program_id(0) * 1000 + column);
                      }};
  // Larger than any cache, though only its first pages are touched.
  constexpr int64_t kRows = int64_t{1} << 24;
  constexpr int64_t kPitch = 101;
  for (const int width : {96, 100}) {  // only the first fills whole lines
    const std::shared_ptr<void> pages = map_pages(kRows * kPitch * 4, PROT_READ | PROT_WRITE);
    const Tensor whole = Tensor::wrap(pages.get(), DType::I32, {kRows, kPitch}, {kPitch, 1}, Device::cpu());
    kernel.launch(Device::cpu(), 500, whole.slice(1, 0, width));
    std::vector<int32_t> expected(501 * kPitch);
    for (int n = 0; n < 500 * width; ++n)
      expected[n / width * kPitch + n % width] = n / width * 1000 + n % width;
    EXPECT_TRUE(whole.slice(0, 0, 501).to_vector<int32_t>() == expected) << width;
  }
}

TEST_P(Memory, AMaskMayVaryInsideAVector) {
  const Kernel kernel{"sevens", [](tl::Ptr<float> prefix, tl::Ptr<float> odd) {
                        auto i = tl::arange(0, 8);
                        tl::store(prefix + i, 7, i < 3);
                        tl::store(odd + i, 7, i % 2 == 1);
                      }};
  const Tensor prefix = filled({8}, -1.0F);
  const Tensor odd = filled({8}, -1.0F);
  kernel.launch(device(), 1, prefix, odd);
  EXPECT_THAT(prefix.to_vector<float>(), ElementsAre(7, 7, 7, -1, -1, -1, -1, -1));
  EXPECT_THAT(odd.to_vector<float>(), ElementsAre(-1, 7, -1, 7, -1, 7, -1, 7));
}

TEST_P(Memory, AStoreIsWholeBeforeTheNextAccess) {
  const Kernel kernel{"steps",
                      [](tl::Ptr<int> cells, tl::Ptr<int> shifted, tl::Ptr<int> last, tl::Ptr<int> old) {
                        auto i = tl::arange(0, 64);
                        tl::store(cells + i, i);
                        tl::store(shifted + i, tl::load(cells + i + 1));
                        tl::store(cells + i + 1, -i);
                        tl::store(cells + i, 2 * i);
                        tl::store(last + i, tl::load(cells + 63));
                        tl::store(old + i, tl::load(cells + (63 - i)));
                        tl::store(cells + i, 7);
                      }};
  const Tensor all = Tensor::zeros<int>({4, 65}, device());
  kernel.launch(device(), 1, all.select(0, 0), all.select(0, 1), all.select(0, 2), all.select(0, 3));
  std::vector<int> expected(size_t{4} * 65);
  for (int i = 0; i < 64; ++i) {
    expected[i] = 7;
    expected[65 + i] = (i + 1) % 64;
    expected[130 + i] = 126;
    expected[195 + i] = 2 * (63 - i);
  }
  expected[64] = -63;
  EXPECT_EQ(all.to_vector<int>(), expected);
}

TEST_P(Memory, MaskedLanesTouchNothing) {
  const Kernel kernel{"stencil", [](tl::Ptr<const f16> in, tl::Ptr<f16> out, tl::Scalar<int> n) {
                        auto i = tl::arange(0, 1024);
                        const auto at = [&](auto j) { return tl::load(in + j, j >= 0 && j < n); };
                        tl::store(out + i, at(i - 1) + at(i) + at(i + 1), i < n);
                      }};
  for (const Guard side : {Guard::Before, Guard::After}) {
    const Tensor out = guarded(std::vector<f16>(4), side, device());
    kernel.launch(device(), 1, guarded(std::vector{f16(1), f16(2), f16(3), f16(4)}, side, device()), out, 4);
    EXPECT_THAT(doubles_of(out), ElementsAre(3, 6, 9, 7));
  }
}

TEST_P(Memory, EveryTailLengthEndsAtTheBuffer) {
  const Kernel kernel{"widen", [](tl::Ptr<const int8_t> in, tl::Ptr<float> out, tl::Scalar<int> n) {
                        auto i = tl::arange(0, 512);
                        tl::store(out + i, tl::load(in + i, i < n) * 2, i < n);
                      }};
  for (int n = 1; n <= 35; ++n) {
    const Tensor out = guarded(std::vector<float>(n), Guard::After, device());
    kernel.launch(device(), 1, guarded(std::vector<int8_t>(n, -3), Guard::After, device()), out, n);
    EXPECT_THAT(out.to_vector<float>(), Each(-6)) << n;
  }
}

using KnownTails = DeviceTest;
RUN_ON(KnownTails, "cpu", "cpu_narrow");

TEST_P(KnownTails, FillTheirRowAndNothingElse) {
  const auto check = [&]<class T>(T untouched) {
    constexpr int kLengths = 32 / sizeof(T);
    constexpr int kPitch = 2 * kLengths + 1;
    const Kernel kernel{"copy_rows", [](tl::Ptr<const T> in, tl::Ptr<T> out) {
                          for (int row = 0; row < kLengths; ++row) {
                            auto column = tl::arange(0, kLengths + 1 + row);
                            tl::store(out + row * kPitch + column, tl::load(in + column));
                          }
                        }};
    std::vector<T> numbers(kPitch);
    std::iota(numbers.begin(), numbers.end(), T{1});
    std::vector<T> expected(size_t{kLengths} * kPitch, untouched);
    const Tensor out = tensor(expected);
    for (int row = 0; row < kLengths; ++row)
      std::copy_n(numbers.begin(), kLengths + 1 + row, expected.begin() + row * kPitch);
    kernel.launch(device(), 1, tensor(numbers), out);
    EXPECT_EQ(out.to_vector<T>(), expected);
  };
  check(int8_t{-1});
  check(int16_t{-1});
  check(-1.0F);
  check(-1.0);
}

TEST_P(Memory, ALoadedRowNumberImpliesNoAlignment) {
  const Kernel kernel{"add_row", [](tl::Ptr<const int64_t> row, tl::Ptr<float> out, tl::Scalar<int> width) {
                        auto f = tl::arange(0, 512);
                        tl::atomic_add(out + tl::load(row) * width + f, 1, f < width, tl::relaxed);
                      }};
  const Tensor out = Tensor::zeros<float>({2, 5}, device());
  kernel.launch(device(), 1, tensor<int64_t>({1}), out, 5);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(0, 0, 0, 0, 0, 1, 1, 1, 1, 1));
}

TEST_P(Memory, OffsetsDoNotWrapAt32Bits) {
  constexpr int kStride = 1 << 30;
  constexpr int64_t kBytes = 2 * int64_t{kStride} + 1;
  const Kernel poke{"poke", [](tl::Ptr<uint8_t> cell) { tl::store(cell, 42); }};
  const Kernel peek{"peek", [](tl::Ptr<const uint8_t> rows, tl::Ptr<const int32_t> index,
                               tl::Ptr<uint8_t> out, tl::Scalar<int> stride) {
                      auto i = tl::arange(0, 2);
                      tl::store(out + i, tl::load(rows + tl::load(index + i) * stride));
                    }};
  const std::shared_ptr<void> pages = map_pages(kBytes, PROT_READ | PROT_WRITE);
  const Tensor rows = device().backend().uses_host_memory()
                          ? Tensor::wrap(pages.get(), DType::U8, {kBytes}, {1}, device())
                          : Tensor::empty<uint8_t>({kBytes}, device());
  const Tensor out = Tensor::zeros<uint8_t>({2}, device());
  poke.launch(device(), 1, rows.select(0, kBytes - 1));
  peek.launch(device(), 1, rows, tensor<int32_t>({2, 2}), out, kStride);
  EXPECT_THAT(out.to_vector<uint8_t>(), ElementsAre(42, 42));
}

TEST_P(Memory, EffectsHappenInOrder) {
  const Kernel kernel{"reverse_twice", [](tl::Ptr<int32_t> cells, tl::Ptr<int32_t> before) {
                        auto i = tl::arange(0, 300);
                        auto old = tl::load(cells + i);
                        tl::store(cells + 299 - i, old + 1000);
                        tl::store(cells + i, tl::load(cells + 299 - i) * 2);
                        tl::store(before + i, old);
                      }};
  const Tensor cells = counting<int32_t>({300});
  const Tensor before = Tensor::zeros<int32_t>({300}, device());
  kernel.launch(device(), 1, cells, before);
  std::vector<int32_t> expected(300);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(before.to_vector<int32_t>(), expected);
  for (int32_t& value : expected) value = (value + 1000) * 2;
  EXPECT_EQ(cells.to_vector<int32_t>(), expected);
}

TEST_P(Memory, OverlappingArgumentsKeepTheOrder) {
  const Kernel kernel{"copy", [](tl::Ptr<const int32_t> from, tl::Ptr<int32_t> to) {
                        auto i = tl::arange(0, 200);
                        tl::store(to + i, tl::load(from + i));
                      }};
  kernel.launch(device(), 1, counting<int32_t>({200}), counting<int32_t>({200}));
  const Tensor cells = counting<int32_t>({201});
  kernel.launch(device(), 1, cells, cells.slice(0, 1, 201));
  EXPECT_EQ(cells.slice(0, 1, 201).to_vector<int32_t>(), counting<int32_t>({200}).to_vector<int32_t>());
}

TEST_P(Memory, PointersCanBeChosenAndSwapped) {
  const Kernel kernel{"ping_pong", [](tl::Ptr<float> a, tl::Ptr<float> b, tl::Ptr<float> mixed) {
                        auto i = tl::arange(0, 4);
                        tl::Var from = a;
                        tl::Var to = b;
                        for ([[maybe_unused]] auto step : tl::range(3)) {
                          tl::store(to + i, tl::load(from + 3 - i) + 10);
                          const tl::Var old = from;
                          from = to;
                          to = old;
                        }
                        tl::store(mixed + i, tl::load(tl::where(i < 2, a, b) + i));
                      }};
  const Tensor mixed = Tensor::zeros<float>({4}, device());
  kernel.launch(device(), 1, counting<float>({4}), Tensor::zeros<float>({4}, device()), mixed);
  EXPECT_THAT(mixed.to_vector<float>(), ElementsAre(20, 21, 31, 30));
}

TEST_P(Memory, ViewsCarryRankSizesAndStrides) {
  const Kernel kernel{"gather_3d", [](tl::View<const float> in, tl::View<float> out) {
                        auto i = tl::expand_dims(tl::expand_dims(tl::arange(0, 3), 1), 2);
                        auto j = tl::expand_dims(tl::arange(0, 5), 1);
                        auto k = tl::arange(0, 7);
                        auto mask = i < in.size(0) && j < in.size(1) && k < in.size(-1);
                        tl::store(out.at(i, j, k), tl::load(in.at(i, j, k), mask) + in.numel() * in.rank(),
                                  mask);
                      }};
  for (const Tensor& in :
       {counting<float>({2, 4, 6}), counting<float>({6, 8, 3}).permute({2, 1, 0}).slice(1, 1, 8, 2)}) {
    const Tensor out = Tensor::zeros<float>(in.shape(), device());
    kernel.launch(device(), 1, in, out);
    std::vector<float> expected = in.to_vector<float>();
    for (float& value : expected) value += static_cast<float>(3 * in.numel());
    EXPECT_EQ(out.to_vector<float>(), expected);
  }
}

TEST_P(Memory, ACheckReportsAndCarriesOn) {
  const Kernel kernel{"positive", [](tl::Ptr<const float> in, tl::Ptr<float> out) {
                        auto i = tl::program_id(0) * 2 + tl::arange(0, 2);
                        auto x = tl::load(in + i);
                        tl::check(x > 0, "\"in\"[{}] is {} ({}, {}) */ %s \\", i, x, tl::cast<f16>(x),
                                  x < -1);
                        tl::store(out + i, x);
                      }};
  const Tensor out = Tensor::zeros<float>({4}, device());
  EXPECT_THAT(
      error_of([&] {
        kernel.launch(device(), 2, tensor<float>({1, -2.5F, 3, 4}), out);
      }),
      AllOf(HasSubstr("positive: \"in\"[1] is -2.5 (-2.5, true) */ %s \\"), HasSubstr("memory_test.cpp")));
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(1, -2.5F, 3, 4));
  EXPECT_EQ(error_of([&] { kernel.launch(device(), 2, filled({4}, 1.0F), out); }), "no error");
}

TEST(Interpreter, NamesAnAccessOutsideItsBuffer) {
  const Kernel kernel{
      "overrun", [](tl::Ptr<float> out) { tl::store(out + tl::program_id(0) * 4 + tl::arange(0, 4), 1); }};
  const Device device = Device::interpreter();
  EXPECT_THAT(message_of([&] { kernel.launch(device, 2, Tensor::zeros<float>({6}, device)); }),
              AllOf(HasSubstr("memory_test.cpp:"),
                    HasSubstr("in kernel overrun, program (1, 0, 0), lane [2]: store at offset 6 is outside "
                              "argument 1, which has 6 elements")));
}

}  // namespace
}  // namespace tilewright::testing
