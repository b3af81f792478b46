// The order in which programs take the rows of a Graph's CSR.
#pragma once

#include "kernels/edges/locality.hpp"

namespace tilewright::detail {

// Finds the highest degree of one end's CSR. A GPU sorts its rows by degree, and the CPU copies them into the
// order of their locality. It waits for the device.
void order_rows(const Call& call, End& end, int64_t edges, const Locality& locality);

}  // namespace tilewright::detail
