// gather_scatter's checks and work, under the name of another operator.
#pragma once

#include "kernels/edges/edge_set.hpp"
#include "tilewright/ops/aggregation.hpp"

namespace tilewright::detail {

struct Prepared {
  EdgeSet edges;
  Tensor out;
};

// Checks all but the entries of an edge_index.
Prepared prepare_gather_scatter(const Call& call, const Tensor& x, const ops::Edges& edge_index,
                                const ops::GatherScatterOptions& options);

// Those entries: now, or on a GPU in the first kernel that reads them.
void check_entries(const Call& call, const Tensor& x, Prepared& prepared);

Tensor gather_scatter(const Call& call, const Tensor& x, const ops::Edges& edge_index,
                      const ops::GatherScatterOptions& options);

ops::MessageGradients gather_scatter_backward(const Call& call, const Tensor& grad, const Tensor& x,
                                              const ops::Edges& edge_index,
                                              const ops::GatherScatterBackwardOptions& options);

}  // namespace tilewright::detail
