// The tile sizes and thresholds of the operators on a CPU, as measured on an AMD EPYC with two threads.
#pragma once

#include "kernels/tuning/common.hpp"

namespace tilewright::detail::tuning::cpu {

// A row is taken whole up to this width, at which its totals still fit in the L1 cache.
inline constexpr int kWidestSlice = 1024;

// Edges in their own order. A block repays the start of its program, and leaves enough of them to share out.
inline constexpr EdgeTileLimits kMapTile{kWidestSlice, 32768, 1024};
// A block of atomics is one batch of records, whatever their width.
inline constexpr EdgeTileLimits kAtomicTile{kWidestSlice, 1 << 19, 512};

// CSR. A chunk has at least 2^10 edges, which repay the write of a partial result, and a program as many.
inline constexpr int kLeastChunkBits = 10;
inline constexpr int kEdgesOfACsrProgram = 1024;
// Rows are prefetched so that about so many elements are on their way from memory, within these distances.
inline constexpr int kElementsInFlight = 2048;
inline constexpr int kLeastLead = 4;
inline constexpr int kMostLead = 32;
// Gathered rows that take so few bytes in all stay in the caches, and a prefetch only costs time.
inline constexpr int64_t kNearBytes = 6 << 20;
// The sums of a row up to this wide stay in registers. A wider one is cut into slices of the second width.
inline constexpr int kWidestCsrRow = 256;
inline constexpr int kCsrSlice = 128;
// Further along a row than so many elements, the hardware's prefetcher has caught up.
inline constexpr int kMostPrefetched = 128;
// An attention's backward first passes over the targets, in tiles of so many elements.
inline constexpr int kTargetTileElements = 16384;

// Messages. Their tiles stay in the L1 cache, or with products in the L2 cache.
inline constexpr MessageLimits kMessages{kWidestSlice, 2048, 8192, 1 << 16, 64, 1 << 20};
inline constexpr int64_t kMessageStorage = 1 << 19;

// index_add.

// A tile of the atomics has so many elements, and rows up to this wide get a kernel of their exact width.
inline constexpr int64_t kBoxElements = 16384;
inline constexpr int64_t kWidestWholeBox = kWidestSlice;
inline constexpr int64_t kBoxColumns = 512;
// So many elements repay the start of a program.
inline constexpr int64_t kWorkOfAProgram = 1 << 15;
// Slices up to this wide are added up in scratch memory, where scattered updates are cheap.
inline constexpr int64_t kWidestStaged = 8;
// A program clears that memory, so planes that fit the L1 cache have a kernel with less of it.
inline constexpr int64_t kSmallStageBytes = 1 << 15;
inline constexpr int64_t kLargeStageBytes = 3 << 18;
// The next planes are prefetched in steps of so many entries.
inline constexpr int kEntriesBetweenPrefetches = 64;
// Linking an entry into its chain must be spread over so many elements.
inline constexpr int64_t kLeastElementsOfALink = 64;
// Chains are prefetched so that about so many elements are on their way.
inline constexpr int kChainElementsInFlight = 2048;
// From this width and stride on, gathering each row of a transposed source costs more than transposing it
// once.
inline constexpr int64_t kNarrowestTransposed = 16;

// GEMMs. The operands' tiles stay in the L2 cache.
inline constexpr GemmTileLimits kGemm{256, 256, 128};
inline constexpr GemmTileLimits kShallowGemm{64, 256, kMostShallowDepth};
// Long runs of rows read the right operand less often, but so many programs must remain; likewise for
// split-K.
inline constexpr int64_t kGemmPrograms = 64;
inline constexpr int64_t kSplitPrograms = 32;

// group_norm. A tile is read twice from the L1 cache, and long runs leave less to merge.
inline constexpr int kNormElements = 4096;
inline constexpr int64_t kNormPrograms = 128;

// Both sides of a copy's tile fit in the L1 cache.
inline constexpr int64_t kCopyBytes = 1 << 14;
// A sort has one set of counters.
inline constexpr SortTile kSortTile{8192, 1, 1};

}  // namespace tilewright::detail::tuning::cpu
