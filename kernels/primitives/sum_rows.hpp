// The last step of a split reduction.
#pragma once

#include "kernels/support/call.hpp"

namespace tilewright::detail {

// Adds up the rows of a matrix of floats into `out`, which is one such row. The sums are in f64, and in a
// fixed order.
void sum_rows(const Call& call, const Tensor& rows, const Tensor& out);

}  // namespace tilewright::detail
