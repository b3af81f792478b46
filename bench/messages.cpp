#include "messages.hpp"

#include <cmath>
#include <map>
#include <numbers>

namespace bench {
namespace {

namespace tw = tilewright;
namespace mp = tilewright::messages;
using Source = mp::Source<>;
using Target = mp::Target<>;
using Edge = mp::Edge<>;
using Parameter = mp::Parameter<>;
using Tensors = std::vector<tw::Tensor>;

constexpr double kCutoff = 10;

mp::Value attend(const mp::Value& query, const mp::Value& key, const mp::Value& value) {
  auto score = mp::sum(query * key, -1, mp::keep_dims) / std::sqrt(query.size(-1));
  return mp::aggregate(mp::edge_softmax(score) * value);
}

mp::Value gatv2(Source left, Target right, Parameter attention) {
  auto score = mp::sum(mp::leaky_relu(left + right, 0.2) * attention, -1, mp::keep_dims);
  return mp::aggregate(mp::edge_softmax(score) * left);
}

mp::Value transformer(Target q, Source k, Source v) { return attend(q, k, v); }
mp::Value edge_transformer(Target q, Source k, Source v, Edge e) { return attend(q, k + e, v + e); }
mp::Value res_gated(Target k, Source q, Source v) { return mp::aggregate(mp::sigmoid(k + q) * v); }

mp::Value gine(Source x, Edge e, Parameter w, Parameter b) {
  return mp::aggregate(mp::relu(x + (mp::matmul(e, w) + b)));
}

mp::Value gen(Source x, Parameter temperature) {
  auto message = mp::relu(x) + 1e-7;
  return mp::aggregate(mp::edge_softmax(message * temperature) * message);
}

mp::Value edge_conv(Target x_i, Source x_j, Parameter w1, Parameter b1, Parameter w2, Parameter b2) {
  auto hidden = mp::relu(mp::matmul(mp::cat(x_i, x_j - x_i), w1) + b1);
  return mp::aggregate(mp::matmul(hidden, w2) + b2, mp::Reduce::Max);
}

mp::Value pna(Target x_i, Source x_j, Parameter w, Parameter b) {
  auto message = mp::matmul(mp::cat(x_i, x_j), w) + b;
  auto mean = mp::aggregate(message, mp::Reduce::Mean);
  auto variance = mp::aggregate(message * message, mp::Reduce::Mean) - mean * mean;
  return mp::cat({mean, mp::aggregate(message, mp::Reduce::Min), mp::aggregate(message, mp::Reduce::Max),
                  mp::sqrt(mp::relu(variance) + 1e-2)});
}

mp::Value schnet(Source x, Edge gaussians, Edge distance, Parameter w1, Parameter b1, Parameter w2,
                 Parameter b2) {
  auto hidden = mp::softplus(mp::matmul(gaussians, w1) + b1) - std::numbers::ln2;
  auto envelope = 0.5 * (mp::cos(distance * (std::numbers::pi / kCutoff)) + 1);
  return mp::aggregate(x * ((mp::matmul(hidden, w2) + b2) * envelope));
}

mp::Value schnet_on_positions(Source from, Target to, Source x, Parameter w1, Parameter b1, Parameter w2,
                              Parameter b2, Parameter centres) {
  auto distance = mp::sqrt(mp::sum((from - to) * (from - to), 0) + 1e-2);
  return schnet(x, mp::exp(-2 * (distance - centres) * (distance - centres)), distance, w1, b1, w2, b2);
}

tw::detail::MoreArguments erased(std::span<const tw::Tensor> tensors) {
  tw::detail::MoreArguments arguments;
  for (const tw::Tensor& tensor : tensors) arguments.push_back(tw::detail::to_argument(tensor));
  return arguments;
}

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Tensors run_message(const std::string& layer, std::string_view step, const tw::Graph& graph,
                    std::span<const tw::Tensor> inputs, const tw::MessageOptions& options) {
#define MESSAGE(name) \
  { #name, tw::MessageKernel(#name, name) }
  static const std::map<std::string, tw::MessageKernel> kernels{MESSAGE(gatv2),
                                                                MESSAGE(transformer),
                                                                MESSAGE(edge_transformer),
                                                                MESSAGE(res_gated),
                                                                MESSAGE(gine),
                                                                MESSAGE(gen),
                                                                MESSAGE(edge_conv),
                                                                MESSAGE(pna),
                                                                MESSAGE(schnet),
                                                                MESSAGE(schnet_on_positions)};
#undef MESSAGE
  const tw::MessageKernel kernel = kernels.at(layer).with(options);
  if (step == "forward") return kernel.forward(graph, erased(inputs));
  if (step == "training") {
    const tw::MessageRecord pass = kernel.record(graph, erased(inputs.first(inputs.size() - 1)));
    return joined(pass.results(), pass.backward(inputs.back()));
  }
  const auto own = erased(inputs.first(inputs.size() - 3));
  const tw::MessageRecord forces = kernel.with_respect_to({0, 1})
                                       .vjp()
                                       .with_respect_to({3, 4, 5, 6, 7})
                                       .record(graph, inputs.end()[-3], own);
  return joined(joined(kernel.forward(graph, own), forces.results()),
                forces.backward({inputs.end() - 2, inputs.end()}));
}

}  // namespace bench
