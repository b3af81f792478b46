// A rough sort of scattered edges by one end, for a GPU, so that a reduction can merge its atomics. One pass
// scatters the edges to ranges of nodes, and a second sorts each block of them. Both write long stretches,
// which makes this cheaper than the exact order of buckets.hpp.
#pragma once

#include "kernels/edges/blocks.hpp"

namespace tilewright::detail {

enum class Numbers : bool { Dropped, Kept };  // of the edges

// The device decides whether to sort, so that the host waits for nothing. A kernel gets both fields, and has
// code for either answer. They are absent where runs were never tried.
struct MaybeRuns {
  std::optional<Tensor> exist;  // one bool
  std::optional<Tensor> table;  // i32 rows of sources, targets and maybe numbers; a bad edge has a -1
};

// Whether a reduction into `rows` saves more by merging its atomics than sorting costs.
bool should_use_runs(const Call& call, const EdgeSet& edges, Side side, Numbers numbers, const Tensor& rows);

// Sorts and checks the edges if, by a sample, too few neighbours have the same end.
MaybeRuns make_runs_if_scattered(const Call& call, const EdgeSet& edges, Side side, Numbers numbers);

// In a kernel: this program's `block` of the table of so many `edges`.
EdgeTile edges_in_runs(const tl::Ptr<const int32_t>& table, const tl::Scalar<int64_t>& edges, Numbers numbers,
                       int block, bool poisons);

}  // namespace tilewright::detail
