// Loop-invariant code motion for copies whose rows are gathered, or found by a division: where each row
// starts, and whether it exists, is worked out once before the loop, and kept in a tile.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void hoist_row_addresses(nest::Program& program);

}  // namespace tilewright::detail::cuda
