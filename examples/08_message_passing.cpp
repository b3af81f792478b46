// Tutorial 8: a layer of a graph network in one kernel, with checks and an optional argument.
#include <limits>
#include <tilewright/tilewright.hpp>

#include "support/command_line.hpp"
#include "support/verify.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

// out[t] = max(out[t], sigmoid(gate[s] - gate[t]) * weight[e] * x[s]) for each edge e = (s, t). No message is
// ever stored.
void gated_max(tl::View<const int64_t> edge_index, tl::View<const float> x, tl::Ptr<const float> gate,
               std::optional<tl::Ptr<const float>> weight, tl::View<float> out, tl::Constexpr<int> FEATURES,
               tl::Constexpr<int> EDGES) {
  auto edge = tl::expand_dims(tl::program_id(0) * EDGES + tl::arange(0, EDGES), 1);
  auto present = edge < edge_index.size(1);
  auto source = tl::load(edge_index.at(0, edge), present);
  auto target = tl::load(edge_index.at(1, edge), present);

  // A failed check becomes an error on the host, but the kernel carries on. So it masks the bad edges too.
  auto known = source >= 0 && source < x.size(0) && target >= 0 && target < out.size(0);
  tl::check(known || !present, "edge {} goes from {} to {}, which are not both nodes", edge, source, target);
  auto mask = present && known;

  tl::Var factor = tl::sigmoid(tl::load(gate + source, mask) - tl::load(gate + target, mask));
  // Whether it was passed is known while tracing, so this `if` costs nothing.
  if (weight) factor *= tl::load(*weight + edge, mask);

  // A relaxed atomic whose result is unused may be merged with its neighbours, for max as for add.
  auto feature = tl::arange(0, FEATURES);
  tl::atomic_max(out.at(target, feature), factor * tl::load(x.at(source, feature), mask), mask, tl::relaxed);
}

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

  const tw::Kernel kernel{"gated_max", gated_max};
  const auto run = [&](const char* what, const std::optional<tw::Tensor>& weights) {
    std::vector<float> expected(nodes * features, -std::numeric_limits<float>::infinity());
    const tw::Tensor out = tw::Tensor::from(expected, {nodes, features}, device);
    kernel.launch(device, tw::Grid{tw::cdiv(edges, 128)}, tw::Tensor::from(ends, {2, edges}, device),
                  tw::Tensor::from(x, out.shape(), device), tw::Tensor::from(gate, {nodes}, device), weights,
                  out, features, 128);

    for (size_t edge = 0; edge < edges; ++edge) {
      const int64_t source = ends[edge];
      const int64_t target = ends[edges + edge];
      const float factor = (weights ? weight[edge] : 1) / (1 + std::exp(gate[target] - gate[source]));
      for (size_t feature = 0; feature < features; ++feature) {
        float& cell = expected[target * features + feature];
        cell = std::max(cell, factor * x[source * features + feature]);
      }
    }
    return examples::verify(what, out, expected, 1e-5);
  };
  return run("gated max", std::nullopt) &&
         run("weighted gated max", tw::Tensor::from(weight, {edges}, device));
}

int main(int argc, char** argv) {
  return examples::run(argc, argv, {"08_message_passing [--device D]"}, example);
}
