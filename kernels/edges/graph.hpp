// From the edges that a caller passes to an EdgeSet.
#pragma once

#include "kernels/edges/edge_set.hpp"
#include "kernels/support/check_indices.hpp"
#include "tilewright/ops/types/graph.hpp"

namespace tilewright::detail {

// Checks the type and the shape of an edge_index, or that a Graph has these numbers of nodes.
EdgeSet take_edges(const Call& call, const ops::Edges& edges, Limit sources, Limit targets);

// Checks the entries of an edge_index. A Graph has checked its own.
void check_edges(const Call& call, EdgeSet& edges, Limit sources, Limit targets);

}  // namespace tilewright::detail
