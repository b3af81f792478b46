// No device divides integers quickly, and x86 not in vectors. Where a whole nest divides by one number, this
// multiplies by its reciprocal instead, which takes a single division; by a power of two, it shifts.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail {

void avoid_division(nest::Program& program);

}  // namespace tilewright::detail
