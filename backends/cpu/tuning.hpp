// The numbers by which the compiler and its runtime tune a kernel for a CPU. kernels/tuning/ has those of the
// operators. The register blocking of the GEMM micro-kernel follows from the vector width, in
// prelude/dot.hpp.
#pragma once

#include <cstdint>

namespace tilewright::detail::cpu {

inline constexpr int64_t kCacheLine = 64;  // bytes

// Storage.

// Tiles lie on the stack of whichever thread runs the program.
inline constexpr int64_t kMaxTileBytes = int64_t{1} << 20;
// Loads are as cheap from an argument as from a tile, so only work is kept, and no more than stays in the L2
// cache. The rest is rematerialised.
inline constexpr int64_t kKeptBytes = 1 << 18;
// A tile of up to so many elements is padded to whole vectors, so that it can stay in registers.
inline constexpr int64_t kLongestPadded = 128;

// Vectorisation, unrolling and loop fusion.

// A long reduction has so many accumulators, since an add or a maximum takes about as many cycles.
inline constexpr int64_t kAccumulators = 4;
// An update of a tile is unrolled if registers could hold its vectors, and copies of its operations are
// cheap.
inline constexpr int kMostUnrolledVectors = 16;
inline constexpr int kMostUnrolledOperations = 3;
// A scalar atomic is so short that it would spend much of its time on its loop.
inline constexpr int kAtomicUnroll = 4;
// A reduction down the rows takes up to so many in a step, each of which needs a register for its address.
inline constexpr int64_t kMostRowsInAStep = 8;
// More floating operations than these in one such step dwarf the load and the store of the total.
inline constexpr int64_t kMostWorkInAStep = 64;
// A loop body of more nests than these only spills.
inline constexpr int64_t kMostFusedNests = 16;

// Prefetching.

// Rows that an index names are prefetched so many iterations ahead, which covers the latency of memory.
inline constexpr int kPrefetchRows = 8;
// Further along a row, the hardware's prefetcher has caught up.
inline constexpr int64_t kMaxPrefetchBytes = 512;

// Threads.

// So many elements repay waking one more thread.
inline constexpr int64_t kWorkForAThread = 1 << 14;
// In that count, so many multiply-adds of a dot take as long as one element.
inline constexpr int64_t kProductsForAnElement = 8;
// A thread's share is cut into so many chunks, which others steal to even out skew.
inline constexpr int64_t kChunksInShare = 32;

// Merged atomics: updates.hpp.

// A batch of records stays in the L1 cache, and repays the look at its targets.
inline constexpr int64_t kBatchRecords = 512;
// A buffer has at most so many locks, each for at least 2^10 bytes, so that a row seldom needs two.
inline constexpr int kMostPartitions = 512;
inline constexpr int kLeastPartitionBits = 10;
// All threads' private copies of one buffer take no more than this.
inline constexpr int64_t kMostBytesOfCopies = int64_t{64} << 20;
// Clearing and merging a copy costs about as much as it saves on this many updates of each row.
inline constexpr double kPassesThatRepayACopy = 3;
// So many bytes of a copy are merged under one lock, which keeps other threads' waits short.
inline constexpr int64_t kMergedBytes = 1 << 14;
// A bin is half of a small L2 cache, which the sources pass through too.
inline constexpr int64_t kBinBytes = 1 << 18;
// Each thread has at least so many bins, so that the threads end their flushes together.
inline constexpr int64_t kBinsForAThread = 16;
// Past this many updates of a row for each time that it is fetched, there is little left to save.
inline constexpr int64_t kRecordsForARow = 16;
// These bound the records of a box, each of which starts with cold prefetches and takes a lock.
inline constexpr int64_t kLeastRecords = 64;
inline constexpr int64_t kMostRecords = 2048;
// All threads' boxes for one site take no more than this.
inline constexpr int64_t kMostBytesOfBoxes = int64_t{64} << 20;
// A shorter row is as quick to update as its record is to move, so its bin is not sorted.
inline constexpr int64_t kLeastSortedRowBytes = 256;
// So many bytes of records are sorted at a time, which stay in the cache.
inline constexpr int64_t kMostSortedBytes = 1 << 20;

// Loops, dots and storage.

// The C++ compiler's time grows faster than a function's size. So in a program with more loads than this,
// each loop that has at least the second number is a function of its own.
inline constexpr int64_t kMostInlinedLoads = 96;
inline constexpr int64_t kLeastOutlinedLoads = 8;

// A dot transposes a panel of its right operand up to this depth, which still fits the first cache. A deeper
// one is gathered.
inline constexpr int64_t kDeepestPackedPanel = 256;

// From this many bytes, a tile is too large for registers, and shares its memory with others.
inline constexpr int64_t kSmallestSharedTile = 8192;

}  // namespace tilewright::detail::cpu
