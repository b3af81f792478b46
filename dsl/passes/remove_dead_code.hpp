// Removes what no store, atomic, message or control flow depends on: unused loads and variables included.
#pragma once

#include "dsl/ir/ir.hpp"

namespace tilewright::detail {

void remove_dead_code(ir::Function& function);

}  // namespace tilewright::detail
