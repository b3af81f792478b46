// From a traced kernel to the nest IR that the code generators take.
#pragma once

#include <span>

#include "dsl/passes/keep_shared_values.hpp"
#include "dsl/passes/pass_manager.hpp"

namespace tilewright::detail {

// What a launch has found out about one of the kernel's parameters.
struct ParameterFacts {
  int divisor = 1;       // a power of two that divides the address or the integer
  bool aliased = false;  // a pointer whose bytes overlap another's, where either is written
};

// An operand of a dot, and how it is stored.
struct OperandForm {
  int side;  // 0 on the left
  DType element;
  Shape extents;   // with padding, which along the depth holds zeros
  int inner_axis;  // the contiguous one

  int depth_axis() const { return 1 - side; }
};

// Adjusts a form that has no padding, and the type and the order in which the operand is read.
using OperandPolicy = std::function<void(OperandForm&)>;

// Runs the passes that all devices share.
nest::Program compile_to_nests(
    PassManager& passes, const ir::Function& traced, std::span<const ParameterFacts> facts,
    const KeepPolicy& keep, const OperandPolicy& operands = [](OperandForm& /*form*/) {});

}  // namespace tilewright::detail
