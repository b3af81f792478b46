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

// It checks the ends that are still unchecked.
Buckets bucket_edges(const Call& call, const EdgeSet& edges, Side side);

// The device decides, so that the host waits for nothing. A kernel gets both fields, and has code for either
// answer. They are absent where buckets were never tried.
struct MaybeBuckets {
  std::optional<Tensor> is_bucketed;
  std::optional<Tensor> records;
};

// If the edges do not look scattered, it neither buckets nor checks them.
MaybeBuckets bucket_if_scattered(const Call& call, const EdgeSet& edges, Side side);

// For the reduction of rows of this width.
Tiling bucket_tiling(int64_t width);

// In a kernel: this program's `block` of the records of so many `edges`.
EdgeTile bucketed_edges(const tl::Ptr<const int32_t>& records, const tl::Scalar<int64_t>& edges, int block);

}  // namespace tilewright::detail
