// Turns `start + index < n`, a 64-bit add and compare for each element, into `index < count`: one 32-bit
// compare with a count that the program computes once.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void narrow_bounds(nest::Program& program);

}  // namespace tilewright::detail::cuda
