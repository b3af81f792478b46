// The forward pass of a graph attention network of three layers, with random weights. tw::ops::gat_aggregate
// does the work along the edges, and two kernels of the example's own do the work within each node.
#include <cmath>

#include "support/compare.hpp"
#include "support/graphs.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;
using examples::Edge;

namespace {

constexpr int kFeatures = 128;
constexpr int kChannels = 16;  // of a head
constexpr int kRows = 16;      // nodes in a tile

struct Layer {
  int64_t heads() const { return att_src.size(0); }

  tw::Tensor weight;   // [kFeatures, heads * kChannels]
  tw::Tensor att_src;  // [heads, kChannels]
  tw::Tensor att_dst;
  bool has_elu;
};

// h = x weight, and the dot product of each head of h with the two attention vectors, while h is at hand.
void project(tl::View<const float> x, tl::Ptr<const float> weight, tl::Ptr<const float> att_src,
             tl::Ptr<const float> att_dst, tl::Ptr<float> h, tl::Ptr<float> alpha_src,
             tl::Ptr<float> alpha_dst, tl::Constexpr<int> HEADS) {
  const int WIDTH = HEADS * kChannels;
  auto node = tl::expand_dims(tl::program_id(0) * kRows + tl::arange(0, kRows), 1);
  auto column = tl::arange(0, WIDTH);
  auto present = node < x.size(0);
  tl::Var total = tl::zeros<float>({kRows, WIDTH});
  for (auto k : tl::range(x.size(1)))
    total += tl::load(x.at(node, k), present) * tl::load(weight + k * WIDTH + column);
  tl::store(h + node * WIDTH + column, total, present);

  const auto score = [&](tl::Ptr<const float> att, tl::Ptr<float> alpha) {
    auto terms = tl::reshape(total * tl::load(att + column), {kRows, HEADS, kChannels});
    tl::store(alpha + node * HEADS + tl::arange(0, HEADS), tl::sum(terms, 2), present);
  };
  score(att_src, alpha_src);
  score(att_dst, alpha_dst);
}

void elu(tl::Ptr<float> x, tl::Scalar<int64_t> count, tl::Constexpr<int> BLOCK) {
  auto i = tl::program_id(0) * BLOCK + tl::arange(0, BLOCK);
  auto value = tl::load(x + i, i < count);
  tl::store(x + i, tl::where(value > 0, value, tl::exp(value) - 1), i < count);
}

tw::Tensor forward(const Layer& layer, const tw::Graph& graph, const tw::Tensor& x) {
  static const tw::Kernel project_kernel{"project", project};
  static const tw::Kernel elu_kernel{"elu", elu};
  const tw::Device device = x.device();
  const int64_t nodes = x.size(0);
  const tw::Tensor h = tw::Tensor::empty<float>({nodes, layer.heads(), kChannels}, device);
  const tw::Tensor alpha_src = tw::Tensor::empty<float>({nodes, layer.heads()}, device);
  const tw::Tensor alpha_dst = tw::Tensor::empty<float>({nodes, layer.heads()}, device);
  project_kernel.launch(device, tw::Grid{tw::cdiv(nodes, kRows)}, x, layer.weight, layer.att_src,
                        layer.att_dst, h, alpha_src, alpha_dst, layer.heads());
  const tw::Tensor out =
      tw::ops::gat_aggregate(h, alpha_src, alpha_dst, graph, {.needs_backward = false}).out;
  if (layer.has_elu) elu_kernel.launch(device, tw::Grid{tw::cdiv(out.numel(), 1024)}, out, out.numel(), 1024);
  return out.reshape({nodes, layer.heads() * kChannels});
}

// The same layer in f64.
std::vector<double> reference(const Layer& layer, const std::vector<Edge>& edges,
                              const std::vector<double>& x) {
  const std::vector<double> weight = examples::to_doubles(layer.weight);
  const std::vector<double> att_src = examples::to_doubles(layer.att_src);
  const std::vector<double> att_dst = examples::to_doubles(layer.att_dst);
  const size_t heads = layer.heads();
  const size_t width = heads * kChannels;
  std::vector<double> h(x.size() / kFeatures * width);
  for (size_t n = 0; n < x.size(); ++n) {
    for (size_t c = 0; c < width; ++c)
      h[n / kFeatures * width + c] += x[n] * weight[n % kFeatures * width + c];
  }

  std::vector<double> out(h.size());
  std::vector<double> totals(h.size() / kChannels);
  for (const auto [source, target] : edges) {
    for (size_t head = 0; head < heads; ++head) {
      const size_t first = head * kChannels;
      double score = 0;
      for (size_t c = first; c < first + kChannels; ++c)
        score += h[source * width + c] * att_src[c] + h[target * width + c] * att_dst[c];
      const double share = std::exp(score > 0 ? score : 0.2 * score);
      totals[target * heads + head] += share;
      for (size_t c = first; c < first + kChannels; ++c)
        out[target * width + c] += share * h[source * width + c];
    }
  }
  for (size_t n = 0; n < out.size(); ++n) {
    out[n] /= totals[n / kChannels];
    if (layer.has_elu && out[n] < 0) out[n] = std::expm1(out[n]);
  }
  return out;
}

// Each node attends to itself once, whatever the file says.
tw::Tensor with_self_loops(const tw::EdgeList& list) {
  std::vector<Edge> edges = examples::edges_of(list.edge_index);
  std::erase_if(edges, [](const Edge& edge) { return edge.source == edge.target; });
  for (int64_t node = 0; node < list.num_sources; ++node) edges.push_back({node, node});
  std::vector<int64_t> ends;
  for (const auto [source, target] : edges) ends.insert(ends.end(), {source, target});
  return tw::Tensor::from(ends, {edges.size(), 2}).transpose(0, 1);
}

void print_profile(const std::function<void()>& pass) {
  const tw::Profiler profiler;
  pass();
  double total = 0;
  for (const tw::KernelTime& kernel : profiler.kernels()) total += kernel.seconds;
  std::printf("\n%-20s %8s %10s %7s\n", "kernel", "launches", "ms", "share");
  for (const auto& [name, launches, seconds] : profiler.kernels())
    std::printf("%-20s %8ld %10.4f %6.1f%%\n", name.c_str(), launches, seconds * 1e3, 100 * seconds / total);
}

bool gat(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  examples::Random random(1);
  const tw::EdgeList list = examples::load_square_graph(arguments, random);
  examples::expect_room(list, kFeatures, "features", 24);
  const tw::Tensor edge_index = with_self_loops(list);
  const auto draw = [&](const tw::Shape& shape, float limit) {
    return examples::uniform(shape, -limit, limit, random).to(device);
  };
  const auto random_layer = [&](int heads, bool has_elu) {
    return Layer{draw({kFeatures, heads * kChannels}, 0.25F), draw({heads, kChannels}, 0.5F),
                 draw({heads, kChannels}, 0.5F), has_elu};
  };
  constexpr int kHeads = kFeatures / kChannels;
  const std::vector layers{random_layer(kHeads, true), random_layer(kHeads, true), random_layer(1, false)};
  const tw::Tensor input = draw({list.num_sources, kFeatures}, 1);
  std::printf("           %ld edges with a self loop at each node\n", edge_index.size(1));
  std::printf("layers:    %d features, then %ld, %ld and %ld heads of %d channels\n", kFeatures,
              layers[0].heads(), layers[1].heads(), layers[2].heads(), kChannels);
  examples::print_device(device);

  // All layers share the Graph, so the edges are sorted once.
  const tw::Graph graph(edge_index.to(device), list.num_sources, list.num_targets);
  const auto pass = [&] {
    tw::Tensor x = input;
    for (const Layer& layer : layers) x = forward(layer, graph, x);
    return x;
  };
  std::vector<double> expected = examples::to_doubles(input);
  for (const Layer& layer : layers) expected = reference(layer, examples::edges_of(edge_index), expected);
  const bool right = examples::compare(pass(), expected).report("check");
  std::printf("time:      %.4f ms\n", examples::seconds_per_call(device, pass) * 1e3);
  print_profile(pass);
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  const examples::Syntax syntax{.usage = "gat [GRAPH] [--device D]"};
  return examples::run(argc, argv, examples::with_graph_file(syntax), gat);
}
