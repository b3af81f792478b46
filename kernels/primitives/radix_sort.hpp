// A stable radix sort, least significant digit first. Each pass counts the digits of each block, scans those
// counts across the device, and then moves each block's keys to their places.
#pragma once

#include "kernels/support/call.hpp"
#include "tilewright/ops/types/sorted.hpp"

namespace tilewright::detail {

// Integer keys may be known to lie from 0 up to a `limit`, which saves passes.
ops::Sorted radix_sort(const Call& call, const Tensor& keys, std::optional<int64_t> limit,
                       bool descending = false);

}  // namespace tilewright::detail
