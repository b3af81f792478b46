// Tutorial 8: a layer of a graph network as a message, with its gradients.
#include <tilewright/tilewright.hpp>

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;
namespace mp = tilewright::messages;

// What happens on one edge. Each parameter says where its rows are, and the value is that edge's row. The
// gathers, the function and the maximum become one kernel, and no message is ever stored.
const tw::MessageKernel gated_max{"gated_max", [](mp::Source<float> x, mp::Source<float> own_gate,
                                                  mp::Target<float> other_gate, mp::Edge<float> weight) {
                                    return mp::aggregate(mp::sigmoid(own_gate - other_gate) * weight * x,
                                                         mp::Reduce::Max);
                                  }};

bool example(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  const size_t nodes = 500;
  const size_t edges = 6000;
  const size_t features = 24;
  std::mt19937 random(1);
  std::vector<int64_t> ends(2 * edges);
  for (int64_t& node : ends) node = static_cast<int64_t>(random() % nodes);
  const std::vector<float> x = examples::normal_numbers(nodes * features, 2);
  const std::vector<float> gate = examples::normal_numbers(nodes, 3);
  const std::vector<float> weight = examples::normal_numbers(edges, 4);

  // A Graph sorts the edges once. The edge_index would do too, and be sorted in each call.
  const tw::Graph graph(tw::Tensor::from(ends, {2, edges}, device), nodes, nodes);
  const tw::Tensor gates = tw::Tensor::from(gate, {nodes}, device);
  // gated_max(graph, ...) gives the result alone. A record also keeps what the backward needs.
  const tw::MessageRecord pass = gated_max.record(graph, tw::Tensor::from(x, {nodes, features}, device),
                                                  gates, gates, tw::Tensor::from(weight, {edges}, device));
  const tw::Tensor ones =
      tw::Tensor::from(std::vector<float>(nodes * features, 1), {nodes, features}, device);
  const std::vector<tw::Tensor> gradients = pass.backward(ones);

  // The same in loops. The gradient of a maximum goes to the edge that wins.
  std::vector<float> expected(nodes * features, 0);
  std::vector<int64_t> winners(nodes * features, -1);
  const auto factor = [&](size_t edge) {
    return weight[edge] / (1 + std::exp(gate[ends[edges + edge]] - gate[ends[edge]]));
  };
  for (size_t edge = 0; edge < edges; ++edge) {
    for (size_t feature = 0; feature < features; ++feature) {
      const size_t cell = ends[edges + edge] * features + feature;
      const float message = factor(edge) * x[ends[edge] * features + feature];
      if (winners[cell] >= 0 && message <= expected[cell]) continue;
      expected[cell] = message;
      winners[cell] = static_cast<int64_t>(edge);
    }
  }
  std::vector<float> to_x(nodes * features, 0);
  for (size_t cell = 0; cell < winners.size(); ++cell) {
    if (winners[cell] >= 0) to_x[ends[winners[cell]] * features + cell % features] += factor(winners[cell]);
  }
  return examples::verify("gated max", pass.result(), expected, 1e-5) &&
         examples::verify("its gradient", gradients[0], to_x, 1e-4);
}

int main(int argc, char** argv) {
  return examples::run(argc, argv, {"08_message_passing [--device D]"}, example);
}
