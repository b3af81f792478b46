// Loop-invariant code motion, for scalars and for what the operands of dots are computed from. So a division,
// or the staging of an operand, happens once.
#pragma once

#include "dsl/ir/ir.hpp"

namespace tilewright::detail {

void hoist_invariants(ir::Function& function);

}  // namespace tilewright::detail
