// A dot's sums must stay in registers, in the layout of its instructions. These passes send them through
// shared memory for the nests that want another.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// For writes that the layout of tensor cores would cut into small pieces, and for atomics. The finished
// values are converted, so a result of 16 bits takes half the room.
void convert_before_writes(nest::Program& program);

// Gives a copy to each dot whose total still cannot stay in registers.
void isolate_totals(nest::Program& program, int threads);

}  // namespace tilewright::detail::cuda
