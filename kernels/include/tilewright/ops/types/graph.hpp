// The edges that operators take. Row 0 of an edge_index holds the sources, and row 1 the targets.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "tilewright/tensor.hpp"

namespace tilewright::detail {

struct EdgeSet;

}  // namespace tilewright::detail

namespace tilewright::ops {

struct GraphOptions {
  std::optional<Stream> stream = {};
};

// Edges that are checked and prepared once. It keeps a copy of them, which never changes, and which copies of
// the Graph share. Weights and all else that belongs to an edge stay in the caller's order.
// Any stream may use it, and it may be dropped while their work, or a CUDA graph, still does.
class Graph {
 public:
  // Waits for the stream.
  Graph(const Tensor& edge_index, int64_t num_sources, int64_t num_targets, const GraphOptions& options = {});

  int64_t num_edges() const;
  int64_t num_sources() const;
  int64_t num_targets() const;
  Device device() const { return edge_index_.device(); }
  // As given, but as i32 where that holds every node. It must not be written to.
  const Tensor& edge_index() const { return edge_index_; }

  // This graph if it is on `device`, else a copy there.
  Graph to(Device device) const;

  const detail::EdgeSet& prepared() const { return *edges_; }
  const std::shared_ptr<detail::UseTracker>& uses() const { return uses_; }

 private:
  Tensor edge_index_;
  std::shared_ptr<const detail::EdgeSet> edges_;
  std::shared_ptr<detail::UseTracker> uses_;
};

// An edge_index or a Graph.
class Edges {
 public:
  Edges(const Tensor& edge_index) : edges_(edge_index) {}
  Edges(const Graph& graph) : edges_(graph) {}

  // Null for an edge_index.
  const Graph* graph() const { return std::get_if<Graph>(&edges_); }
  const Tensor& edge_index() const {
    return graph() != nullptr ? graph()->edge_index() : std::get<Tensor>(edges_);
  }

 private:
  std::variant<Tensor, Graph> edges_;
};

}  // namespace tilewright::ops

namespace tilewright {

using ops::Graph;

}  // namespace tilewright
