// A scan across the device, in which no program waits for another: sum each block, scan those sums, then scan
// each block from its start. The order of the additions is fixed, so floats give the same bits on every run.
#pragma once

#include "kernels/support/call.hpp"

namespace tilewright::detail {

// `out` holds i64, or the floats of `input`.
void prefix_sum(const Stream& stream, const Tensor& input, const Tensor& out, bool exclusive);

// The same for a vector of integers, into workspace.
Tensor inclusive_sum(const Call& call, const Tensor& input);
Tensor exclusive_sum(const Call& call, const Tensor& input);

}  // namespace tilewright::detail
