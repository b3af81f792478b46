// Graph files and NumPy arrays. A file that cannot be read, understood or written throws an Error of kind
// File, which names the file, the line and the cause. docs/files.md describes the formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/tensor.hpp"

namespace tilewright {

struct EdgeList {
  Tensor edge_index;                  // i64 [2, edges] on the CPU, in file order: sources, then targets
  std::optional<Tensor> edge_weight;  // f64 [edges]
  int64_t num_sources;
  int64_t num_targets;
  std::vector<std::string> labels;  // the file's id of each node, when relabelled
};

struct ReadGraphOptions {
  // Numbers the nodes in order of first appearance, so that ids may be sparse, or names.
  bool relabel = false;
};

// Reads an edge list or a MatrixMarket coordinate file, gzipped or not. The content decides which.
EdgeList read_graph(const std::filesystem::path& path, const ReadGraphOptions& options = {});

// Reads a .npy file into a contiguous tensor on the CPU.
Tensor read_npy(const std::filesystem::path& path);

// Writes a tensor of any device and strides. A regular file appears whole or not at all.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tilewright
