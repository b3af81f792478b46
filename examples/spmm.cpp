// Y = A X with tw::ops::spmm_atomic, on a graph file or a generated graph. The result is checked against the
// same sums in f64, and timed.
#include <unistd.h>

#include <cmath>
#include <random>

#include "support/command_line.hpp"
#include "support/measure.hpp"

namespace tw = tilewright;
using examples::CommandLine;

namespace {

tw::EdgeList generate_graph(std::mt19937_64& random) {
  constexpr int64_t kNodes = 10'000;
  constexpr int64_t kEdges = 200'000;
  std::vector<int64_t> ends(2 * kEdges);
  for (int64_t& node : ends) node = static_cast<int64_t>(random() % kNodes);
  return {tw::Tensor::from(ends, {2, kEdges}), std::nullopt, kNodes, kNodes, {}};
}

// A file with a few large ids asks for a row for every number below them.
void expect_room(const tw::EdgeList& graph, int64_t features) {
  constexpr double kBytesPerValue = 24;  // the tensors, and the reference beside them
  const double needed = kBytesPerValue * static_cast<double>(features) *
                        (static_cast<double>(graph.num_sources) + static_cast<double>(graph.num_targets));
  if (needed < static_cast<double>(sysconf(_SC_PHYS_PAGES)) * getpagesize()) return;
  throw std::runtime_error(std::to_string(graph.num_sources) + " sources and " +
                           std::to_string(graph.num_targets) + " targets with " + std::to_string(features) +
                           " features do not fit in memory; if the file's ids are sparse, pass --relabel");
}

tw::Tensor random_features(const tw::EdgeList& graph, int64_t features, std::mt19937_64& random) {
  expect_room(graph, features);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(graph.num_sources * features);
  for (float& value : values) value = uniform(random);
  return tw::Tensor::from(values, {graph.num_sources, features});
}

tw::Tensor read_features(const tw::EdgeList& graph, const std::string& path) {
  tw::Tensor x = tw::read_npy(path);
  if (!is_floating(x.dtype())) {
    throw std::runtime_error(path + " holds " + std::string(to_string(x.dtype())) +
                             ", but X must hold float16, float32 or float64");
  }
  if (x.rank() < 1 || x.rank() > 2 || x.size(0) != graph.num_sources) {
    throw std::runtime_error(path + " has shape " + to_string(x.shape()) +
                             ", but X must be a matrix or a vector with a row for each of the graph's " +
                             std::to_string(graph.num_sources) + " sources");
  }
  expect_room(graph, x.rank() == 2 ? x.size(1) : 1);
  return x;
}

struct Verdict {
  double largest_error = 0;
  bool right = true;
};

// Each value may be off by what rounding explains: once for each term of its sum, and once to y's type.
Verdict check(const tw::Tensor& edge_index, const std::optional<tw::Tensor>& edge_weight, const tw::Tensor& x,
              const tw::Tensor& y) {
  const int64_t edges = edge_index.size(1);
  const int64_t features = x.size(1);
  const std::vector<int64_t> ends = edge_index.to_vector<int64_t>();
  const std::vector<double> weights =
      edge_weight ? examples::to_doubles(*edge_weight) : std::vector<double>(edges, 1);
  const std::vector<double> rows = examples::to_doubles(x);
  std::vector<double> sums(y.numel());
  std::vector<double> magnitudes(y.numel());
  std::vector<double> degrees(y.size(0));
  for (int64_t edge = 0; edge < edges; ++edge) {
    const int64_t target = ends[edges + edge];
    ++degrees[target];
    for (int64_t f = 0; f < features; ++f) {
      const double term = weights[edge] * rows[ends[edge] * features + f];
      sums[target * features + f] += term;
      magnitudes[target * features + f] += std::abs(term);
    }
  }

  const bool is_half = y.dtype() == tw::DType::F16;
  const double epsilon = y.dtype() == tw::DType::F64 ? 0x1p-52 : 0x1p-23;
  const double smallest = is_half ? 0x1p-24 : y.dtype() == tw::DType::F32 ? 0x1p-126 : 0x1p-1022;
  const std::vector<double> result = examples::to_doubles(y);
  const std::vector<double> rounded =
      examples::to_doubles(examples::from_doubles(sums, y.dtype(), y.shape()));
  Verdict verdict;
  for (int64_t n = 0; n < y.numel(); ++n) {
    if (!std::isfinite(rounded[n]) &&
        (result[n] == rounded[n] || (std::isnan(result[n]) && std::isnan(rounded[n]))))
      continue;
    const double error = std::abs(result[n] - sums[n]);
    const double allowed = (degrees[n / features] + 1) * (epsilon * magnitudes[n] + smallest) +
                           (is_half ? 0x1p-10 * std::abs(sums[n]) : 0);
    verdict = {std::max(verdict.largest_error, error), verdict.right && error <= allowed};
  }
  return verdict;
}

bool spmm(const CommandLine& arguments) {
  if (arguments.has("--input") && arguments.has("--features"))
    throw examples::UsageError("give --input or --features, not both");
  const int64_t width = arguments.positive("--features", 32);
  const tw::Device device = arguments.device();
  std::mt19937_64 random(1);
  const bool generated = arguments.operands.empty();
  const tw::EdgeList graph =
      generated ? generate_graph(random)
                : tw::read_graph(arguments.operands[0], {.relabel = arguments.has("--relabel")});
  const tw::Tensor input = arguments.has("--input") ? read_features(graph, arguments.text("--input"))
                                                    : random_features(graph, width, random);

  const tw::Tensor x = (input.rank() == 2 ? input : input.reshape({input.size(0), 1})).to(device);
  const tw::Tensor edge_index = graph.edge_index.to(device);
  const int64_t edges = edge_index.size(1);
  std::optional<tw::Tensor> weights;
  if (graph.edge_weight)
    weights = examples::from_doubles(examples::to_doubles(*graph.edge_weight), x.dtype(), {edges}).to(device);
  std::printf("graph:     %s: %ld sources, %ld targets, %ld %sedges\n",
              generated ? "generated" : arguments.operands[0].c_str(), graph.num_sources, graph.num_targets,
              edges, weights ? "weighted " : "");
  if (!graph.labels.empty()) std::printf("           nodes are numbered in order of first appearance\n");
  std::printf("features:  %ld of %s\n", x.size(1), std::string(to_string(x.dtype())).c_str());
  std::printf("device:    %s (%s)\n", to_string(device).c_str(), device.description().c_str());
  std::fflush(stdout);

  const tw::Tensor y = tw::Tensor::empty(x.dtype(), {graph.num_targets, x.size(1)}, device);
  const auto call = [&] { tw::ops::spmm_atomic(edge_index, x, {.edge_weight = weights, .out = y}); };
  call();  // compiles
  const double seconds = examples::seconds_per_call(device, call);
  const Verdict verdict = check(edge_index, weights, x, y);
  // Two indices, a weight and a row of X for each edge, and Y once.
  const int64_t bytes =
      edges * 16 + (edges * (x.size(1) + (weights ? 1 : 0)) + y.numel()) * size_of(x.dtype());
  std::printf("check:     %s; the largest difference from f64 is %.2g\n", verdict.right ? "right" : "WRONG",
              verdict.largest_error);
  std::printf("time:      %.4f ms\n", seconds * 1e3);
  std::printf("bandwidth: %.1f GB/s\n", static_cast<double>(bytes) / seconds / 1e9);

  if (verdict.right && arguments.has("--output")) {
    std::fflush(stdout);
    tw::write_npy(arguments.text("--output"), input.rank() == 2 ? y : y.select(1, 0));
    std::printf("output:    %s\n", arguments.text("--output").c_str());
  }
  return verdict.right;
}

}  // namespace

int main(int argc, char** argv) {
  const examples::Syntax syntax{
      .usage = "spmm [GRAPH] [--input X.npy | --features N] [--output Y.npy] [--device D] [--relabel]",
      .options = {"--input", "--features", "--output"},
      .flags = {"--relabel"},
      .most_operands = 1};
  return examples::run(argc, argv, syntax, spmm);
}
