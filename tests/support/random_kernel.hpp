// Seeded random kernels, whose results are the same on every correct back end: no two programs store to one
// place, float sums are of small integers, and no product can fuse with a sum.
#pragma once

#include "tilewright/tilewright.hpp"

namespace tilewright::testing {

// Runs kernel number `seed` on fresh inputs, and returns all that it wrote.
std::vector<Tensor> run_random_kernel(unsigned seed, Device device);

}  // namespace tilewright::testing
