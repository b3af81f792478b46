// Products with the segments of a matrix's rows, whose bounds only the device knows.
#pragma once

#include "kernels/support/index_errors.hpp"

namespace tilewright::detail {

// The rows of segment g of `out` become those of `inputs` times other[g], plus bias[g], and all other rows 0.
// If there is an error id for `ptr`, this checks it, and a bad one leaves NaN.
void multiply_segments(const Call& call, const Tensor& inputs, const Tensor& ptr, ErrorId error_id,
                       const Tensor& other, const std::optional<Tensor>& bias, const Tensor& out,
                       bool allow_tf32);

// out[g] becomes the transpose of segment g of `left`, times that of `right`. It is contiguous.
void contract_segments(const Call& call, const Tensor& left, const Tensor& right, const Tensor& ptr,
                       const Tensor& out, bool allow_tf32);

}  // namespace tilewright::detail
