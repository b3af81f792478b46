// The tile sizes and thresholds of the operators on a GPU, as measured on an H100.
#pragma once

#include "kernels/tuning/common.hpp"

namespace tilewright::detail::tuning::gpu {

// Numbers of programs below are for a GPU with so many, and Target::scaled adapts them.
inline constexpr int kMultiprocessors = 132;

// Edges in their own order. The grid covers all edges for one slice of the features before the next, so a
// narrow slice of the gathered rows stays in the L2 cache.
inline constexpr EdgeTileLimits kMapTile{64, 1024, 1024};
inline constexpr EdgeTileLimits kColumnSumTile{128, 2048, 512};
inline constexpr EdgeTileLimits kAtomicTile{32, 2048, 512};
// Sorted edges merge more of their atomics in longer blocks.
inline constexpr EdgeTileLimits kSortedAtomicTile{32, 8192, 512};
inline constexpr EdgeTileLimits kHubTile{32, 8192, 1024};
// A row up to this wide is taken whole, if its slices would straddle the cache's lines of 32 floats.
inline constexpr int kWidestWholeRow = 128;
inline constexpr int kLineElements = 32;

// spmm_atomic. Long blocks merge more, but only pay once they fill a GPU several times over. Short ones take
// whole rows, since their output fits in the L2 cache, and a hub's slice would serialise more atomics.
inline constexpr int kShortSpmmBlock = 64;
inline constexpr int kLongSpmmBlock = 256;
inline constexpr int64_t kProgramsForLongBlocks = 8192;
// Up to this width one thread has a whole row, so a block must be longer for it to have edges to merge.
inline constexpr int kRowOfAThread = 4;
inline constexpr int kNarrowSpmmBlock = 512;

// The rough sort into runs.

// Narrower rows are not worth reading out of order.
inline constexpr int kNarrowestSortedRow = 16;
// Sorting an edge costs as much as so many columns of atomics; more where values are then read by its number.
inline constexpr int kSortCost = 16;
inline constexpr int kNumberedSortCost = 40;
// The columns that must be saved to repay the sort's launches, and the degree below which little merges.
inline constexpr int64_t kLeastSavedColumns = 1 << 26;
inline constexpr int64_t kLeastMergedDegree = 4;
// A block and its counters fit in the shared memory of every GPU, and fill so many warps.
inline constexpr int kRunBlock = 8192;
inline constexpr int kRunBins = 2048;
inline constexpr int kRangeWarps = 32;
inline constexpr int kBlockSortWarps = 16;
// So many pairs of neighbours tell whether edges come in runs already.
inline constexpr int kRunSamples = 256;

// Hubs. Below so many edges, the search would dominate the time of a call.
inline constexpr int64_t kFewestEdgesForHubs = 1 << 18;
// The pass over hubs has so many programs, each of which costs time even if there are none.
inline constexpr int64_t kHubPrograms = 528;

// CSR.

// Equal blocks of sorted edges beat CSR up to this width, if a row takes few vector atomics. It may take more
// where the mean degree is too low to repay a row's set-up and its scattered store.
inline constexpr int kWidestEdgeBlockRow = 16;
inline constexpr int kMostAtomics = 4;
inline constexpr int kMostAtomicsOfShortRows = 8;
inline constexpr int kShortRowDegree = 8;
// These are the widest slices of f32, without and with rows sorted by degree; the narrower stays in the L2
// cache. With locality the gathered rows do so anyway.
inline constexpr int kCsrSlice = 128;
inline constexpr int kSortedCsrSlice = 64;
inline constexpr int kLocalCsrSlice = 128;
// The same for all channels of some heads of an attention.
inline constexpr int kHeadSlice = 256;
inline constexpr int kSortedHeadSlice = 128;
// A warp has a row, and each of its threads four loads of 16 bytes in flight.
inline constexpr int kElementsOfAWarp = 512;
inline constexpr int kLoadsInFlight = 4;
// A message that gathers one row gains more from resident warps, of which there is room for so many with 32
// and with 40 registers.
inline constexpr int kAllWarps = 64;
inline constexpr int kMostWarpsWithRoom = 48;
// With fewer elements on edges than this, the longest lane decides the time, and wants its loads in flight.
inline constexpr int64_t kLeastElementsForOccupancy = 1 << 27;
// A chunk has at least 2^7 edges, or 2^8 with rows sorted by degree, which repay the write of a partial
// result.
inline constexpr int kLeastChunkBits = 7;
inline constexpr int kLeastSortedChunkBits = 8;
// A program takes rows of about so many elements in all, and at least so many edges.
inline constexpr int kElementsOfACsrProgram = 2048;
inline constexpr int kLeastEdgesOfACsrProgram = 32;
// A lane goes through its row alone, and must be done well before the rest of the launch: its row has at most
// a 2^14th of the edges, within these bounds.
inline constexpr int kLaneShareBits = 14;
inline constexpr int64_t kLeastLaneDegree = 32;
inline constexpr int64_t kMostLaneDegree = 256;
// Where rows have locality, they are sorted by degree only within windows of so many. Fewer edges than the
// second run in a wave or two, and lose more to the uneven lanes than they gain from the cache.
inline constexpr int kDegreeWindow = 256;
inline constexpr int64_t kFewestEdgesForLocality = 3 << 18;
// Atomics on one row serialise, so an attention's backward shares a hub's out over up to so many copies.
inline constexpr int kMostScoreCopies = 64;
// That backward first passes over the targets, in tiles of so many elements.
inline constexpr int kTargetTileElements = 2048;

// Messages. A narrower slice than this saves no misses of the L2 cache, and repeats more work for each head.
// The sums of matrices' gradients take up to 48 registers in each of 512 threads. Without products, a
// multiprocessor has four programs at a time.
inline constexpr MessageLimits kMessages{128, 1024, 8192, 24576, 528, 1 << 24};

// index_add.

// A tile of the atomics has so many elements, and rows up to this wide get a kernel of their exact width.
inline constexpr int64_t kBoxElements = 4096;
inline constexpr int64_t kWidestWholeBox = 256;
// All slices of some columns are held in so much shared memory, which every GPU has.
inline constexpr int64_t kScratchBytes = 1 << 16;
inline constexpr int64_t kSmallestScratchTile = 512;
inline constexpr int64_t kScratchElementsOfAWarp = 128;
// Each such program reads the whole index, so that must be short, or the programs so many as to fill the GPU.
inline constexpr int64_t kMostScratchEntriesForASlice = 4;
inline constexpr int64_t kProgramsThatFillAGpu = 256;
// The inverse only saves f32 a copy, which must outweigh two more launches, and an atomic for each entry.
inline constexpr int64_t kLeastElementsForInverse = 1 << 22;
inline constexpr int64_t kNarrowestSliceForInverse = 16;
// Only the device knows how many entries repeat, so a few programs loop over them.
inline constexpr int64_t kProgramsForRepeats = 2048;
// A vector of so many elements is beyond the L2 cache. Its updates gain from a partition if they share lines.
inline constexpr int64_t kLeastPartitionedSize = 1 << 24;
inline constexpr int64_t kMostElementsForAnUpdate = 16;
// A block of so many entries leaves for each range in a run of about a line.
inline constexpr int kPartitionRanges = 128;
inline constexpr int kPartitionBlock = 4096;
inline constexpr int kPartitionWarps = 8;

// GEMMs. Deep ones are bound by arithmetic, and want the largest tiles. Shallow ones are bound by memory.
inline constexpr GemmTileLimits kHalfGemm{128, 256, 64, {.warps = 8, .stages = 4}};
inline constexpr GemmTileLimits kShallowGemm{64, 256, kMostShallowDepth, {.warps = 4, .stages = 3}};
inline constexpr GemmTileLimits kFloatGemm{128, 128, 32, {.warps = 8, .stages = 3}};
inline constexpr GemmTileLimits kDoubleGemm{64, 64, 16, {.warps = 4, .stages = 3}};
// Long runs of rows read the right operand less often, but so many programs must remain; likewise for
// split-K.
inline constexpr int64_t kGemmPrograms = 256;
inline constexpr int64_t kSplitPrograms = 512;

// group_norm. A tile is read twice from registers, so a warp holds so many bytes of it.
inline constexpr int kNormBytesOfAWarp = 4096;
// Where channels are last, programs take so many registers that about this many run at a time, and a few more
// would double the time. Otherwise a program is one warp.
inline constexpr int64_t kWideNormPrograms = 512;
inline constexpr int64_t kNormPrograms = 8192;

// A copy gives each thread four accesses of 16 bytes.
inline constexpr int64_t kCopyBytes = 1 << 13;
// Up to so many blocks, each program of a scan adds up the earlier ones itself, which saves a launch.
inline constexpr int kMostSummedBlocks = 1024;
// Each half of a warp is a team of a sort.
inline constexpr SortTile kSortTile{4096, 16, 16, 8};
// From so many keys, i32 indices between the passes are worth their further kernels.
inline constexpr int64_t kFewestKeysForNarrowIndices = 1 << 19;

}  // namespace tilewright::detail::tuning::gpu
