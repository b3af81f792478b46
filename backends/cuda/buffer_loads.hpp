// Sends a loop's loads through shared memory, so that the software pipeline can start them early. Whatever
// converts, unpacks or broadcasts one then reads that tile, in its own layout.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// It takes the innermost loops that have a dot, or whose threads wait for each other in a reduction or a
// scan.
void buffer_loads(nest::Program& program, int threads, int stages);

}  // namespace tilewright::detail::cuda
