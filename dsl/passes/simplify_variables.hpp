// A tile variable needs storage, and hides its structure from the analyses. These passes remove the two
// common kinds that need neither.
#pragma once

#include "dsl/ir/ir.hpp"

namespace tilewright::detail {

// A variable that no inner loop or branch writes is only a name: each read becomes the value last written.
void forward_variables(ir::Function& function);

// A tile of pointers or offsets that only ever moves as a whole, as in `p += BLOCK`, becomes its first value
// plus a scalar variable. So it stays contiguous.
void factor_uniform_steps(ir::Function& function);

}  // namespace tilewright::detail
