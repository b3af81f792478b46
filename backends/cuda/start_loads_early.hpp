// A kernel that reduces one row and then loads another would wait for memory twice. Such a load becomes an
// asynchronous copy, which starts ahead of the reductions and scans before it.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void start_loads_early(nest::Program& program, int threads);

}  // namespace tilewright::detail::cuda
