// GroupNorm(32, 960) on channels-last images. A group is 30 adjacent channels, which is no multiple of any
// CPU's vector. The example shows what the compiler makes of such a tile, and times it beside
// tw::ops::group_norm.
#include "support/command_line.hpp"
#include "support/compare.hpp"
#include "support/generated_source.hpp"
#include "support/memory.hpp"
#include "support/random.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

namespace {

constexpr int kSamples = 2;
constexpr int kChannels = 960;
constexpr int kGroups = 32;
constexpr int kWidth = kChannels / kGroups;
constexpr int kPositions = 32;  // in a tile
constexpr double kEpsilon = 1e-5;

// A program takes one group of one sample. Memory is [samples, positions, channels].
void normalize_group(tl::Ptr<const float> x, tl::Ptr<const float> weight, tl::Ptr<const float> bias,
                     tl::Ptr<float> out, tl::Scalar<int64_t> positions) {
  auto channel = tl::program_id(0) * kWidth + tl::arange(0, kWidth);
  auto sample = tl::program_id(1) * positions * kChannels;
  auto row = tl::expand_dims(tl::arange(0, kPositions), 1);
  auto cell = sample + row * kChannels + channel;  // [kPositions, kWidth]

  // Distances from one of the group's own values keep a large mean from costing the variance its digits.
  auto origin = tl::load(x + sample + tl::program_id(0) * kWidth);
  tl::Var sums = tl::zeros<float>(cell.shape());
  tl::Var squares = tl::zeros<float>(cell.shape());
  for (auto start : tl::range(0, positions, kPositions)) {
    auto distance = tl::load(x + start * kChannels + cell, start + row < positions, origin) - origin;
    sums += distance;
    squares += distance * distance;
  }
  auto count = tl::cast<float>(positions * kWidth);
  auto offset = tl::sum(sums) / count;
  auto scale = tl::rsqrt(tl::sum(squares) / count - offset * offset + kEpsilon) * tl::load(weight + channel);
  auto shift = tl::load(bias + channel) - (origin + offset) * scale;

  for (auto start : tl::range(0, positions, kPositions)) {
    auto present = start + row < positions;
    auto at = start * kChannels + cell;
    tl::store(out + at, tl::load(x + at, present) * scale + shift, present);
  }
}

struct Problem {
  int64_t positions() const { return x.size(1) * x.size(2); }
  Problem to(tw::Device device) const { return {x.to(device), weight.to(device), bias.to(device)}; }

  tw::Tensor x;  // [samples, height, width, channels]
  tw::Tensor weight;
  tw::Tensor bias;
};

void launch_own(const Problem& problem, const tw::Tensor& out) {
  static const tw::Kernel kernel{"normalize_group", normalize_group};
  kernel.launch(out.device(), tw::Grid{kGroups, kSamples}, problem.x, problem.weight, problem.bias, out,
                problem.positions());
}

// The operator takes [samples, channels, height, width], and finds the layout in the strides.
void launch_bundled(const Problem& problem, const tw::Tensor& out) {
  const tw::Shape order{0, 3, 1, 2};
  tw::ops::group_norm(
      problem.x.permute(order), kGroups,
      {.weight = problem.weight, .bias = problem.bias, .eps = kEpsilon, .out = out.permute(order)});
}

std::vector<double> reference(const Problem& problem) {
  std::vector<double> x = examples::to_doubles(problem.x);
  const std::vector<double> weight = examples::to_doubles(problem.weight);
  const std::vector<double> bias = examples::to_doubles(problem.bias);
  const size_t per_sample = x.size() / kSamples;
  const auto group_of = [&](size_t n) { return n / per_sample * kGroups + n % kChannels / kWidth; };
  const double count = static_cast<double>(per_sample) / kGroups;
  std::array<double, size_t{kSamples} * kGroups> means{};
  std::array<double, size_t{kSamples} * kGroups> variances{};
  for (size_t n = 0; n < x.size(); ++n) means[group_of(n)] += x[n] / count;
  for (size_t n = 0; n < x.size(); ++n) x[n] -= means[group_of(n)];
  for (size_t n = 0; n < x.size(); ++n) variances[group_of(n)] += x[n] * x[n] / count;
  for (size_t n = 0; n < x.size(); ++n)
    x[n] = x[n] / std::sqrt(variances[group_of(n)] + kEpsilon) * weight[n % kChannels] + bias[n % kChannels];
  return x;
}

// The source's last vector loop is the one that stores the result.
void explain(const std::vector<std::string>& source) {
  const auto has = [](const char* text) {
    return [text](const std::string& line) { return line.find(text) != std::string::npos; };
  };
  const auto found = std::find_if(source.rbegin(), source.rend(), has("for_vectors<"));
  int lanes = 0;
  int begin = 0;
  int end = 0;
  if (found == source.rend() ||
      std::sscanf(found->c_str(), " for_vectors<%d>(%d, %*d, %d,", &lanes, &begin, &end) != 3) {
    throw std::runtime_error("the generated source has no vector loop over a group's channels");
  }

  std::printf("\nFor this CPU, the store of one position of the [%d, %d] tile becomes:\n\n", kPositions,
              kWidth);
  const size_t indent = found->find_first_not_of(' ');
  for (auto line = std::prev(found.base()); line != source.end(); ++line) {
    std::printf("    %s\n", line->substr(indent).c_str());
    if (has("});")(*line)) break;
  }
  const int channels = end - begin;
  std::printf("\nA vector has %d lanes, so %d channels are %d x %d in full vectors + %d in a masked tail.\n",
              lanes, channels, channels / lanes, lanes, channels % lanes);
  std::printf(
      "for_vectors compiles its body twice: with all `lanes`, which needs no mask, and with the first few.\n"
      "The tail's other lanes touch no memory, which there belongs to the next group.\n");
}

bool group_norm(const examples::CommandLine& arguments) {
  const int64_t size = arguments.positive("--size", 96);
  const tw::Device device = arguments.device();
  constexpr double kBytesPerValue = 24;  // the tensors, and the reference beside them
  if (!examples::fits_in_memory(kBytesPerValue * kSamples * kChannels * std::pow(size, 2)))
    throw std::runtime_error("--size is " + std::to_string(size) + ", and such images do not fit in memory");
  examples::Random random(1);
  const Problem on_cpu{examples::uniform({kSamples, size, size, kChannels}, 0, 4, random),
                       examples::uniform({kChannels}, -1, 1, random),
                       examples::uniform({kChannels}, -1, 1, random)};
  std::printf("input:     (%d, %d, %ld, %ld) of f32, channels-last, in %d groups of %d channels\n", kSamples,
              kChannels, size, size, kGroups, kWidth);
  examples::print_device(device);
  explain(
      examples::generated_source([&] { launch_own(on_cpu, tw::Tensor::empty<float>(on_cpu.x.shape())); }));

  const std::vector<double> expected = reference(on_cpu);
  const Problem problem = on_cpu.to(device);
  const auto check_and_time = [&](const char* title, const auto& launch) {
    std::printf("\n%s\n", title);
    const tw::Tensor out = tw::Tensor::zeros<float>(problem.x.shape(), device);
    launch(problem, out);
    const bool right = examples::compare(out, expected).report("check");
    const double seconds = examples::seconds_per_call(device, [&] { launch(problem, out); });
    std::printf("time:      %.4f ms\n", seconds * 1e3);
    return right;
  };
  const bool right = check_and_time("This example's kernel, with a program for each group", launch_own);
  return check_and_time("tw::ops::group_norm", launch_bundled) && right;
}

}  // namespace

int main(int argc, char** argv) {
  const examples::Syntax syntax{.usage = "group_norm [--size N] [--device D]", .options = {"--size"}};
  return examples::run(argc, argv, syntax, group_norm);
}
