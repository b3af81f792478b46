// Operators that reduce groups of rows. An empty group gives 0, or 1 for a product.
#pragma once

#include "tilewright/ops/types/gradients.hpp"
#include "tilewright/ops/types/graph.hpp"
#include "tilewright/ops/types/reduce.hpp"

namespace tilewright::ops {

struct SpmmAtomicOptions {
  std::optional<Tensor> edge_weight = {};   // [edges], of x's type
  std::optional<int64_t> num_targets = {};  // defaults to the Graph's, else to the rows of `out`, else of x
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// out[t] is the sum of w * x[s] over the edges (s, t).
Tensor spmm_atomic(const Edges& edge_index, const Tensor& x, const SpmmAtomicOptions& options = {});

struct SpmmAtomicBackwardOptions {
  std::optional<Tensor> edge_weight = {};
  bool needs_x = true;  // false leaves that gradient out
  bool needs_edge_weight = true;
  std::optional<Stream> stream = {};
};

MessageGradients spmm_atomic_backward(const Tensor& grad, const Edges& edge_index, const Tensor& x,
                                      const SpmmAtomicBackwardOptions& options = {});

struct GatherScatterOptions {
  std::optional<Tensor> edge_weight = {};
  Reduce reduce = Reduce::Sum;
  std::optional<int64_t> num_targets = {};
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// out[t] is the reduction of w * x[s] over the edges (s, t).
Tensor gather_scatter(const Tensor& x, const Edges& edge_index, const GatherScatterOptions& options = {});

struct GatherScatterBackwardOptions {
  std::optional<Tensor> edge_weight = {};
  Reduce reduce = Reduce::Sum;
  std::optional<Tensor> result = {};  // of the forward call, which saves min and max a pass
  bool needs_x = true;
  bool needs_edge_weight = true;
  std::optional<Stream> stream = {};
};

MessageGradients gather_scatter_backward(const Tensor& grad, const Tensor& x, const Edges& edge_index,
                                         const GatherScatterBackwardOptions& options = {});

struct ScatterOptions {
  int dim = 0;
  // Defaults to the size of `out`, else to the largest index plus one, which waits for the stream.
  std::optional<int64_t> dim_size = {};
  Reduce reduce = Reduce::Sum;
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// Slice t of the result along `dim` is the reduction of the slices i of `src` for which index[i] is t.
Tensor scatter(const Tensor& src, const Tensor& index, const ScatterOptions& options = {});

struct ScatterBackwardOptions {
  int dim = 0;
  Reduce reduce = Reduce::Sum;
  std::optional<Tensor> result = {};
  std::optional<Stream> stream = {};
};

Tensor scatter_backward(const Tensor& grad, const Tensor& src, const Tensor& index,
                        const ScatterBackwardOptions& options = {});

struct SegmentReduceOptions {
  Reduce reduce = Reduce::Sum;
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// Row i of the result is the reduction of the rows of `src` from ptr[i] up to ptr[i + 1].
Tensor segment_reduce(const Tensor& src, const Tensor& ptr, const SegmentReduceOptions& options = {});

struct SegmentReduceBackwardOptions {
  Reduce reduce = Reduce::Sum;
  std::optional<Tensor> result = {};
  std::optional<Stream> stream = {};
};

Tensor segment_reduce_backward(const Tensor& grad, const Tensor& src, const Tensor& ptr,
                               const SegmentReduceBackwardOptions& options = {});

}  // namespace tilewright::ops
