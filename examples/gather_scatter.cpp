// Message passing with tw::ops::gather_scatter, and its gradients, on a raw edge_index and on a tw::Graph. A
// Graph costs a sort once, and then each node finds its own edges.
#include "support/compare.hpp"
#include "support/graphs.hpp"
#include "support/reduction.hpp"

namespace tw = tilewright;

namespace {

constexpr int64_t kFeatures = 32;

struct Problem {
  tw::ops::Reduce reduce;
  tw::Tensor edge_index;
  tw::Tensor x;
  std::optional<tw::Tensor> weights;
  std::optional<tw::Tensor> grad;  // of the result, if the backward is wanted
};

struct Expected {
  std::vector<double> out;
  std::vector<double> grad_x;
  std::vector<double> grad_weights;
};

Expected reference(const Problem& problem) {
  const std::vector<examples::Edge> edges = examples::edges_of(problem.edge_index);
  const std::vector<double> x = examples::to_doubles(problem.x);
  const auto weights =
      problem.weights ? examples::to_doubles(*problem.weights) : std::vector(edges.size(), 1.0);
  const auto grad = problem.grad ? examples::to_doubles(*problem.grad) : std::vector(x.size(), 0.0);
  std::vector<std::vector<size_t>> edges_into(problem.x.size(0));
  for (size_t edge = 0; edge < edges.size(); ++edge) edges_into[edges[edge].target].push_back(edge);

  Expected expected{std::vector(x.size(), 0.0), std::vector(x.size(), 0.0), std::vector(edges.size(), 0.0)};
  for (size_t cell = 0; cell < x.size(); ++cell) {
    const std::vector<size_t>& incoming = edges_into[cell / kFeatures];
    const auto source_cell = [&](size_t edge) { return edges[edge].source * kFeatures + cell % kFeatures; };
    std::vector<double> messages(incoming.size());
    std::ranges::transform(incoming, messages.begin(),
                           [&](size_t edge) { return weights[edge] * x[source_cell(edge)]; });
    expected.out[cell] = examples::reduction(problem.reduce, messages);

    const std::vector<double> slopes = examples::derivatives(problem.reduce, messages);
    for (size_t n = 0; n < incoming.size(); ++n) {
      const size_t edge = incoming[n];
      expected.grad_x[source_cell(edge)] += grad[cell] * slopes[n] * weights[edge];
      expected.grad_weights[edge] += grad[cell] * slopes[n] * x[source_cell(edge)];
    }
  }
  return expected;
}

// `edges` is made from an edge_index or from a Graph: the calls are the same.
bool check_and_time(const tw::ops::Edges& edges, const Problem& problem, const Expected& expected) {
  const tw::Device device = problem.x.device();
  const auto forward = [&] {
    return tw::ops::gather_scatter(problem.x, edges,
                                   {.edge_weight = problem.weights, .reduce = problem.reduce});
  };
  const tw::Tensor out = forward();
  bool right = examples::compare(out, expected.out).report("result");
  std::printf("forward:   %.4f ms\n", examples::seconds_per_call(device, forward) * 1e3);
  if (!problem.grad) return right;

  const auto backward = [&] {
    return tw::ops::gather_scatter_backward(
        *problem.grad, problem.x, edges,
        {.edge_weight = problem.weights, .reduce = problem.reduce, .result = out});
  };
  const tw::ops::MessageGradients gradients = backward();
  right &= examples::compare(*gradients.x, expected.grad_x).report("grad x");
  if (problem.weights)
    right &= examples::compare(*gradients.edge_weight, expected.grad_weights).report("grad w");
  std::printf("backward:  %.4f ms\n", examples::seconds_per_call(device, backward) * 1e3);
  return right;
}

bool gather_scatter(const examples::CommandLine& arguments) {
  const tw::ops::Reduce reduce = arguments.reduce();
  const tw::Device device = arguments.device();
  examples::Random random(1);
  const tw::EdgeList list = examples::load_graph(arguments, random);
  const int64_t nodes = list.num_sources;
  const auto draw = [&](const tw::Shape& shape) { return examples::factors(shape, random).to(device); };
  Problem problem{reduce, list.edge_index.to(device), draw({nodes, kFeatures}), {}, {}};
  if (arguments.has("--weighted")) problem.weights = draw({list.edge_index.size(1)});
  if (arguments.has("--backward")) problem.grad = draw({nodes, kFeatures});
  std::printf("reduce:    %s%s of %ld features\n", problem.weights ? "weighted " : "",
              std::string(to_string(reduce)).c_str(), kFeatures);
  examples::print_device(device);
  const Expected expected = reference(problem);

  std::printf("\nOn an edge_index\n");
  const bool right = check_and_time(problem.edge_index, problem, expected);

  std::printf("\nOn a Graph\n");
  const auto build = [&] { return tw::Graph(problem.edge_index, nodes, nodes); };
  const tw::Graph graph = build();
  std::printf("building:  %.4f ms, once\n", examples::seconds_per_call(device, build) * 1e3);
  return check_and_time(graph, problem, expected) && right;
}

}  // namespace

int main(int argc, char** argv) {
  const examples::Syntax syntax{
      .usage = "gather_scatter [--reduce sum|mean|min|max|mul] [--weighted] [--backward] [--device D]",
      .options = {"--reduce"},
      .flags = {"--weighted", "--backward"}};
  return examples::run(argc, argv, syntax, gather_scatter);
}
