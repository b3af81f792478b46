// Tensors of any rank and strides, as kernels want them. A kernel tiles the last few dimensions of its views,
// and one axis of its grid runs through all those before them.
#pragma once

#include "tilewright/lang.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright::detail {

// Views of the two tensors with as few dimensions as possible, in the memory order of `to`. Their shapes must
// agree in every dimension that is used.
struct Aligned {
  Tensor to;
  Tensor from;
};

// At least [rows, columns].
Aligned align(const Tensor& to, const Tensor& from);

// At least [outer, dim, inner]. The two may differ in `dim`, which stays as it is.
Aligned align_around(const Tensor& to, const Tensor& from, int dim);

// The same memory as unsigned integers of the same size.
Tensor as_unsigned(const Tensor& tensor);

inline constexpr auto unsigned_types = type_list<uint8_t, uint16_t, uint32_t, uint64_t>;

// The number of blocks that the dimensions before the last `tiled` ones hold.
int64_t count_blocks(const Tensor& tensor, int tiled);

// The start of block number `block` of a view, in the sense of count_blocks.
template <class T>
lang::Ptr<T> block_start(const lang::View<T>& view, int tiled, const lang::Scalar<int64_t>& block) {
  lang::Var start = view.data();
  lang::Var rest = block;
  for (int dim = view.rank() - tiled - 1; dim >= 0; --dim) {
    start += rest % view.size(dim) * view.stride(dim);
    rest /= view.size(dim);
  }
  return start;
}

}  // namespace tilewright::detail
