// Products of whole matrices, whose operands have one type. The result may have another.
#pragma once

#include "kernels/support/call.hpp"

namespace tilewright::detail {

void multiply_matrices(const Call& call, const Tensor& left, const Tensor& right, const Tensor& out,
                       bool allow_tf32);

// `out` becomes the transpose of `left`, times `right`, as one row.
void contract_rows(const Call& call, const Tensor& left, const Tensor& right, const Tensor& out,
                   bool allow_tf32);

}  // namespace tilewright::detail
