// Whether strided tensors share elements. Interleaved views of one array, such as two column ranges, do not.
// Layouts too tangled to settle quickly count as overlapping.
#pragma once

#include "tilewright/tensor.hpp"

namespace tilewright::detail {

bool overlap(const Tensor& a, const Tensor& b);
bool overlaps_itself(const Tensor& tensor);

}  // namespace tilewright::detail
