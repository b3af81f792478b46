// Algebraic simplification, whose main aim is to move work from the edges to the nodes.
#pragma once

#include "kernels/messages/dataflow.hpp"

namespace tilewright::detail::message {

Exprs simplify(const Exprs& roots);

// The factors of a product on edges, however it is nested.
Exprs factors_of(Expr x);
// The narrowest are multiplied first. Without factors this is null.
Expr product_of(Exprs factors);

}  // namespace tilewright::detail::message
