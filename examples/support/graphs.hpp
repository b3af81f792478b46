// The graph that an example runs on: the file that its command line names, or else a generated one.
#pragma once

#include <sstream>

#include "command_line.hpp"
#include "memory.hpp"
#include "random.hpp"

namespace examples {

inline tilewright::EdgeList generate_graph(Random& random) {
  constexpr int64_t kNodes = 10'000;
  constexpr int64_t kEdges = 200'000;
  std::vector<int64_t> ends(2 * kEdges);
  for (int64_t& node : ends) node = static_cast<int64_t>(random() % kNodes);
  return {tilewright::Tensor::from(ends, {2, kEdges}), std::nullopt, kNodes, kNodes, {}};
}

// Adds the operand GRAPH and the options that say how to read it.
inline Syntax with_graph_file(Syntax syntax) {
  syntax.usage +=
      "\n  GRAPH takes [--relabel] [--columns SOURCE,TARGET[,WEIGHT]] [--skip-rows N] [--undirected] "
      "[--bipartite]";
  // The spelling "--skip_rows" is the one that the reader's messages use.
  syntax.options.insert({"--columns", "--skip-rows", "--skip_rows"});
  syntax.flags.insert({"--relabel", "--undirected", "--bipartite"});
  syntax.most_operands = 1;
  return syntax;
}

inline tilewright::ReadGraphOptions read_options(const CommandLine& arguments) {
  tilewright::ReadGraphOptions options{.relabel = arguments.has("--relabel"),
                                       .undirected = arguments.has("--undirected"),
                                       .bipartite = arguments.has("--bipartite")};
  std::istringstream columns(arguments.has("--columns") ? arguments.text("--columns") + "," : "");
  for (std::string column; std::getline(columns >> std::ws, column, ',');) {
    const std::optional<int64_t> position = parse_number(column);
    options.columns.push_back(position ? tilewright::Column(*position) : column);
  }
  for (const std::string name : {"--skip-rows", "--skip_rows"}) {
    if (!arguments.has(name)) continue;
    options.skip_rows = parse_number(arguments.text(name));
    if (!options.skip_rows)
      throw UsageError(name + " is '" + arguments.text(name) + "', but must be a whole number");
  }
  return options;
}

// Prints what it has loaded.
inline tilewright::EdgeList load_graph(const CommandLine& arguments, Random& random) {
  const bool generated = arguments.operands.empty();
  const tilewright::ReadGraphOptions options = read_options(arguments);
  if (generated && (!options.columns.empty() || options.skip_rows || options.undirected || options.bipartite))
    throw UsageError("--columns, --skip-rows, --undirected and --bipartite need a GRAPH");
  tilewright::EdgeList graph =
      generated ? generate_graph(random) : tilewright::read_graph(arguments.operands[0], options);
  std::printf("graph:     %s: %ld sources, %ld targets, %ld %sedges\n",
              generated ? "generated" : arguments.operands[0].c_str(), graph.num_sources, graph.num_targets,
              graph.edge_index.size(1), graph.edge_weight ? "weighted " : "");
  if (!graph.labels.empty()) std::printf("           nodes are numbered in order of first appearance\n");
  return graph;
}

// For the examples that follow one edge after another, and give all the same weight.
inline tilewright::EdgeList load_square_graph(const CommandLine& arguments, Random& random) {
  if (arguments.has("--bipartite"))
    throw UsageError("this example needs one set of nodes, so it cannot be --bipartite");
  tilewright::EdgeList graph = load_graph(arguments, random);
  if (graph.num_sources != graph.num_targets) {
    throw std::runtime_error(arguments.operands[0] + " has " + std::to_string(graph.num_targets) +
                             " rows and " + std::to_string(graph.num_sources) +
                             " columns, but must be a square matrix");
  }
  if (graph.edge_weight) std::printf("           the weights are not used\n");
  return graph;
}

// A file with a few large ids asks for a row for every number below them. Each source and each target has
// `count` of `what`, and each of those takes `bytes`, with its share of the check.
inline void expect_room(const tilewright::EdgeList& graph, int64_t count, const char* what, double bytes) {
  const double rows = static_cast<double>(graph.num_sources) + static_cast<double>(graph.num_targets);
  if (fits_in_memory(rows * static_cast<double>(count) * bytes)) return;
  throw std::runtime_error(std::to_string(graph.num_sources) + " sources and " +
                           std::to_string(graph.num_targets) + " targets with " + std::to_string(count) +
                           " " + what +
                           " do not fit in memory; if the file's ids are sparse, pass --relabel");
}

struct Edge {
  int64_t source;
  int64_t target;

  friend auto operator<=>(const Edge&, const Edge&) = default;
};

inline std::vector<Edge> edges_of(const tilewright::Tensor& edge_index) {
  const std::vector<int64_t> ends = edge_index.to_vector<int64_t>();
  std::vector<Edge> edges(edge_index.size(1));
  for (size_t n = 0; n < edges.size(); ++n) edges[n] = {ends[n], ends[edges.size() + n]};
  return edges;
}

}  // namespace examples
