// Gives each operand of a dot its place and its form: fragments in registers, or a padded and swizzled tile
// in shared memory.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// An operand that stays in registers has no SharedTile.
void form_operands(nest::Program& program);

// Makes one tile of those that hold the same load in the same form, such as the operands `x` and `trans(x)`.
void share_staged_tiles(nest::Program& program);

}  // namespace tilewright::detail::cuda
