// The reduction of w * x[source] at each target, and its gradients. It is all that gather_scatter, scatter
// and segment_reduce do: they differ in their edges. Tensors are as in rows.hpp.
#pragma once

#include "kernels/edges/edge_set.hpp"
#include "tilewright/ops/types/gradients.hpp"
#include "tilewright/ops/types/reduce.hpp"

namespace tilewright::detail {

struct Aggregation {
  const Call& call;
  EdgeSet edges;
  Tensor x;
  std::optional<Tensor> weights;
  ops::Reduce reduce;
};

// The mean of integers is a float.
constexpr DType result_type(DType type, ops::Reduce reduce) {
  return reduce == ops::Reduce::Mean && !is_floating(type) ? DType::F32 : type;
}

void aggregate(Aggregation job, const Tensor& out);

// Writes those of the `gradients` that are there. `result` is that of the forward pass.
void aggregate_backward(Aggregation job, const Tensor& grad, const std::optional<Tensor>& result,
                        const ops::MessageGradients& gradients);

}  // namespace tilewright::detail
