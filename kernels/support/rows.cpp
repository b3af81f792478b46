#include "kernels/support/rows.hpp"

#include "kernels/support/copy.hpp"

namespace tilewright::detail {

std::optional<Tensor> view_as_rows(const Tensor& tensor, int dim) {
  Shape shape;
  Shape strides;
  bool fits = true;
  // A dimension of size 1 gets the stride 0, so that a stride of 1 always marks the contiguous one.
  const auto merge = [&](int first, int end) {
    int64_t size = 1;
    int64_t stride = 0;
    for (int inner = end - 1; inner >= first; --inner) {
      if (tensor.size(inner) == 1) continue;
      if (size == 1) stride = tensor.stride(inner);
      fits &= tensor.stride(inner) == size * stride;
      size *= tensor.size(inner);
    }
    shape.push_back(size);
    strides.push_back(stride);
  };
  if (dim > 0) merge(0, dim);
  shape.push_back(tensor.size(dim));
  strides.push_back(tensor.stride(dim));
  merge(dim + 1, tensor.rank());
  if (!fits && tensor.numel() > 0) return std::nullopt;
  if (shape == tensor.shape() && strides == tensor.strides()) return tensor;
  return Tensor::wrap(tensor.data(), tensor.dtype(), shape, strides, tensor.device(),
                      std::make_shared<Tensor>(tensor));
}

Tensor as_rows(const Call& call, const Tensor& tensor, int dim) {
  if (const std::optional<Tensor> view = view_as_rows(tensor, dim)) return *view;
  const Tensor packed = call.empty_like(tensor);
  copy(call.stream(), packed, tensor);
  return as_rows(call, packed, dim);
}

std::optional<Tensor> as_rows(const Call& call, const std::optional<Tensor>& tensor, int dim) {
  return tensor ? std::optional(as_rows(call, *tensor, dim)) : std::nullopt;
}

Tensor write_rows(const Call& call, const Tensor& out, int dim,
                  const std::function<void(const Tensor&)>& write) {
  if (const std::optional<Tensor> view = view_as_rows(out, dim)) {
    write(*view);
  } else {
    copy(call.stream(), out, write_rows(call, call.empty_like(out), dim, write));
  }
  return out;
}

Tensor empty_rows(const Call& call, DType type, const Tensor& model, int64_t count) {
  const int dim = model.rank() - 2;
  return as_rows(call, call.empty(type, with_size(model.shape(), dim, count)), dim);
}

Shape with_size(Shape shape, int dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

}  // namespace tilewright::detail
