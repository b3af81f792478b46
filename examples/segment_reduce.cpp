// tw::ops::segment_reduce, which reduces runs of consecutive rows: the nodes of each graph in a batch, say.
#include "support/command_line.hpp"
#include "support/compare.hpp"
#include "support/random.hpp"
#include "support/reduction.hpp"

namespace tw = tilewright;

namespace {

constexpr int64_t kRows = 200'000;
constexpr int64_t kSegments = 10'000;
constexpr int64_t kFeatures = 32;

// Cuts at random places leave some segments empty, and make some ten times as long as the mean.
std::vector<int64_t> random_cuts(examples::Random& random) {
  std::vector<int64_t> cuts{0, kRows};
  while (cuts.size() <= kSegments) cuts.push_back(static_cast<int64_t>(random() % kRows));
  std::ranges::sort(cuts);
  return cuts;
}

std::vector<double> reference(tw::ops::Reduce reduce, const std::vector<double>& src,
                              const std::vector<int64_t>& cuts) {
  std::vector<double> out;
  for (int64_t segment = 0; segment < kSegments; ++segment) {
    for (int64_t feature = 0; feature < kFeatures; ++feature) {
      std::vector<double> terms;
      for (int64_t row = cuts[segment]; row < cuts[segment + 1]; ++row)
        terms.push_back(src[row * kFeatures + feature]);
      out.push_back(examples::reduction(reduce, terms));
    }
  }
  return out;
}

bool segment_reduce(const examples::CommandLine& arguments) {
  const tw::ops::Reduce reduce = arguments.reduce();
  const tw::Device device = arguments.device();
  examples::Random random(1);
  const std::vector<int64_t> cuts = random_cuts(random);
  const tw::Tensor ptr = tw::Tensor::from(cuts, {kSegments + 1}, device);
  const tw::Tensor src = examples::factors({kRows, kFeatures}, random).to(device);
  std::printf("reduce:    %s of %ld rows of %ld features, in %ld segments\n",
              std::string(to_string(reduce)).c_str(), kRows, kFeatures, kSegments);
  examples::print_device(device);

  const auto call = [&] { return tw::ops::segment_reduce(src, ptr, {.reduce = reduce}); };
  const tw::Tensor out = call();
  const bool right =
      examples::compare(out, reference(reduce, examples::to_doubles(src), cuts)).report("check");
  const double seconds = examples::seconds_per_call(device, call);
  const int64_t bytes = (src.numel() + out.numel()) * 4 + ptr.numel() * 8;
  std::printf("time:      %.4f ms\n", seconds * 1e3);
  std::printf("bandwidth: %.1f GB/s\n", static_cast<double>(bytes) / seconds / 1e9);
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  const examples::Syntax syntax{.usage = "segment_reduce [--reduce sum|mean|min|max|mul] [--device D]",
                                .options = {"--reduce"}};
  return examples::run(argc, argv, syntax, segment_reduce);
}
