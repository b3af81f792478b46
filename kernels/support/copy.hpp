// Filling and copying tensors of any rank and strides, in stream order.
#pragma once

#include "tilewright/tensor.hpp"

namespace tilewright::detail {

// Sets each element to the low bytes of `bits`.
void fill(const Stream& stream, const Tensor& to, uint64_t bits = 0);

// Between tensors of one shape. The elements are converted as by tl::cast.
void copy(const Stream& stream, const Tensor& to, const Tensor& from);

}  // namespace tilewright::detail
