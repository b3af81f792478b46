// The tile sizes and schedules of the kernels on edges. These are pure functions of a target and of sizes.
#pragma once

#include "kernels/tuning/common.hpp"
#include "kernels/tuning/target.hpp"

namespace tilewright::detail::tuning {

// Gives the width of the fewest slices of at most `widest` that cover a row, evened out.
int even_slice(const Target& target, int64_t width, int widest);

// A program takes a block of edges, and a slice of their features.
struct EdgeTiling {
  int slice;
  int edges;
  int64_t slices;
  bool is_even;  // no slice is cut short
};

enum class EdgeKernel : uint8_t {
  Map,
  ColumnSum,
  Atomics,
  SortedAtomics,
  Runs,
  Hubs,
  Csr,
  CsrByDegree,
  LocalCsr
};

// For the last three, only the slices count, and those may depend on the type that is gathered.
EdgeTiling tile_edges(const Target& target, EdgeKernel kernel, int64_t width, DType type = DType::F32);

// The one kernel of spmm_atomic has two sizes of block.
struct SpmmTiling {
  bool prefers_short(const Target& target, int64_t edges) const;

  EdgeTiling short_tile;
  EdgeTiling long_tile;
};

SpmmTiling tile_spmm(const Target& target, int64_t width, bool may_have_runs);

// How the programs of a launch share out the rows of a CSR.
struct CsrSchedule {
  int rows_of_a_program = 1;
  int probes = 1;  // for each step of a search
  int lanes = 1;   // edges in a tile
  int depth = 1;   // tiles in an iteration
  int lead = 0;    // how many positions ahead rows are prefetched
  int warps = 1;
  int occupancy = 0;
};

// What a message loads for each edge.
struct Gathering {
  int64_t width;
  DType type;
  bool is_light = false;  // one row and at most a weight, on many edges
};

// A program has `slice` elements of each row.
CsrSchedule schedule_by_degree(int slice, const Gathering& gathering);
CsrSchedule schedule_by_chunks(const Target& target, int64_t edges, int64_t rows, int slice);

const MessageLimits& message_limits(const Target& target);

// How the programs of a message's pass share out rows in their order.
struct BlockTiling {
  int rows;  // of a tile
  int warps;
  int occupancy = 0;
  int batch = 1;  // the tiles whose edges are looked up together
  int lead = 0;   // how many tiles ahead rows are prefetched
  bool loads_early = false;
};

// A program has `width` elements of each row. With products, it also keeps so many `bytes` of matrices and
// sums throughout.
BlockTiling tile_message_rows(const Target& target, int64_t width);
BlockTiling tile_message_dots(const Target& target, int64_t width, int64_t bytes);
// The bytes that are left beside its tiles of edges.
int64_t room_for_matrices(const Target& target);
// The rows of a program that loops over its tiles.
int64_t span_of_a_program(const Target& target, int64_t rows, const BlockTiling& tile);
// The same where edges of that width come in chunks, and the most lanes for a state of that width. Partial
// results then take a few floats for each edge.
int64_t span_in_a_chunk(int64_t width);
int lanes_in_a_chunk(int64_t span, int64_t state);

// A chunk has 2^n edges. One program combines all partial results of a row, so their number grows no faster
// than their size. Together they hold no more elements than there are edges.
int chunk_bits(const Target& target, int64_t edges, int64_t width);
int chunk_bits_by_degree(int64_t max_degree);

// A row of at most so many edges is left to one lane.
int64_t max_degree_of_a_lane(int64_t edges);

int64_t count_hub_samples(int64_t edges);

}  // namespace tilewright::detail::tuning
