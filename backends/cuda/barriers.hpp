// A program's accesses take effect in order, but its threads do not run in step. So a barrier goes before
// each statement that touches memory which another thread may have written since the last one, or that writes
// what another may have read.
#pragma once

#include <set>

#include "backends/cuda/plan.hpp"

namespace tilewright::detail::cuda {

// The statements that need a barrier before them.
std::set<const nest::Statement*> find_barriers(nest::Program& program, const Plan& plan);

}  // namespace tilewright::detail::cuda
