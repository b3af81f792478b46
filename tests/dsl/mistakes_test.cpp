// A mistake in a kernel gets one worded message: from the C++ compiler for types and ranks, and from the
// trace for the rest.
#include "backends/cpu/compiler.hpp"
#include "backends/runtime/process.hpp"
#include "backends/runtime/system.hpp"
#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

std::string trace_error(const std::function<void(tl::Ptr<float>)>& body) {
  const Device device = Device::interpreter();
  return message_of([&] { Kernel("faulty", body).launch(device, 1, Tensor::zeros<float>({64}, device)); });
}

TEST(TraceMistakes, ExtentsThatDisagreeNameTheOperatorsLine) {
  int line = 0;
  const std::string error = trace_error([&](auto out) {
    auto sum = tl::arange(0, 4) + tl::arange(0, 8);
    line = __LINE__ - 1;
    tl::store(out + sum, 1);
  });
  EXPECT_THAT(error, HasSubstr("mistakes_test.cpp:" + std::to_string(line) +
                               ": in kernel faulty: add: shapes [4] and [8] do not broadcast"));
}

TEST(TraceMistakes, Shapes) {
  EXPECT_THAT(trace_error([](auto out) { tl::store(out + tl::arange(0, 1), tl::arange(0, 8)); }),
              HasSubstr("store: shape [8] does not broadcast to [1]"));
  EXPECT_THAT(trace_error([](auto) { tl::arange(4, 4); }),
              HasSubstr("arange(4, 4): the end must lie beyond the start"));
  EXPECT_THAT(trace_error([](auto) { tl::zeros<float>(3, 0); }), HasSubstr("extents must be at least 1"));
  EXPECT_THAT(trace_error([](auto) {
                tl::zeros<float>({1 << 20, 1 << 20});
              }),
              HasSubstr("exceeds the limit of 16777216 elements"));
  EXPECT_THAT(trace_error([](auto) { tl::sum(tl::arange(0, 4), 1); }),
              HasSubstr("axis is 1, but must be from -1 to 0"));
  EXPECT_THAT(trace_error([](auto) { tl::program_id(3); }), HasSubstr("a grid has axes 0, 1 and 2"));
  EXPECT_THAT(trace_error([](auto) { tl::Var(tl::zeros<float>(4)) = tl::zeros<float>(5); }),
              HasSubstr("shape [5] does not broadcast to [4]"));
}

TEST(TraceMistakes, Rearrangements) {
  const auto tile = [] { return tl::zeros<float>(3, 4); };
  EXPECT_THAT(trace_error([&](auto) {
                tl::reshape(tile(), {5, -1});
              }),
              HasSubstr("reshape: shape [3, 4] has 12 elements, which do not fill shape [5, -1]"));
  EXPECT_THAT(trace_error([&](auto) {
                tl::permute(tile(), {1, -1});
              }),
              HasSubstr("permute: the order [1, -1] names an axis twice"));
  EXPECT_THAT(trace_error([&](auto) { tl::slice(tile(), 1, 2, 5); }),
              HasSubstr("slice: 2 up to 5 is empty or outside axis 1 of shape [3, 4]"));
  EXPECT_THAT(trace_error([&](auto) { tl::select(tile(), 0, 3); }),
              HasSubstr("select: index 3 is outside axis 0"));
  EXPECT_THAT(trace_error([&](auto) { tl::cat(tile(), tl::trans(tile())); }),
              HasSubstr("cat: shapes [3, 4] and [4, 3] may differ only along axis 0"));
  EXPECT_THAT(trace_error([&](auto) { tl::split(tile()); }),
              HasSubstr("split: the last extent of shape [3, 4] must be 2"));
  EXPECT_THAT(trace_error([&](auto) { tl::gather(tile(), tl::zeros<int>(2, 9), 1); }),
              HasSubstr("gather's index: shape [2, 9] does not broadcast to [3, 9]"));
}

TEST(TraceMistakes, CollectivesScratchAndMessages) {
  EXPECT_THAT(trace_error([](auto) { tl::histogram(tl::arange(0, 4), 0); }),
              HasSubstr("histogram: there are 0 bins"));
  EXPECT_THAT(trace_error([](auto) { tl::cumsum(tl::arange(0, 4), 1); }), HasSubstr("scan: axis is 1"));
  EXPECT_THAT(trace_error([](auto) {
                tl::reduce(tl::arange(0, 4), 0, [](auto a, auto b) {
                  tl::if_(a < b, [] {});
                  return a;
                });
              }),
              HasSubstr("a combining function can only compute on scalars, but it has `if`"));
  EXPECT_THAT(trace_error([](auto) {
                tl::associative_scan(tl::arange(0, 4), 0,
                                     [](auto a, auto b) { return tl::max(tl::join(a, b)); });
              }),
              HasSubstr("a combining function can only compute on scalars"));
  EXPECT_THAT(trace_error([](auto) { tl::static_check(false, "BLOCK {} is odd"); }),
              HasSubstr("in kernel faulty: BLOCK {} is odd"));
  EXPECT_THAT(trace_error([](auto out) {
                tl::store(tl::where(tl::program_id(0) == 0, out, tl::scratch<float>(1)), 1);
              }),
              HasSubstr("one pointer cannot choose between scratch memory and an argument"));
  EXPECT_THAT(trace_error([](auto) { tl::device_print("{} and {}", 1); }),
              HasSubstr("device_print: the message has more {} than the 1 values"));
}

TEST(TraceMistakes, ALiteralMustFitAnUnsignedTile) {
  EXPECT_THAT(trace_error([](auto out) { tl::store(out, tl::cast<uint8_t>(tl::program_id(0)) < 300); }),
              HasSubstr("300 does not fit in u8"));
}

TEST(TraceMistakes, AValueCannotLeaveItsRegion) {
  EXPECT_THAT(trace_error([](auto out) {
                std::optional<tl::Scalar<float>> last;
                for (auto i : tl::range(4)) last.emplace(tl::load(out + i));
                tl::store(out, last.value());
              }),
              HasSubstr("is used outside its loop or branch; carry it out in a tl::Var"));

  std::optional<tl::Ptr<float>> kept;
  EXPECT_EQ(trace_error([&](auto out) { kept.emplace(out); }), "no error");
  EXPECT_THAT(trace_error([&](auto) { tl::store(kept.value(), 1); }), HasSubstr("belongs to another kernel"));
  EXPECT_THAT(message_of([] { tl::arange(0, 4); }), HasSubstr("can only be used inside a kernel"));
}

TEST(TraceMistakes, ControlFlow) {
  const auto left_early = HasSubstr("a C++ break or return left this tl::range");
  EXPECT_THAT(trace_error([](auto out) {
                for ([[maybe_unused]] auto i : tl::range(4)) break;
                tl::store(out, 1);
              }),
              left_early);
  EXPECT_THAT(trace_error([](auto) {
                for ([[maybe_unused]] auto i : tl::range(4)) return;
              }),
              left_early);
  EXPECT_THAT(trace_error([](auto) { tl::break_(); }), HasSubstr("break_ stands outside any tl::range"));
  EXPECT_THAT(trace_error([](auto out) {
                for (auto i : tl::range(0, 4, 0)) tl::store(out, i);
              }),
              HasSubstr("range: the step is 0"));
}

TEST(TraceMistakes, AnEndlessChainIsRefused) {
  EXPECT_THAT(trace_error([](auto out) {
                std::vector<tl::Scalar<float>> chain{tl::load(out)};
                for (int n = 0; n < 20000; ++n) chain.emplace_back(chain.back() * 1.5F);
                tl::store(out, chain.back());
              }),
              HasSubstr("more than 2048 operations deep"));
}

using OversizedTile = DeviceTest;
RUN_ON_COMPILED_DEVICES(OversizedTile);

TEST_P(OversizedTile, IsRefusedWithTheLimit) {
  const Kernel kernel{"huge", [](tl::Ptr<float> cells) {
                        auto i = tl::arange(0, 1 << 20);
                        tl::store(cells + i, tl::load(cells + i) + 1);
                      }};
  EXPECT_THAT(error_of([&] { kernel.launch(device(), 1, Tensor::zeros<float>({1 << 20}, device())); }),
              AllOf(HasSubstr("kernel huge: its tiles need 4194304 bytes"), HasSubstr("but the limit is")));
}

TEST(TileLimit, WhatTheCompilerChoosesToKeepDoesNotCount) {
  const Kernel kernel{"nearly_full", [](tl::Ptr<float> out) {
                        auto weight = tl::exp(tl::load(tl::scratch<float>(250'000) + tl::arange(0, 16'000)));
                        tl::store(out, tl::sum(weight) + tl::max(weight));
                      }};
  const Tensor out = Tensor::zeros<float>({1});
  kernel.launch(Device::cpu(), 1, out);
  EXPECT_THAT(out.to_vector<float>(), ElementsAre(16'001));
}

struct Mistake {
  const char* name;
  const char* code;
  const char* message;
};

void PrintTo(const Mistake& mistake, std::ostream* out) { *out << mistake.name; }

using CompileMistakes = ::testing::TestWithParam<Mistake>;

TEST_P(CompileMistakes, GetOneWordedMessage) {
  const detail::RemoveOnExit file(detail::temporary_beside(detail::cache_folder() / "mistake.cpp"));
  detail::replace_file(
      file.path(),
      std::string(
          "#include <tilewright/lang.hpp>\nnamespace tl = tilewright::lang;\n"
          "void f(tl::Ptr<const float> in, tl::Ptr<float> out, tl::Tile<int, 1> i, tl::Scalar<int> n) {") +
          GetParam().code + ";}\n");
  const std::string output =
      detail::run_process({detail::cpu::find_compiler(), "-std=c++20", "-fsyntax-only", "-I",
                           std::string(TILEWRIGHT_SOURCE_DIR) + "/dsl/include", file.path()})
          .output;
  std::vector<std::string> errors;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("error:") != std::string::npos) errors.push_back(line);
  }
  EXPECT_THAT(errors, ElementsAre(HasSubstr(GetParam().message)));
}

INSTANTIATE_TEST_SUITE_P(
    , CompileMistakes,
    ::testing::Values(
        Mistake{"Bool", "if (n < 3) return", "a traced value does not convert to bool"},
        Mistake{"Assignment", "i = i + 1", "tiles and parameters cannot be assigned"},
        Mistake{"BitwiseUpdate", "n >>= 1", "tiles and parameters cannot be assigned"},
        Mistake{"Update", "n += 1", "tiles and parameters cannot be assigned"},
        Mistake{"Mask", "tl::load(in + i, i)", "a mask or a condition must be bool"},
        Mistake{"Axis", "tl::sum(i, 0.5)", "an axis or an extent must be an integer"},
        Mistake{"TracedExtent", "tl::arange(0, n)", "an axis or an extent must be an integer"},
        Mistake{"Const", "tl::store(in, 1)", "this pointer is to const"},
        Mistake{"DotRank", "tl::dot(tl::load(in + i), tl::zeros<float>({2, 2}))",
                "multiplies two tiles of rank 2"},
        Mistake{"DotTypes", "tl::dot(tl::zeros<tl::f16>({2, 2}), tl::zeros<float>({2, 2}))",
                "must have one type"},
        Mistake{"NoPointer", "tl::load(i)", "must be a pointer"},
        Mistake{"FloatOffset", "tl::load(in + 0.5)", "a pointer can only be moved by an integer"},
        Mistake{"FloatBits", "tl::load(in) & 1", "take integers, not floats"},
        Mistake{"StoreRank", "tl::store(out, i)", "needs a pointer for each value"},
        Mistake{"VarRank", "tl::Var total = 0; total += i", "a higher rank than the Var"},
        Mistake{"VarType", "tl::Var total = 0; total += tl::load(in)", "use tl::cast"},
        Mistake{"VarNarrows", "tl::Var x = tl::cast<tl::bf16>(tl::load(in)); x = tl::cast<float>(x)",
                "cast at the declaration"},
        Mistake{"VarUpdateNarrows", "tl::Var x = tl::load(in); x += tl::cast<double>(n)",
                "cast at the declaration"},
        Mistake{"VarWraps", "tl::Var x = tl::cast<uint8_t>(n); x = tl::cast<int>(x) + 300",
                "cast at the declaration"},
        Mistake{"TileBranch", "tl::if_(i < n, [] {})", "one bool for the whole program"},
        Mistake{"IntegerMath", "tl::exp(i)", "a math function takes floats"},
        Mistake{"BitcastSize", "tl::bitcast<double>(i)", "between numbers of one size"},
        Mistake{"TransRank", "tl::trans(i)", "tl::trans needs two axes"},
        Mistake{"GatherIndex", "tl::gather(i, tl::load(in + i), 0)", "takes a tile of integers"},
        Mistake{"ScalarAxis", "tl::argmax(n, 0)", "a scalar has none"},
        Mistake{"AtomicBits", "tl::atomic_or(out, 1)", "not on floats"},
        Mistake{"CombineArity", "tl::reduce(i, 0, [](auto a) { return a; })", "takes two states of scalars"},
        Mistake{"CombineResult",
                "tl::reduce(std::tuple(i, i), 0, [](auto a, auto) { return std::get<0>(a); })",
                "one scalar for each field"},
        Mistake{"PlainStruct",
                "struct S { tl::Tile<int, 1> a; }; tl::reduce(S{i}, 0, [](auto a, auto) { return a; })",
                "a reduction's state is"},
        Mistake{"CombineType", "tl::reduce(i, 0, [](auto a, auto) { return a * 0.5; })", "use tl::cast"},
        Mistake{"ConvertingAtomic", "[](tl::Ptr<tl::As<float>> p) { tl::atomic_add(p, 1); }",
                "which tl::As leaves open"},
        Mistake{"PrefetchedTile", "tl::prefetch(in + tl::expand_dims(i, 1))", "takes one pointer"},
        Mistake{"KeepDims", "tl::sum(i, 0, true)", "only tl::keep_dims"},
        Mistake{"SignedUmulhi", "tl::umulhi(i, 3)", "tiles of uint32_t or uint64_t"},
        Mistake{"GatheredPointers", "tl::gather(in + i, i, 0)", "cannot choose among pointers"},
        Mistake{"FloatHistogram", "tl::histogram(tl::load(in + i), 4)", "counts integers"}),
    [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace tilewright::testing
