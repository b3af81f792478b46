// The messages of well-known layers: their values, and the passes that they become.
#include "tests/kernels/messages/fixture.hpp"

namespace tilewright::testing {
namespace {

mp::Value graph_transformer(mp::Target<> q, mp::Source<> k, mp::Source<> v, mp::Edge<> e) {
  auto score = mp::sum(q * (k + e), -1, mp::keep_dims) * 0.25F;
  return mp::aggregate(mp::edge_softmax(score) * (v + e), mp::Reduce::Sum);
}

mp::Value edge_convolution(mp::Target<> x_i, mp::Source<> x_j, mp::Parameter<> first,
                           mp::Parameter<> second) {
  return mp::aggregate(mp::matmul(mp::relu(mp::matmul(mp::cat(x_i, x_j - x_i), first)), second),
                       mp::Reduce::Max);
}

mp::Value continuous_filter(mp::Source<> from, mp::Target<> to, mp::Source<> x, mp::Parameter<> centres,
                            mp::Parameter<> w) {
  auto distance = mp::sqrt(mp::sum((from - to) * (from - to), 0));
  return mp::aggregate(x * mp::matmul(mp::exp(-(distance - centres) * (distance - centres)), w));
}

class Layers : public MessageTest {
 protected:
  std::vector<std::string> passes_of(const MessageKernel& kernel, const std::vector<Tensor>& arguments) {
    std::istringstream text(kernel.explain(edge_index(graph_.sources, graph_.targets), erased(arguments)));
    std::vector<std::string> passes;
    for (std::string line; std::getline(text, line);) {
      if (line.starts_with("pass ") && line.find("edges") != std::string::npos)
        passes.push_back(line.substr(line.find(':') + 2));
    }
    return passes;
  }
};
RUN_ON(Layers, "interp", "interp_gpu", "cpu", "gpu");
// These few also take the time of the simulator.
class SimulatedLayers : public Layers {};
RUN_ON(SimulatedLayers, "interp", "interp_gpu", "cpu", "host_cuda", "gpu");

TEST_P(SimulatedLayers, ATransformerWithHubs) {
  use_graph(hub_edges());
  expect_as_the_oracle({source_of(graph_transformer), std::vector<Shape>(4, {2, 4}), DType::F32, true, 1},
                       "r");
}

TEST_P(Layers, AWideTransformerInHalves) {
  use_graph(60);
  expect_as_the_oracle({source_of(graph_transformer), std::vector<Shape>(4, {8, 16}), DType::BF16, false, 1},
                       "v");
}

TEST_P(SimulatedLayers, AMaximumOfProducts) {
  use_graph(400);
  expect_as_the_oracle({source_of(edge_convolution), {{16}, {16}, {32, 24}, {24, 16}}, DType::F32, false, 1},
                       "r");
}

TEST_P(Layers, AFilterTrainedOnForces) {
  use_graph(300);
  expect_as_the_oracle({source_of(continuous_filter), {{3}, {3}, {16}, {10}, {10, 16}}, DType::F32, true, 1},
                       "vr");
}

class LayerPlans : public Layers {};
RUN_ON(LayerPlans, "interp", "interp_gpu", "gpu");

TEST_P(LayerPlans, ASoftmaxAndItsSumShareAPass) {
  use_graph(20);
  const Case layer{source_of(graph_transformer), std::vector<Shape>(4, {2, 16})};
  std::vector<Tensor> arguments = arguments_of(layer);
  EXPECT_THAT(passes_of(MessageKernel(layer.source), arguments), ElementsAre("over the edges by target"));
  arguments.insert(arguments.begin(), arguments[0]);
  EXPECT_THAT(
      passes_of(MessageKernel(layer.source).vjp(), arguments),
      ElementsAre("over the edges by target", "over the edges by target", "over the edges by source"));
}

TEST_P(LayerPlans, LinearMapsMoveToTheNodes) {
  use_graph(20);
  const Case layer{
      source_of([](mp::Target<> x_i, mp::Source<> x_j, mp::Parameter<> first, mp::Parameter<> second) {
        auto hidden = mp::relu(mp::matmul(mp::cat(x_i, x_j - x_i), first));
        return std::tuple(mp::aggregate(mp::matmul(hidden, second) + 1),
                          mp::aggregate(hidden, mp::Reduce::Max));
      }),
      {{16}, {16}, {32, 24}, {24, 16}}};
  EXPECT_THAT(passes_of(MessageKernel(layer.source), arguments_of(layer)),
              ElementsAre("over the edges by target"));
  expect_as_the_oracle(layer, "vv");
}

TEST_P(LayerPlans, LinearMapsMoveThroughViews) {
  use_graph(20);
  const Case layer{source_of([](mp::Target<> x_i, mp::Source<> x_j, mp::Parameter<> w) {
                     auto tower = mp::reshape(mp::slice(mp::cat(x_i, x_j - x_i, 1), 0, 1, 2), {-1});
                     return mp::aggregate(mp::tanh(mp::matmul(tower, w)));
                   }),
                   {{2, 8}, {2, 8}, {16, 24}}};
  EXPECT_THAT(passes_of(MessageKernel(layer.source), arguments_of(layer)),
              ElementsAre("over the edges by target"));
  expect_as_the_oracle(layer, "rv");
}

TEST_P(LayerPlans, ASoftmaxThatIsWrittenOutIsTakenOnline) {
  use_graph(20);
  const Case layer{source_of([](mp::Target<> q, mp::Source<> k) {
                     auto score = mp::sum(q * k, -1);
                     auto weight = mp::exp(score - mp::aggregate(mp::detach(score), mp::Reduce::Max));
                     return mp::aggregate(mp::expand_dims(weight / (mp::aggregate(weight) + 1e-16), 1) * k);
                   }),
                   {{2, 16}, {2, 16}}};
  EXPECT_THAT(passes_of(MessageKernel(layer.source), arguments_of(layer)),
              ElementsAre("over the edges by target"));
  expect_as_the_oracle(layer, "rv");
}

TEST_P(LayerPlans, ScoresFromAPerceptronAreStored) {
  use_graph(200);
  const Case layer{
      source_of([](mp::Source<> x, mp::Edge<> e, mp::Parameter<> first, mp::Parameter<> second) {
        return mp::aggregate(mp::edge_softmax(mp::matmul(mp::tanh(mp::matmul(e, first)), second)) * x);
      }),
      {{8}, {8}, {8, 16}, {16, 1}}};
  EXPECT_THAT(passes_of(MessageKernel(layer.source), arguments_of(layer)),
              ElementsAre("over the edges, with dots", "over the edges by target"));
  expect_as_the_oracle(layer, "rv");
}

TEST_P(LayerPlans, ASoftmaxOfProductsSpansPrograms) {
  use_graph(700);
  expect_as_the_oracle(
      {source_of([](mp::Source<> x, mp::Edge<> e, mp::Parameter<> w) {
         return mp::aggregate(mp::edge_softmax(mp::matmul(e, w), mp::by_source) * e + x, mp::by_source) +
                mp::aggregate(mp::edge_softmax(mp::matmul(e, w), mp::by_source) * e, mp::by_source);
       }),
       {{6}, {6}, {6, 6}}},
      "v");
}

TEST_P(LayerPlans, MatricesTooLargeToFuseStillServe) {
  use_graph(6);
  for (const int width : {100, 260})
    expect_as_the_oracle({source_of(edge_convolution), {{20}, {20}, {40, width}, {width, width / 2 + 20}}},
                         "r");
}

TEST_P(LayerPlans, WorkspaceIsAFewNumbersForAnEdge) {
  constexpr int64_t kWidth = 64;
  const auto peak_of = [&](const Case& layer, int64_t edges) {
    use_graph(edges);
    const Graph graph(edge_index(graph_.sources, graph_.targets), graph_.num_sources, graph_.num_targets);
    const auto allocator = std::make_shared<CountingAllocator>();
    const std::vector<Tensor> arguments = arguments_of(layer);
    const MessageRecord pass = MessageKernel(layer.source)
                                   .with_respect_to({0, 1, 2})
                                   .with({.stream = Stream(device()).with_allocator(allocator)})
                                   .record(graph, erased(arguments));
    pass.backward(pass.result());
    return static_cast<int64_t>(allocator->peak);
  };
  const Case layer{source_of(graph_transformer), std::vector<Shape>(4, {1, kWidth}), DType::F32};
  EXPECT_LT(peak_of(layer, 2200) - peak_of(layer, 200), 2000 * kWidth * 4 / 8);
}

}  // namespace
}  // namespace tilewright::testing
