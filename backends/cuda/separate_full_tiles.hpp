// A bound that can fall inside a wide access makes each access a branch. But most programs lie wholly within
// their bounds, so this gives such a nest a second version without them, and one branch chooses.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void separate_full_tiles(nest::Program& program);

}  // namespace tilewright::detail::cuda
