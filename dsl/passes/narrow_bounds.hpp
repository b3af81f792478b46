// Turns `start + index < n`, a 64-bit add and compare for each element, into `index < count`: one 32-bit
// compare with a count that is computed once.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail {

// The bounds along any of `axes`.
void narrow_bounds(nest::Builder& builder, nest::Nest& nest, nest::Axes axes = ~0U);

// The same for equalities, and for comparisons of two positions, as in a causal mask.
void narrow_comparisons(nest::Builder& builder, nest::Nest& nest);

// For `<` or `<=` between positions, a uniform condition under which it holds in the whole nest. Otherwise
// null.
nest::Expr holds_throughout(nest::Builder& builder, nest::Expr comparison);

}  // namespace tilewright::detail
