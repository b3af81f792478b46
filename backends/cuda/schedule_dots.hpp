// A wgmma is asynchronous. This waits for each as late as it can, which may be in the loop's next iteration.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

// A wgmma can ignore what its total holds, so a total need not be cleared for it.
void fold_cleared_totals(nest::Program& program);

// If it `may_carry`, that can be in a loop's next iteration, and then the operands are live throughout the
// loop.
void wait_for_dots(nest::Program& program, bool may_carry);

}  // namespace tilewright::detail::cuda
