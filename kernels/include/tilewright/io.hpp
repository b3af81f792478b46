// Graph files and NumPy arrays. A file that cannot be read, understood or written throws an Error of kind
// File, which names the file, the line and the cause. docs/files.md describes the formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tilewright/tensor.hpp"

namespace tilewright {

struct EdgeList {
  Tensor edge_index;                  // i64 [2, edges] on the CPU, in file order: sources, then targets
  std::optional<Tensor> edge_weight;  // f64 [edges]
  int64_t num_sources;
  int64_t num_targets;
  // With `relabel`, these are the file's ids of the nodes. A bipartite graph has its sources', then its
  // targets'.
  std::vector<std::string> labels;

  std::span<const std::string> source_labels() const {
    return std::span(labels).first(labels.empty() ? 0 : num_sources);
  }
  std::span<const std::string> target_labels() const {
    return std::span(labels).last(labels.empty() ? 0 : num_targets);
  }
};

// A column of an edge list, by its position from 0 or by its name in the header.
using Column = std::variant<int64_t, std::string>;

struct ReadGraphOptions {
  // Numbers the nodes in order of first appearance, so that ids may be sparse, or names.
  bool relabel = false;
  // Chooses the source, the target and optionally the weight: {"user", "movie", "rating"} or {0, 2}.
  std::vector<Column> columns = {};
  // Leaves this many lines at the top unread, blank lines and comments included. An explicit 0 says that a
  // first row which may be counts or a heading is an edge.
  std::optional<int64_t> skip_rows = {};
  // Follows each edge but a self loop with its reverse, unless the file lists all of those already.
  bool undirected = false;
  // Takes the sources and the targets for two sets of nodes, each with its own count and labels.
  bool bipartite = false;
};

// Reads an edge list or a MatrixMarket coordinate file, gzipped or not. The content decides which.
EdgeList read_graph(const std::filesystem::path& path, const ReadGraphOptions& options = {});

// Reads a .npy file into a contiguous tensor on the CPU.
Tensor read_npy(const std::filesystem::path& path);

// Writes a tensor of any device and strides. A regular file appears whole or not at all.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tilewright
