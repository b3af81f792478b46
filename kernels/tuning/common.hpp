// The tuning numbers that all devices share, and the forms of those in gpu.hpp and cpu.hpp.
#pragma once

#include <array>
#include <cstdint>

#include "tilewright/kernel.hpp"

namespace tilewright::detail::tuning {

// A tile of [edges, features] has about `elements`.
struct EdgeTileLimits {
  int widest;
  int elements;
  int most_edges;
};

struct GemmTileLimits {
  int rows;
  int columns;
  int depth;
  LaunchOptions options = {};
};

struct MessageLimits {
  int narrowest_slice;  // of the features, where they can be sliced
  int block_elements;   // of a tile of rows
  // The rest is for passes with products on edges.
  int dot_elements;    // of a tile of edges
  int most_sums;       // of the gradients of matrices, which a program keeps throughout
  int programs;        // that share the edges
  int chunk_elements;  // of an operand or a result of a product that is too large to fuse
};

struct SortTile {
  int keys;
  int teams;  // each has a counter for every digit
  int lanes;  // of a team, up to 16
  int warps = 4;
};

// Block sizes of the kernels that pass over a vector once. Each gives four warps a few wide accesses for each
// thread, and repays a CPU's start of a program.
inline constexpr int kEdgeBlock = 1024;
inline constexpr int kScanBlock = 2048;
inline constexpr int kCheckBlock = 2048;
// Partial results are added up in square tiles of this size, whose rows are whole cache lines.
inline constexpr int kRowSumTile = 32;
// Entries that each take an atomic with a result come in smaller blocks, so that more of them wait at once.
inline constexpr int kClaimBlock = 512;

// A program takes a warp's worth of walks. A CPU too gains from having the loads of that many in flight.
inline constexpr int kWalks = 32;

// Slices of a row are multiples of this, so that their vectors stay aligned.
inline constexpr int kSliceMultiple = 8;

// Long sums.

// A group of more edges than this is a hub, whose sum in f32 would lose too many digits.
inline constexpr int64_t kLongestSum = 1 << 16;
// Groups that are this long on average are all added up in f64, and small graphs look for hubs this short.
inline constexpr int64_t kShortestHub = kLongestSum / 4;
// A hub has so many samples on average, and is known by three quarters of those.
inline constexpr int kSamplesOfAHub = 32;
inline constexpr int kHitsOfAHub = 24;
// One program takes all samples, so their number bounds its time.
inline constexpr int kMostHubSamples = 1 << 15;
// A GEMM that is deeper than this adds up its spans in f64. The rounding of narrow operands hides more.
inline constexpr int64_t kLongestStrictDepth = 1 << 13;
inline constexpr int64_t kLongestRoundedDepth = 1 << 17;
inline constexpr int kGemmSpan = 1024;

// A Graph's locality.

// With fewer nodes, rows of the usual widths stay in a cache in any order.
inline constexpr int64_t kFewestNodesForLocality = 1 << 13;
// Reuse is measured in so many windows of so many rows.
inline constexpr int kReuseWindows = 32;
inline constexpr int kReuseWindow = 1024;
// A small graph has fewer windows, which would otherwise cost more than sorting its edges.
inline constexpr int64_t kEdgesForAReuseWindow = 3 << 13;
// These are shares of the misses of another order. The first needs no search, and the second is worth having.
inline constexpr double kGoodMisses = 0.3;
inline constexpr double kFewerMisses = 0.85;
// The search for cycles takes one sample for so many edges, and must find so many above chance.
inline constexpr int64_t kEdgesForACycleSample = 64;
inline constexpr int64_t kMostCycleSamples = 1 << 14;
inline constexpr int kFewestCycles = 24;
// Label propagation. With 8 neighbours, communities merge. A round serves one end.
inline constexpr int kSampledNeighbours = 16;
inline constexpr int kClusteredRows = 32;
inline constexpr int kLabelRounds = 10;
inline constexpr int kSeedingRounds = 3;
inline constexpr int kFirstLabelBits = 12;

// GEMMs.

// Up to this depth, one tile holds the whole right operand.
inline constexpr int kMostShallowDepth = 256;
// Split-K cuts a segment into runs of at least so many rows, which repay the write of their partial result.
inline constexpr int64_t kShortestSplit = 512;
// A group of so many rows gets launches of its own, with split-K.
inline constexpr int64_t kLongGroupRows = 1 << 14;

// Messages.

// A product on edges with so few rows or columns is cheaper element by element than as a dot.
inline constexpr int kThinMatrix = 4;
// A value of an edge may be stored if it was reduced from so many times as many features.
inline constexpr int kNarrowing = 4;
// A tile of edges for a dot has the rows of one mma at least, and those of one wgmma at most.
inline constexpr int kFewestDotRows = 16;
inline constexpr int kMostDotRows = 64;
// Up to so many bytes of matrices and sums, two programs share a multiprocessor and hide each other's
// latency, and on the CPU short tiles stay in the L1 cache. Beyond that a GPU has room for one, which needs
// many warps and prefetches.
inline constexpr int64_t kSmallProductBytes = 1 << 15;
// The edges of so many tiles are looked up together, one by each thread.
inline constexpr int kBatchedTiles = 8;
// So many tiles of rows are loaded before the dots. More would spill from the registers.
inline constexpr int kEarlyTiles = 2;
// The rows of the next tile of edges are prefetched up to this width.
inline constexpr int kMostPrefetchedFeatures = 512;
// A pass takes on more work while it has so few tensors, which leaves room within a kernel's parameters.
inline constexpr int kTensorsOfAPass = 28;
// A parameter with more elements than this is not put together in one tile.
inline constexpr int kLargestJoinedParameter = 4096;

// index_add.

// In place, methods that visit every slice lose once there are so many slices for each entry.
inline constexpr int64_t kMostSlicesForAnEntry = 8;
// With more entries than this for each slice, most are repeats, which atomics handle as well.
inline constexpr int64_t kMostEntriesForASlice = 2;

// Shape-generic kernels have these tile widths, besides 1.
inline constexpr int kNarrowGenericSlice = 16;
inline constexpr int kWideGenericSlice = 128;
inline constexpr std::array kGenericChannels{16, 128, 1024, 1 << 14};
// They are also compiled for tensors that overlap, where each tile that they load needs storage.
inline constexpr int kMostGenericElements = 1 << 13;

}  // namespace tilewright::detail::tuning
