// The numbers by which the compiler tunes a kernel for a GPU. kernels/tuning/ has those of the operators.
#pragma once

#include <cstdint>

namespace tilewright::detail::cuda {

// Layouts.

// A thread issues this many accesses for a load before it uses one, which hides their latency. More would
// cost registers, and so occupancy.
inline constexpr int64_t kAccessesInFlight = 4;
// With fewer threads along the contiguous axis, a warp's accesses would not coalesce into whole sectors.
inline constexpr int kLeastMainThreads = 8;
// Beyond this a tile would spill from a thread's registers, and its loops be too long to unroll.
inline constexpr int64_t kMaxRegistersForATile = 256;

// Rematerialisation: shared values are kept up to half of a thread's registers, and of a multiprocessor's.
inline constexpr int64_t kKeptBytesForAThread = 512;
inline constexpr int64_t kMostKeptBytes = 128 << 10;

// Software pipelining of a loop without a dot may take so many bytes of shared memory for each thread, which
// leaves room for over a thousand threads on a multiprocessor.
inline constexpr int64_t kPipelineBytesForAThread = 192;
// Up to this many, shared memory does not limit occupancy, and reusing it would only cost barriers.
inline constexpr int64_t kFreeSharedBytesForAThread = 64;

// The L2 cache fetches so many bytes at a time.
inline constexpr int kPrefetchBytes = 64;

// GEMMs, in cycles of one multiprocessor.

// The products that a warp adds up in a cycle, of 16-bit floats.
inline constexpr int kWgmmaProducts = 512;
inline constexpr int kMmaProducts = 256;
// An operand that is computed into shared memory costs so much for each element of a thread, and then a
// barrier.
inline constexpr int64_t kCyclesToStage = 2;
inline constexpr int kCyclesOfABarrier = 64;
// A thread keeps at most so many bytes of an operand in registers, beside its sums.
inline constexpr int64_t kMostOperandBytes = 256;

// So many of a thread's quotients repay the reciprocal of a divisor that they share.
inline constexpr int kLeastSharedQuotients = 4;
// A scan in registers crosses at most so many warps, since each thread reads the totals of all.
inline constexpr int kMostWarpsOfAScan = 8;

// A thread sorts at most so many keys in its registers, since the bitonic network is unrolled over them.
inline constexpr int64_t kMostKeysForAThread = 16;

}  // namespace tilewright::detail::cuda
