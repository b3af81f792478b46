// A counting sort of the edges by one end, for a GPU. It takes an atomic for each edge, and leaves the edges
// of a group in no particular order.
#pragma once

#include "kernels/edges/blocks.hpp"

namespace tilewright::detail {

struct Buckets {
  enum Field : uint8_t { kSource, kTarget, kEdge, kFields = 4 };  // one store writes a whole record

  Tensor field(Field which) const { return records.select(1, which); }
  Tensor ends(Side side) const { return field(side == Side::Source ? kSource : kTarget); }

  Tensor starts;
  Tensor records;  // i32 [edges, kFields]; a bad edge comes last, with ends of -1
};

bool can_bucket(const Call& call, const EdgeSet& edges);

// Whether a reduction of rows of this width saves more by merging its atomics than sorting costs.
bool bucketing_pays(const Call& call, const EdgeSet& edges, Side side, int64_t width);

// A bool on the device: whether, by a sample, too few neighbours in `index` are equal.
Tensor looks_scattered(const Call& call, const Tensor& index);

// It checks the ends that are still unchecked. It does neither if `is_wanted` turns out false.
Buckets bucket_edges(const Call& call, const EdgeSet& edges, Side side,
                     const std::optional<Tensor>& is_wanted = {});

// In a kernel: the program's share of the records, in place of its own edges.
EdgeTile bucketed_edges(const Blocks& blocks, const tl::Ptr<const int32_t>& records);

}  // namespace tilewright::detail
