// A tensor of any rank as the rows that one of its dimensions counts: [rows, width] for dimension 0, and else
// [batches, rows, width].
#pragma once

#include "kernels/support/call.hpp"

namespace tilewright::detail {

// Absent unless the strides allow one.
std::optional<Tensor> view_as_rows(const Tensor& tensor, int dim);

// That view, or else a copy.
Tensor as_rows(const Call& call, const Tensor& tensor, int dim = 0);
std::optional<Tensor> as_rows(const Call& call, const std::optional<Tensor>& tensor, int dim = 0);

// Calls `write(rows)`, and returns `out`, which then holds what those rows were given.
Tensor write_rows(const Call& call, const Tensor& out, int dim,
                  const std::function<void(const Tensor&)>& write);

// New rows, with the batches and the width of those of `model`.
Tensor empty_rows(const Call& call, DType type, const Tensor& model, int64_t count);

// As in PyTorch, a tensor of rank 0 counts as one of shape [1].
inline Tensor at_least_vector(const Tensor& tensor) {
  return tensor.rank() == 0 ? tensor.reshape({1}) : tensor;
}

Shape with_size(Shape shape, int dim, int64_t size);

}  // namespace tilewright::detail
