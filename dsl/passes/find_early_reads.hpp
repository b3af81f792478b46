// A load, or a read of a variable, is normally put off until the nests that use it. This finds those that
// must happen where they stand, because a write comes before their last use.
#pragma once

#include <span>

#include "dsl/nest/program.hpp"
#include "dsl/passes/memory_use.hpp"

namespace tilewright::detail {

// A flag for each node.
std::vector<bool> find_early_reads(const ir::Function& function, const MemoryUse& memory,
                                   std::span<const nest::Buffer> buffers);

}  // namespace tilewright::detail
