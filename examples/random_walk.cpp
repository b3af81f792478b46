// A walk from every node with tw::ops::random_walk. As in node2vec, a small p draws a walk back to where it
// came from, and a small q draws it away.
#include <numeric>

#include "support/graphs.hpp"
#include "support/measure.hpp"

namespace tw = tilewright;
using examples::Edge;

namespace {

// Node n has edges to col[rowptr[n]] up to col[rowptr[n + 1]].
struct Csr {
  std::vector<int64_t> rowptr;
  std::vector<int64_t> col;
};

// Each node's neighbours come out in rising order.
Csr compress(const tw::EdgeList& graph) {
  std::vector<Edge> edges = examples::edges_of(graph.edge_index);
  std::ranges::sort(edges);
  Csr csr{std::vector<int64_t>(graph.num_sources + 1), {}};
  for (const auto [source, target] : edges) {
    ++csr.rowptr[source + 1];
    csr.col.push_back(target);
  }
  std::partial_sum(csr.rowptr.begin(), csr.rowptr.end(), csr.rowptr.begin());
  return csr;
}

bool is_step(const Csr& csr, int64_t from, int64_t to) {
  const auto first = csr.col.begin() + csr.rowptr[from];
  const auto last = csr.col.begin() + csr.rowptr[from + 1];
  return first == last ? to == from : std::binary_search(first, last, to);
}

// Prints and returns whether walk n starts at node n and takes only steps that the graph allows.
bool check(const Csr& csr, const tw::Tensor& walks) {
  const std::vector<int64_t> nodes = walks.to_vector<int64_t>();
  const int64_t width = walks.size(1);
  int64_t repeats = 0;
  int64_t returns = 0;
  for (int64_t n = 0; n < std::ssize(nodes); ++n) {
    const int64_t walk = n / width;
    const int64_t step = n % width;
    if (step == 0 ? nodes[n] != walk : !is_step(csr, nodes[n - 1], nodes[n])) {
      std::printf("check:     WRONG; walk %ld cannot be at node %ld after %ld steps\n", walk, nodes[n], step);
      return false;
    }
    if (step > 0 && nodes[n] == nodes[n - 1]) {
      ++repeats;
    } else if (step > 1 && nodes[n] == nodes[n - 2]) {
      ++returns;
    }
  }
  std::printf("check:     right; every step is an edge, or a repeat at a node without edges\n");
  std::printf("steps:     %ld, of which %ld go back and %ld stay\n", walks.size(0) * (width - 1), returns,
              repeats);
  return true;
}

bool random_walk(const examples::CommandLine& arguments) {
  const int64_t length = arguments.positive("--length", 80);
  const tw::ops::RandomWalkOptions options{.p = arguments.positive<double>("--p", 1),
                                           .q = arguments.positive<double>("--q", 1),
                                           .rng_seed = 1,
                                           .col_is_sorted = true};
  const tw::Device device = arguments.device();
  examples::Random random(1);
  const tw::EdgeList graph = examples::load_square_graph(arguments, random);
  examples::expect_room(graph, length, "steps", 32);
  const Csr csr = compress(graph);
  std::vector<int64_t> starts(graph.num_sources);
  std::iota(starts.begin(), starts.end(), 0);
  std::printf("walks:     %zu of length %ld, with p = %g and q = %g\n", starts.size(), length, options.p,
              options.q);
  examples::print_device(device);

  const tw::Tensor rowptr = tw::Tensor::from(csr.rowptr, {csr.rowptr.size()}, device);
  const tw::Tensor col = tw::Tensor::from(csr.col, {csr.col.size()}, device);
  const tw::Tensor seed = tw::Tensor::from(starts, {starts.size()}, device);
  const auto call = [&] { return tw::ops::random_walk(rowptr, col, seed, length, options); };
  const bool right = check(csr, call());
  const double seconds = examples::seconds_per_call(device, call);
  std::printf("time:      %.4f ms\n", seconds * 1e3);
  std::printf("speed:     %.1f million steps a second\n",
              static_cast<double>(seed.numel() * length) / seconds / 1e6);
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  const examples::Syntax syntax{.usage = "random_walk [GRAPH] [--length N] [--p P] [--q Q] [--device D]",
                                .options = {"--length", "--p", "--q"}};
  return examples::run(argc, argv, examples::with_graph_file(syntax), random_walk);
}
