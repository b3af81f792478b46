// Finds an order of a Graph's rows in which neighbours gather the same rows of the other end, so that those
// come from a cache. Communities and geometry have one, whatever their ids.
//
// The ids' own order is kept if it is good already. Otherwise a sample of paths tells whether there is
// anything to find. If so, label propagation clusters the rows, and they are sorted by their cluster. Each
// order is judged by the reuse that it is measured to have. All of it is deterministic.
#pragma once

#include "kernels/edges/edge_set.hpp"

namespace tilewright::detail {

struct Locality {
  bool exists = false;
  std::optional<Tensor> order = {};  // the rows; if absent, in the order of their ids
};

// By side. Both ends have their CSR. It waits for the device.
std::array<Locality, 2> find_locality(const Call& call, const EdgeSet& edges);

}  // namespace tilewright::detail
