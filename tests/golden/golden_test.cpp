// The plan and the source that small kernels become, beside this file. Each shows a decision that speed
// depends on. `./test.sh golden` rewrites them, and the diff is then what a change to the compiler has done.
#include <regex>

#include "backends/cpu/generate.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/runtime/backend.hpp"
#include "examples/04_softmax.hpp"
#include "examples/09_matmul.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/sample_kernels.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::testing {
namespace {

using namespace detail;

// A device that adds what it would compile to `text`. Kernels remember it by its address, so it is never
// destroyed.
class Lister final : public Backend {
 public:
  Lister(std::string target, std::string& text)
      : Backend(DeviceKind::Cpu, 0), target_(std::move(target)), text_(text) {}

  std::string description() const override { return target_; }
  bool uses_alignment() const override { return target_.starts_with("sm_"); }

  std::unique_ptr<Executable> compile(const Specialization& kernel) override {
    Listing listing;
    const std::string source =
        uses_alignment()
            ? cuda::generate(kernel, cuda::target_of(std::stoi(target_.substr(3))), &listing).text
            : cpu::generate(kernel, {"avx2", 32, {}, false}, &listing).text;
    text_ += target_ == "passes" ? listing.passes : listing.plan + "\n" + source + "\n";
    return interpreter_backend().compile(kernel);
  }

 private:
  std::string target_;
  std::string& text_;
};

class Golden : public ::testing::Test {
 protected:
  // Each call compiles for each target, with tensors from `zeros`.
  void list(std::initializer_list<const char*> targets, const std::function<void(Device)>& compile) {
    static auto& listers = *new std::deque<Lister>;
    for (const char* target : targets) compile(device_ = Device(listers.emplace_back(target, text_)));
  }

  template <class T = float>
  Tensor zeros(const Shape& shape = {4096}) const {
    return Tensor::zeros<T>(shape, device_);
  }

  void TearDown() override {
    const auto path = std::filesystem::path(TILEWRIGHT_SOURCE_DIR) / "tests/golden" /
                      format("{}.txt", ::testing::UnitTest::GetInstance()->current_test_info()->name());
    const std::string text = std::regex_replace(text_, std::regex(R"((,? from| +//) \w+\.[ch]pp:\d+)"), "");
    if (environment("TILEWRIGHT_REWRITE_GOLDEN")) replace_file(path, text);
    EXPECT_EQ(read_file(path).value_or(""), text) << "If that is meant, run ./test.sh golden";
  }

 private:
  Device device_ = Device::cpu();
  std::string text_;
};

// A flat index becomes rows, whose updates are merged. That takes operands that do not overlap.
TEST_F(Golden, merged_atomics) {
  list({"passes", "sm_90", "avx2"}, [&](Device d) {
    spmm_atomic.compile(d, zeros<int64_t>({2, 3}), zeros(), zeros(), 3, 100, 6144);
  });
}

TEST_F(Golden, overlapping_atomics) {
  list({"sm_90", "avx2"}, [&](Device d) {
    const Tensor both = zeros();
    spmm_atomic.compile(d, zeros<int64_t>({2, 1}), both, both, 1, 16, 2048);
  });
}

// Maxima are merged like sums.
TEST_F(Golden, merged_maxima) {
  const Kernel kernel{
      "scatter_max", [](tl::Ptr<const int64_t> rows, tl::Ptr<const f16> in, tl::Ptr<f16> out) {
        auto n = tl::expand_dims(tl::arange(0, 64), 1);
        auto f = tl::arange(0, 32);
        tl::atomic_max(out + tl::load(rows + n) * 32 + f, tl::load(in + n * 32 + f), tl::relaxed);
      }};
  list({"sm_90", "avx2"}, [&](Device d) { kernel.compile(d, zeros<int64_t>(), zeros<f16>(), zeros<f16>()); });
}

// Despite the mask on the flat index, each row's number is loaded once. Only what is never read bypasses the
// caches.
TEST_F(Golden, gathered_rows) {
  const Kernel kernel{
      "select",
      [](tl::Ptr<const int64_t> index, tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> n) {
        auto x = tl::program_id(0) * 2048 + tl::arange(0, 2048);
        tl::store(out + x, tl::load(in + tl::load(index + x / 64, x < n) * 64 + x % 64, x < n), x < n);
      }};
  list({"sm_90", "avx2"}, [&](Device d) { kernel.compile(d, zeros<int64_t>(), zeros(), zeros(), 100); });
  const Kernel twice{"twice", [](tl::Ptr<const float> in, tl::Ptr<float> out) {
                       tl::store(out + tl::arange(0, 64), 2 * tl::load(in + tl::arange(0, 64)));
                     }};
  list({"avx2"}, [&](Device d) {
    const Tensor x = zeros();
    twice.compile(d, x, zeros());
    twice.compile(d, x, x);
  });
}

// Neighbouring threads scatter neighbouring elements, and a small update takes its totals from the threads
// that hold them.
TEST_F(Golden, scatters) {
  const Kernel place{"place", [](tl::Ptr<const int32_t> index, tl::Ptr<const float> in, tl::Ptr<float> out) {
                       auto x = tl::arange(0, 2048);
                       const tl::Var value = tl::load(in + x);
                       tl::store(out + tl::load(index + x), value / tl::sum(value));
                     }};
  list({"sm_90"}, [&](Device d) {
    place.compile(d, zeros<int32_t>(), zeros(), zeros());
    add_heads.compile(d, zeros<int32_t>(), zeros(), zeros());
  });
}

// Rows that a loop gathers stay in registers.
TEST_F(Golden, gathers_in_a_loop) {
  list({"sm_90"}, [&](Device d) { sum_rows.compile(d, zeros<int32_t>(), zeros(), zeros(), 1); });
}

// A width that is known only at run time keeps its power of two, and a huge tile stays a loop.
TEST_F(Golden, row_sums) {
  const Kernel huge{"total", [](tl::View<const float> in, tl::Ptr<float> out) {
                      tl::store(out, tl::sum(tl::load(in.tile({0}, {1 << 20}))));
                    }};
  list({"sm_90"}, [&](Device d) {
    for (const int columns : {100, 602, 7}) row_sums.compile(d, zeros(), zeros(), columns, 512);
    huge.compile(d, zeros(), zeros());
  });
}

// A short row of totals is padded to whole vectors and unrolled, and a long one is not.
TEST_F(Golden, column_sums) {
  list({"avx2"}, [&](Device d) {
    for (const int width : {3, 43, 1000}) column_sums.compile(d, zeros(), zeros(), 3, width);
  });
}

// The vector axis follows memory, whichever axis is reduced or transposed, and tails are vectors too.
TEST_F(Golden, vector_axes) {
  const Kernel kernel{"axes", [](tl::View<const int8_t> in, tl::View<float> sums, tl::View<bool> out) {
                        auto tile = tl::load(in.tile({0, 0}, {19, 19}));
                        tl::store(sums.tile({0}, {19}), tl::sum(tl::cast<float>(tile), 0));
                        tl::store(sums.tile({19}, {19}), tl::sum(tl::cast<float>(tile), 1));
                        tl::store(out.tile({0, 0}, {19, 19}), tile > 0);
                      }};
  list({"avx2"}, [&](Device d) {
    kernel.compile(d, zeros<int8_t>({11, 13}), zeros(), zeros<bool>({11, 13}));
    kernel.compile(d, zeros<int8_t>({11, 13}).transpose(0, 1), zeros(), zeros<bool>({13, 11}));
  });
}

// Two passes down a few rows share one loop.
TEST_F(Golden, fused_loops) {
  const Kernel kernel{"spreads", [](tl::View<const float> in, tl::Ptr<float> out) {
                        tl::Var squares = tl::zeros<float>(100);
                        for (auto first : tl::range(0, in.size(0), 4)) {
                          auto rows = in.tile({first, 0}, {4, 100});
                          auto gap = tl::where(rows.mask, tl::load(rows) - tl::sum(tl::load(rows), 0) / 4, 0);
                          squares += tl::sum(gap * gap, 0);
                        }
                        tl::store(out + tl::arange(0, 100), squares);
                      }};
  list({"avx2"}, [&](Device d) { kernel.compile(d, zeros({9, 70}), zeros()); });
}

// What is costly and shared is computed once, and on a GPU stays in registers.
TEST_F(Golden, softmax) {
  const Kernel kernel("softmax", tutorial::softmax_kernel);
  list({"sm_90", "avx2"}, [&](Device d) { kernel.compile(d, zeros(), zeros(), 4, 1000, 4096); });
}

TEST_F(Golden, matmul) {
  const Kernel kernel("matmul", tutorial::matmul_kernel<bf16>);
  const auto matrix = [&] { return zeros<bf16>({64, 64}); };
  list({"sm_90", "avx2"}, [&](Device d) {
    kernel.with({4, 4}).compile(d, matrix(), matrix(), matrix(), 64, 64, 32);
  });
  list({"sm_80"}, [&](Device d) {
    kernel.with({4, 1}).compile(d, matrix(), matrix(), matrix(), 32, 64, 32);
  });
}

TEST_F(Golden, index_arithmetic) {
  const Kernel kernel{"indices", [](tl::Ptr<const int64_t> start, tl::Ptr<float> out, tl::Scalar<int> width,
                                    tl::Scalar<int64_t> n) {
                        auto i = tl::program_id(0) * 512 + tl::arange(0, 512);
                        // A scalar divisor becomes a reciprocal.
                        tl::store(out + i / width * width + i % width, i / width);
                        // A bound in a value is compared in narrow lanes.
                        tl::store(out + i, tl::where(i < n, 1.0F, 2.0F));
                        // Only a hint widens the accesses at a loaded offset.
                        tl::store(out + tl::load(start) + tl::arange(0, 512), 3);
                        tl::store(out + tl::multiple_of(tl::load(start + 1) + tl::arange(0, 512), 12), 4);
                        // A scalar division stays outside the loop, and an advancing tile of pointers stays
                        // contiguous.
                        auto band = tl::program_id(0) / n;
                        tl::Var cells = out + tl::arange(0, 512);
                        for (auto step : tl::range(n)) {
                          tl::store(cells, step + band);
                          cells += 512;
                        }
                      }};
  list({"sm_90", "avx2"}, [&](Device d) { kernel.compile(d, zeros<int64_t>(), zeros(), 7, 3); });
}

}  // namespace
}  // namespace tilewright::testing
