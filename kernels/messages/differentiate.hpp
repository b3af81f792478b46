// Automatic differentiation. The IR is closed under it: the adjoint of a gather is a sum by that end, that of
// a sum is a gather, and that of a parameter is a sum over all rows. So a derivative is a message like any
// other.
#pragma once

#include "kernels/messages/dataflow.hpp"

namespace tilewright::detail::message {

// Reverse mode: the gradient of each of `inputs`, from a cotangent for each result.
Exprs pull_back(const Exprs& results, const Exprs& cotangents, const Exprs& inputs);

// Forward mode: the tangent of each result, from one for each of `inputs`.
Exprs push_forward(const Exprs& results, const Exprs& inputs, const Exprs& tangents);

// The derivative of a product over edges divides by each factor. This first takes out those that are 0, in a
// way that is right up to derivatives of that `order`.
Exprs set_zero_factors_apart(const Exprs& results, int order);

}  // namespace tilewright::detail::message
