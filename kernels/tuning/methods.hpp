// Which method an operator takes. These are pure functions of a target and of sizes.
#pragma once

#include "kernels/tuning/target.hpp"
#include "tilewright/dtype.hpp"

namespace tilewright::detail::tuning {

// Edges that are reduced at one of their ends.
struct EdgeSizes {
  int64_t edges;
  int64_t nodes;        // at that end
  int64_t other_nodes;  // at the other
};

// Whether plain edges are grouped by a counting sort with atomics, and not by a stable radix sort.
bool should_use_buckets(const Target& target, const EdgeSizes& sizes);

// Whether a reduction saves more by merging its atomics than a rough sort into runs costs.
bool should_use_runs(const Target& target, const EdgeSizes& sizes, int64_t batches, int64_t width,
                     bool keeps_numbers);

// Whether equal blocks of a CSR's edges add up faster by atomics than its rows do.
bool should_use_edge_blocks(const Target& target, const EdgeSizes& sizes, int64_t max_degree,
                            bool is_sorted_by_degree, int64_t width);

// Which sums by atomics are made in f64.
enum class HubMethod : uint8_t { None, Sampled, All };

HubMethod choose_hub_method(const Target& target, const EdgeSizes& sizes, DType type);

// The result of an index_add, seen as [planes, size, width] around its dimension.
struct IndexAddSizes {
  DType type;
  int dim;
  int64_t entries;
  int64_t planes;
  int64_t size;
  int64_t width;
  bool is_last_dimension;  // the width is that of the caller's last dimension, and so no batch size
  bool is_contiguous;      // each plane is
  bool is_in_place;
  int64_t scratch_programs = 0;  // that the method InScratch would have, or 0 if no tile suits it
};

// All but the first give each element of the result one owner.
enum class IndexAddMethod : uint8_t { Atomics, InStages, AlongChains, InScratch, ByInverse };

IndexAddMethod choose_index_add_method(const Target& target, const IndexAddSizes& sizes);

// Whether a row of this width gets a kernel of its own.
bool has_fixed_width(const Target& target, int64_t width, bool is_last_dimension);

// Whether the entries of an update of a vector are first sorted by range.
bool should_use_partition(const Target& target, int64_t entries, int64_t size);

}  // namespace tilewright::detail::tuning
