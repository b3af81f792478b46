// Turns `start + index < n`, a 64-bit add and compare for each element, into `index < count`: one 32-bit
// compare with a count that is computed once.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail {

// The bounds along any of `axes`.
void narrow_bounds(nest::Builder& builder, nest::Nest& nest, nest::Axes axes = ~0U);

}  // namespace tilewright::detail
