// The attention of a graph transformer with edge features, forward and backward, from one message.
#include <numeric>

#include "support/compare.hpp"
#include "support/graphs.hpp"

namespace tw = tilewright;
namespace mp = tilewright::messages;

namespace {

constexpr int64_t kHeads = 4;
constexpr int64_t kChannels = 16;

const tw::MessageKernel attention{
    "attention", [](mp::Target<float> q, mp::Source<float> k, mp::Source<float> v, mp::Edge<float> e) {
      auto score = mp::sum(q * (k + e), -1, mp::keep_dims) / std::sqrt(q.size(-1));
      return mp::aggregate(mp::edge_softmax(score) * (v + e));
    }};

using Doubles = std::vector<double>;

// The scores are small, so this softmax needs no maximum.
Doubles reference(const std::vector<examples::Edge>& edges, const std::vector<Doubles>& inputs) {
  const Doubles& q = inputs[0];
  Doubles out(q.size(), 0);
  Doubles sums(q.size() / kChannels, 0);
  for (size_t n = 0; n < edges.size() * kHeads; ++n) {
    const auto [source, target] = edges[n / kHeads];
    const size_t own = (target * kHeads + n % kHeads) * kChannels;
    const size_t other = (source * kHeads + n % kHeads) * kChannels;
    const double* e = &inputs[3][n * kChannels];
    double score = 0;
    for (int c = 0; c < kChannels; ++c) score += q[own + c] * (inputs[1][other + c] + e[c]);
    const double weight = std::exp(score / std::sqrt(kChannels));
    sums[own / kChannels] += weight;
    for (int c = 0; c < kChannels; ++c) out[own + c] += weight * (inputs[2][other + c] + e[c]);
  }
  for (size_t n = 0; n < out.size(); ++n) out[n] = out[n] == 0 ? 0 : out[n] / sums[n / kChannels];
  return out;
}

double dot(const Doubles& a, const Doubles& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Along the gradients, the loss must rise by the square of their length.
examples::Verdict check_gradients(const std::vector<examples::Edge>& edges,
                                  const std::vector<Doubles>& inputs, const Doubles& grad,
                                  const std::vector<tw::Tensor>& gradients) {
  constexpr double kStep = 1e-5;
  std::array moved{inputs, inputs};
  double rise = 0;
  for (size_t n = 0; n < inputs.size(); ++n) {
    const Doubles gradient = examples::to_doubles(gradients[n]);
    rise += dot(gradient, gradient);
    for (size_t i = 0; i < gradient.size(); ++i) {
      moved[0][n][i] += kStep * gradient[i];
      moved[1][n][i] -= kStep * gradient[i];
    }
  }
  const double slope =
      (dot(grad, reference(edges, moved[0])) - dot(grad, reference(edges, moved[1]))) / (2 * kStep);
  examples::Verdict verdict;
  verdict.add(std::abs(slope - rise) / (1 + rise), 1e-4);
  return verdict;
}

bool graph_transformer(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  examples::Random random(1);
  const tw::EdgeList list = examples::load_graph(arguments, random);
  examples::expect_room(list, kHeads * kChannels, "features", 100);
  examples::print_device(device);
  const tw::Graph graph(list.edge_index.to(device), list.num_sources, list.num_targets);
  const auto rows = [&](int64_t count) {
    return examples::uniform({count, kHeads, kChannels}, -1, 1, random).to(device);
  };
  const tw::Tensor q = rows(graph.num_targets());
  const tw::Tensor k = rows(graph.num_sources());
  const tw::Tensor v = rows(graph.num_sources());
  const tw::Tensor e = rows(graph.num_edges());
  const tw::Tensor grad = rows(graph.num_targets());

  const std::vector<examples::Edge> edges = examples::edges_of(list.edge_index);
  const std::vector inputs{examples::to_doubles(q), examples::to_doubles(k), examples::to_doubles(v),
                           examples::to_doubles(e)};
  const tw::MessageRecord pass = attention.record(graph, q, k, v, e);
  const bool is_right = examples::compare(pass.result(), reference(edges, inputs)).report("forward");
  const bool are_right =
      check_gradients(edges, inputs, examples::to_doubles(grad), pass.backward(grad)).report("backward");
  const double seconds =
      examples::seconds_per_call(device, [&] { attention.record(graph, q, k, v, e).backward(grad); });
  std::printf("time:      %.3f ms, forward and backward\n", seconds * 1e3);
  return is_right && are_right;
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run(argc, argv,
                       examples::with_graph_file({.usage = "graph_transformer [GRAPH] [--device D]"}),
                       graph_transformer);
}
