// Random loops with chains of dots, whose loads are transposed, gathered, converted and unpacked.
#pragma once

#include <vector>

#include "tilewright/tensor.hpp"

namespace tilewright::testing {

// Runs kernel number `seed` on fresh inputs, and returns its results. They are whole numbers, which all
// devices get exactly.
std::vector<double> run_random_pipeline(unsigned seed, Device device);

}  // namespace tilewright::testing
