// From a traced kernel to the nest IR that the code generators take.
#pragma once

#include <span>

#include "dsl/nest/program.hpp"
#include "dsl/passes/keep_shared_values.hpp"

namespace tilewright::detail {

// What a launch has found out about one of the kernel's parameters.
struct ParameterFacts {
  int divisor = 1;       // a power of two that divides the address or the integer
  bool aliased = false;  // a pointer whose bytes overlap another's, where either is written
};

// Runs the passes that all devices share.
nest::Program compile_to_nests(const ir::Function& traced, std::span<const ParameterFacts> facts,
                               const KeepPolicy& keep);

}  // namespace tilewright::detail
