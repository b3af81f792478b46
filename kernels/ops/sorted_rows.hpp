// The rows of a CSR graph, each in rising order.
#pragma once

#include "kernels/support/call.hpp"

namespace tilewright::detail {

// `col` itself if it is sorted: by the caller's promise, which is checked, or as the CPU finds. A GPU could
// not tell without waiting, so it sorts.
Tensor sort_rows(const Call& call, const Tensor& rowptr, const Tensor& col, bool is_promised);

}  // namespace tilewright::detail
