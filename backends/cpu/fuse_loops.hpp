// Loop fusion: neighbouring nests that each store one row of the same length can share a vector loop. What
// one hands to the next through a tile then stays in a register, and what both load is loaded once.
#pragma once

#include "backends/cpu/nest_plan.hpp"

namespace tilewright::detail::cpu {

// How many of `plans`, from the first, share a loop: at least one.
size_t count_fused(const nest::Program& program, std::span<const NestPlan> plans);

}  // namespace tilewright::detail::cpu
