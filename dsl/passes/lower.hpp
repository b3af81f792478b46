// Lowering: turns tiles into loop nests over scalar expressions.
#pragma once

#include "dsl/passes/compile.hpp"

namespace tilewright::detail {

nest::Program lower(const ir::Function& function, std::span<const ParameterFacts> facts,
                    const OperandPolicy& operands);

}  // namespace tilewright::detail
