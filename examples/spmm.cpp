// Y = A X with tw::ops::spmm_atomic, on a graph file or a generated graph. The result is checked against the
// same sums in f64, and timed.
#include <cmath>

#include "support/compare.hpp"
#include "support/graphs.hpp"

namespace tw = tilewright;
using examples::CommandLine;
using examples::Verdict;

namespace {

constexpr double kBytesPerValue = 24;  // the tensors, and the reference beside them

tw::Tensor random_features(const tw::EdgeList& graph, int64_t features, examples::Random& random) {
  examples::expect_room(graph, features, "features", kBytesPerValue);
  return examples::uniform({graph.num_sources, features}, -1, 1, random);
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
  examples::expect_room(graph, x.rank() == 2 ? x.size(1) : 1, "features", kBytesPerValue);
  return x;
}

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
    verdict.add(error, allowed);
  }
  return verdict;
}

bool spmm(const CommandLine& arguments) {
  if (arguments.has("--input") && arguments.has("--features"))
    throw examples::UsageError("give --input or --features, not both");
  const int64_t width = arguments.positive("--features", 32);
  const tw::Device device = arguments.device();
  examples::Random random(1);
  const tw::EdgeList graph = examples::load_graph(arguments, random);
  const tw::Tensor input = arguments.has("--input") ? read_features(graph, arguments.text("--input"))
                                                    : random_features(graph, width, random);

  const tw::Tensor x = (input.rank() == 2 ? input : input.reshape({input.size(0), 1})).to(device);
  const tw::Tensor edge_index = graph.edge_index.to(device);
  const int64_t edges = edge_index.size(1);
  std::optional<tw::Tensor> weights;
  if (graph.edge_weight)
    weights = examples::from_doubles(examples::to_doubles(*graph.edge_weight), x.dtype(), {edges}).to(device);
  std::printf("features:  %ld of %s\n", x.size(1), std::string(to_string(x.dtype())).c_str());
  examples::print_device(device);

  const tw::Tensor y = tw::Tensor::empty(x.dtype(), {graph.num_targets, x.size(1)}, device);
  const auto call = [&] { tw::ops::spmm_atomic(edge_index, x, {.edge_weight = weights, .out = y}); };
  call();  // compiles
  const double seconds = examples::seconds_per_call(device, call);
  const Verdict verdict = check(edge_index, weights, x, y);
  // Two indices, a weight and a row of X for each edge, and Y once.
  const int64_t bytes =
      edges * 16 + (edges * (x.size(1) + (weights ? 1 : 0)) + y.numel()) * size_of(x.dtype());
  verdict.report("check");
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
      .usage = "spmm [GRAPH] [--input X.npy | --features N] [--output Y.npy] [--device D]",
      .options = {"--input", "--features", "--output"}};
  return examples::run(argc, argv, examples::with_graph_file(syntax), spmm);
}
