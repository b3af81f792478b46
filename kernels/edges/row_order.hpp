#pragma once

#include "kernels/edges/edge_set.hpp"

namespace tilewright::detail {

// Finds the highest degree of one end's CSR, and on a GPU sorts its rows by degree. It waits for the device.
void add_degree_statistics(const Call& call, End& end, int64_t edges);

}  // namespace tilewright::detail
