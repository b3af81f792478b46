#include "kernels/support/strided.hpp"

#include <algorithm>

#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

struct Dimension {
  int64_t size_to = 1;
  int64_t size_from = 1;
  int64_t stride_to = 0;
  int64_t stride_from = 0;
};

using Dimensions = std::vector<Dimension>;

Dimension dimension(const Tensor& to, const Tensor& from, int dim) {
  return {to.size(dim), from.size(dim), to.stride(dim), from.stride(dim)};
}

// All dimensions but `skipped`, outermost first, with neighbours merged where both tensors allow it.
Dimensions merged_dimensions(const Tensor& to, const Tensor& from, int skipped) {
  Dimensions sorted;
  for (int dim = 0; dim < to.rank(); ++dim) {
    if (dim != skipped && to.size(dim) != 1) sorted.push_back(dimension(to, from, dim));
  }
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const Dimension& dim) { return std::abs(dim.stride_to); });

  Dimensions merged;
  for (Dimension inner : sorted) {
    if (!merged.empty() && merged.back().stride_to == inner.size_to * inner.stride_to &&
        merged.back().stride_from == inner.size_to * inner.stride_from) {
      inner.size_from = inner.size_to *= merged.back().size_to;
      merged.pop_back();
    }
    merged.push_back(inner);
  }
  return merged;
}

Dimension take_last(Dimensions& dimensions) {
  if (dimensions.empty()) return {};
  const Dimension last = dimensions.back();
  dimensions.pop_back();
  return last;
}

// A shape-generic kernel serves all ranks.
void pad_if_generic(Dimensions& dimensions, Device device) {
  if (is_shape_generic(device))
    dimensions.insert(dimensions.begin(), kMaxRank - dimensions.size(), Dimension{});
}

// The views do not own their memory.
Aligned views_with(const Tensor& to, const Tensor& from, const Dimensions& dimensions) {
  const auto view = [&](const Tensor& tensor, int64_t Dimension::*size, int64_t Dimension::*stride) {
    Shape shape;
    Shape strides;
    for (const Dimension& dim : dimensions) {
      shape.push_back(dim.*size);
      strides.push_back(dim.*stride);
    }
    return Tensor::wrap(tensor.data(), tensor.dtype(), shape, strides, tensor.device());
  };
  return {view(to, &Dimension::size_to, &Dimension::stride_to),
          view(from, &Dimension::size_from, &Dimension::stride_from)};
}

}  // namespace

Aligned align(const Tensor& to, const Tensor& from) {
  Dimensions dimensions = merged_dimensions(to, from, -1);
  // A single element counts as contiguous, so that it needs no kernel of its own.
  if (dimensions.empty()) dimensions.push_back({1, 1, 1, 1});
  if (dimensions.size() > 1) pad_if_generic(dimensions, to.device());
  if (dimensions.size() == 1) dimensions.insert(dimensions.begin(), Dimension{});
  return views_with(to, from, dimensions);
}

Aligned align_around(const Tensor& to, const Tensor& from, int dim) {
  Dimensions dimensions = merged_dimensions(to, from, dim);
  // With seven others that do not merge, there is no room for an inner dimension of size 1.
  const bool has_inner =
      !dimensions.empty() && (std::abs(dimensions.back().stride_to) <= std::abs(to.stride(dim)) ||
                              std::ssize(dimensions) == kMaxRank - 1);
  const Dimension inner = has_inner ? take_last(dimensions) : Dimension{};
  const Dimension outer = take_last(dimensions);
  dimensions.insert(dimensions.end(), {outer, dimension(to, from, dim), inner});
  pad_if_generic(dimensions, to.device());
  return views_with(to, from, dimensions);
}

Tensor as_unsigned(const Tensor& tensor) {
  return Tensor::wrap(tensor.data(), integer_dtype(size_of(tensor.dtype()), false), tensor.shape(),
                      tensor.strides(), tensor.device());
}

int64_t count_blocks(const Tensor& tensor, int tiled) {
  int64_t blocks = 1;
  for (int dim = 0; dim < tensor.rank() - tiled; ++dim) blocks *= tensor.size(dim);
  return blocks;
}

}  // namespace tilewright::detail
