// The allocation of shared memory. Tiles that are never live together share it, where that helps occupancy.
#pragma once

#include "backends/cuda/plan.hpp"

namespace tilewright::detail::cuda {

// Room through which warps combine their totals. It is never shared, and so needs no barrier before its first
// use.
struct Exchange {
  nest::Allocation allocation;
  int64_t* offset;  // in the plan
};

// Places the plan's tiles that are not in registers, its rings, and these.
void allocate_shared_memory(const nest::Program& program, Plan& plan, std::vector<Exchange> others);

}  // namespace tilewright::detail::cuda
