// Runs the tile IR as traced, one program at a time, and checks every access against its buffer. It shares no
// pass with the compiled back ends, which makes it their oracle.
#pragma once

#include "backends/runtime/executable.hpp"

namespace tilewright::detail::interp {

// `first_message` is what register_checks gave for the function.
void run(const ir::Function& function, int first_message, const Launch& launch);

}  // namespace tilewright::detail::interp
