// A conversion from an integer is slow. A small one, such as a quantised weight, is instead put into the
// fraction of a float of 2^23, and one subtraction then takes away both that and the weight's zero point.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// It rewrites what the operands of dots are computed from.
void unpack_integers(nest::Program& program);

}  // namespace tilewright::detail::cuda
