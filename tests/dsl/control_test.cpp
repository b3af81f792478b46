// Grids, loops, branches and variables.
#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using Control = DeviceTest;
RUN_ON_ALL_DEVICES(Control);

TEST_P(Control, EveryProgramOfALargeGridRunsOnce) {
  const Kernel kernel{"visit", [](tl::Ptr<int32_t> visits) {
                        auto number = tl::program_id(0) +
                                      tl::num_programs(0) *
                                          (tl::program_id(1) + tl::num_programs(1) * tl::program_id(2));
                        tl::atomic_add(visits + number, 1, tl::relaxed);
                      }};
  for (const Grid grid : {Grid{1, 65536}, Grid{1, 1, 65537}, Grid{3, 5, 7}}) {
    const Tensor visits = Tensor::zeros<int32_t>({grid.x * grid.y * grid.z}, device());
    kernel.with({.warps = 1}).launch(device(), grid, visits);
    EXPECT_THAT(visits.to_vector<int32_t>(), Each(1));
  }
  const Tensor untouched = Tensor::zeros<int32_t>({1}, device());
  kernel.launch(device(), 0, untouched);
  kernel.launch(device(), {4, 0}, untouched);
  EXPECT_THAT(untouched.to_vector<int32_t>(), ElementsAre(0));
}

TEST_P(Control, LoopsCarryVariables) {
  const Kernel kernel{"swap", [](tl::Ptr<int64_t> out) {
                        auto i = tl::arange(0, 2);
                        tl::Var a = i;
                        tl::Var b = i + 10;
                        for (auto step : tl::range(3)) {
                          auto old = a + 0;
                          a = b;
                          b = old;
                          tl::Var fresh = tl::zeros<int64_t>(2);
                          tl::if_(step >= 0, [&] { fresh += step + 1; });
                          tl::store(out + 4 + 2 * step + i, fresh);
                        }
                        tl::store(out + i, a);
                        tl::store(out + 2 + i, b);
                      }};
  const Tensor out = Tensor::zeros<int64_t>({10}, device());
  kernel.launch(device(), 1, out);
  EXPECT_THAT(out.to_vector<int64_t>(), ElementsAre(10, 11, 0, 1, 1, 1, 2, 2, 3, 3));
}

TEST_P(Control, RangesCountAsInPython) {
  const Kernel kernel{
      "digits", [](tl::Ptr<int64_t> out, tl::Scalar<int> start, tl::Scalar<int> end, tl::Scalar<int> step) {
        tl::Var digits = 0;
        for (auto i : tl::range(start, end, step)) digits = digits * 10 + i;
        tl::store(out, digits);
      }};
  const Tensor out = Tensor::zeros<int64_t>({}, device());
  for (const auto& [start, end, step, digits] : std::vector<std::array<int, 4>>{
           {1, 8, 3, 147}, {9, 3, -2, 975}, {5, 5, 1, 0}, {5, 1, 1, 0}, {1, 5, 0, 0}}) {
    kernel.launch(device(), 1, out, start, end, step);
    EXPECT_THAT(out.to_vector<int64_t>(), ElementsAre(digits));
  }
}

TEST_P(Control, WhileLoopsBranchesAndExits) {
  const Kernel kernel{"collatz", [](tl::Ptr<int32_t> steps) {
                        tl::Var n = tl::program_id(0);
                        tl::if_(n == 0, [] { tl::return_(); });
                        tl::Var count = 0;
                        tl::while_([&] { return n != 1; },
                                   [&] {
                                     tl::if_(n % 2 == 0, [&] { n /= 2; }).else_([&] { n = 3 * n + 1; });
                                     count += 1;
                                     tl::if_(count == 10, [] { tl::break_(); });
                                   });
                        tl::store(steps + tl::program_id(0), count);
                      }};
  const Tensor steps = filled({8}, -1);
  kernel.launch(device(), 8, steps);
  EXPECT_THAT(steps.to_vector<int32_t>(), ElementsAre(-1, 0, 1, 7, 2, 5, 8, 10));
}

TEST_P(Control, ATileLoopsUntilAllLanesAreDone) {
  const Kernel kernel{"bit_length", [](tl::Ptr<int64_t> out) {
                        auto i = tl::arange(0, 70);
                        tl::Var rest = i;
                        tl::Var bits = tl::zeros<int64_t>(70);
                        tl::while_([&] { return tl::any(rest > 0); },
                                   [&] {
                                     bits += rest > 0;
                                     rest >>= 1;
                                   });
                        tl::store(out + i, bits, tl::all(rest == 0));
                      }};
  const Tensor out = Tensor::zeros<int64_t>({70}, device());
  kernel.launch(device(), 1, out);
  const std::vector<int64_t> bits = out.to_vector<int64_t>();
  for (unsigned i = 0; i < 70; ++i) EXPECT_EQ(bits[i], std::bit_width(i));
}

TEST_P(Control, PointerTilesAdvance) {
  const Kernel kernel{"column_sums", [](tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> rows) {
                        tl::Var row = in + tl::arange(0, 3);
                        tl::Var total = tl::zeros<float>(3);
                        for ([[maybe_unused]] auto n : tl::range(rows)) {
                          total += tl::load(row);
                          row += 3;
                        }
                        tl::store(out + tl::arange(0, 3), total);
                      }};
  const Tensor out = Tensor::zeros<float>({3}, device());
  kernel.launch(device(), 1, counting<float>({4, 3}), out, 4);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(18, 22, 26));
}

TEST_P(Control, AConstexprComesFromARunTimeValue) {
  enum class Sign : int8_t { Minus = -1, Plus = 1 };
  int traces = 0;
  const Kernel kernel{
      "scaled", [&traces](tl::Ptr<double> out, tl::Constexpr<int> N, tl::Constexpr<double> scale,
                          tl::Constexpr<Sign> sign) {
        ++traces;
        tl::store(out, tl::sum(tl::full<double>({N, tl::cdiv(N, 2)}, sign == Sign::Plus ? +scale : -scale)));
      }};
  const Tensor out = Tensor::zeros<double>({}, device());
  for (const int n : {3, 5, 3}) {
    kernel.launch(device(), 1, out, n, 0.5, Sign::Minus);
    EXPECT_THAT(out.to_vector<double>(), ElementsAre(n == 3 ? -3 : -7.5));
  }
  EXPECT_EQ(traces, 2);
}

TEST_P(Control, EverydayCppSpellingsWork) {
  enum { kBlock = 4 };
  const Kernel kernel{
      "spellings", [bias = 0](tl::Ptr<float> out, tl::Constexpr<int> B, tl::Constexpr<bool> wide) mutable {
        ++bias;
        auto i = tl::program_id(0) * kBlock + tl::arange(0, kBlock);
        tl::Var total =
            tl::zeros<float>({tl::minimum(wide ? B : 1, kBlock)}) + tl::full<float>({tw::cdiv(B, 2)}, bias);
        tl::Var count = tl::zeros_like(i);
        tl::if_(wide, [&]() mutable { count++; });
        tl::store(out + i, +total + ++count);
      }};
  const Tensor out = Tensor::zeros<float>(std::array{4}, device());
  for (const bool wide : {true, false}) {
    kernel.launch(device(), 1, out, 8, wide);
    EXPECT_THAT(out.to_vector<float>(), Each(wide ? 3 : 2));
  }
}

TEST_P(Control, ABranchOnContendedMemoryKeepsAProgramTogether) {
  const Kernel kernel{"visit_once", [](tl::Ptr<int32_t> visited, tl::Ptr<int64_t> sums) {
                        auto node = tl::program_id(0) % 7;
                        tl::if_(tl::load(visited + node) == 0, [&] {
                          tl::store(visited + node, 1);
                          tl::store(sums + node, tl::sum(tl::arange(0, 1024)));
                        });
                      }};
  const Tensor sums = Tensor::zeros<int64_t>({7}, device());
  const auto launch = [&] {
    kernel.launch(device(), is_native() ? 50000 : 20, Tensor::zeros<int32_t>({7}, device()), sums);
  };
  // The contention is a race, which the interpreter is there to report.
  EXPECT_THAT(error_of(launch), HasSubstr(is_interpreted() ? "races with the store" : "no error"));
  EXPECT_THAT(sums.to_vector<int64_t>(), Each(1023 * 512));
}

TEST_P(Control, ContinueSkipsTheRestOfAnIteration) {
  const Kernel kernel{"odd", [](tl::Ptr<int64_t> out) {
                        tl::Var sums = tl::zeros<int64_t>(40);
                        for (auto n : tl::range(6)) {
                          tl::if_(n % 2 == 0, [] { tl::continue_(); });
                          sums += n;
                        }
                        tl::Var count = 0;
                        tl::while_([&] { return count < 4; },
                                   [&] {
                                     count += 1;
                                     tl::if_(count < 3, [] { tl::continue_(); });
                                     sums += 100;
                                   });
                        tl::store(out + tl::arange(0, 40), sums);
                      }};
  const Tensor out = filled<int64_t>({40}, 0);
  kernel.launch(device(), 1, out);
  EXPECT_THAT(out.to_vector<int64_t>(), Each(209));
}

}  // namespace
}  // namespace tilewright::testing
