// A counting sort of the edges by one end, for a GPU. It takes an atomic for each edge, and leaves the edges
// of a group in no particular order.
#pragma once

#include "kernels/edges/blocks.hpp"

namespace tilewright::detail {

struct Buckets {
  enum Field : uint8_t { kOther, kEdge, kFields };  // one store writes a whole record

  Tensor field(Field which) const { return records.select(1, which); }

  Tensor row_ptr;
  Tensor records;  // i32 [edges, kFields], with bad edges as in a Csr
};

// It checks the ends that are still unchecked.
Buckets bucket_edges(const Call& call, EdgeSet& edges, Side side);

}  // namespace tilewright::detail
