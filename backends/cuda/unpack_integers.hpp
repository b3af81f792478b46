// A conversion from an integer is slow. A small one, such as a quantised weight, is instead put into the
// fraction of a float of 2^23, and one subtraction then takes away both that and the weight's zero point.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// It rewrites what the operands of dots are computed from.
// If `expr` converts a load of i8 to a 16-bit float, which is done two at a time, that load. Otherwise null.
nest::Expr widened_bytes(nest::Expr expr);

void unpack_integers(nest::Program& program);

}  // namespace tilewright::detail::cuda
