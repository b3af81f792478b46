// Cuts a lowered message into passes. Aggregates by one end share a pass as soon as their operands allow.
// Values on edges are recomputed by each pass that needs them, unless they are a few numbers reduced from
// many.
#pragma once

#include "kernels/messages/step.hpp"
#include "kernels/tuning/target.hpp"

namespace tilewright::detail::message {

// The steps that bring `wanted` into memory, where inputs and `given` are already. Unless it
// `fuses_products`, those on edges find their matrices in memory.
std::vector<Step> schedule(const Exprs& wanted, const ExprSet& given, const tuning::Target& target,
                           bool fuses_products);

}  // namespace tilewright::detail::message
