// Tutorial 7: scratch memory and atomics.
#include <tilewright/tilewright.hpp>

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

// Counts values in BINS equal steps from `low` to `high`. Those outside go to the nearest bin.
void histogram(tl::View<const float> in, tl::Ptr<int32_t> counts, tl::Scalar<float> low,
               tl::Scalar<float> high, tl::Constexpr<int> BINS, tl::Constexpr<int> BLOCK) {
  // Each program counts in memory of its own, where no other gets in its way. tl::histogram does this for one
  // tile.
  auto own = tl::scratch<int32_t>(BINS);
  for (auto start : tl::range(tl::program_id(0) * BLOCK, in.size(0), tl::num_programs(0) * BLOCK)) {
    auto window = in.tile({start}, {BLOCK});
    auto bin = tl::cast<int32_t>(tl::floor((tl::load(window) - low) / (high - low) * BINS));
    tl::atomic_add(own + tl::clamp(bin, 0, BINS - 1), 1, window.mask, tl::relaxed);
  }
  auto bin = tl::arange(0, BINS);
  tl::atomic_add(counts + bin, tl::load(own + bin), tl::relaxed);
}

bool example(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const int bins = 50;
  const std::vector<float> values = examples::normal_numbers(100'000, 1);
  const tw::Tensor counts = tw::Tensor::zeros<int32_t>({bins}, device);
  tw::Kernel{"histogram", histogram}.launch(
      device, tw::Grid{16}, tw::Tensor::from(values, {values.size()}, device), counts, -2, 2, bins, 1024);

  std::vector<int32_t> expected(bins);
  for (const float value : values)
    ++expected[std::clamp(static_cast<int>(std::floor((value + 2) / 4 * bins)), 0, bins - 1)];
  return examples::verify("histogram", counts, expected);
}

int main(int argc, char** argv) { return examples::run(argc, argv, {"07_histogram [--device D]"}, example); }
