// The numbers by which the compiler tunes a kernel for a GPU. kernels/tuning/ has those of the operators.
#pragma once

#include <cstdint>

namespace tilewright::detail::cuda {

// Layouts.

// A thread issues this many accesses for a load before it uses one, which hides their latency. More would
// cost registers, and so occupancy.
inline constexpr int kAccessesInFlight = 4;
// With fewer threads along the contiguous axis, a warp's accesses would not coalesce into whole sectors.
inline constexpr int kLeastMainThreads = 8;
// Beyond this a tile would spill from a thread's registers, and its loops be too long to unroll.
inline constexpr int64_t kMaxRegistersForATile = 256;

// Rematerialisation: shared values are kept up to half of a thread's registers, and of a multiprocessor's.
inline constexpr int64_t kKeptBytesForAThread = 512;
inline constexpr int64_t kMostKeptBytes = 128 << 10;

// A thread sorts at most so many keys in its registers, since the bitonic network is unrolled over them.
inline constexpr int64_t kMostKeysForAThread = 16;

}  // namespace tilewright::detail::cuda
