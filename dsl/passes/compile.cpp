#include "dsl/passes/compile.hpp"

#include "dsl/passes/hoist_invariants.hpp"
#include "dsl/passes/hoist_row_loads.hpp"
#include "dsl/passes/lower.hpp"
#include "dsl/passes/remove_dead_code.hpp"
#include "dsl/passes/simplify_variables.hpp"
#include "dsl/passes/split_flat_indices.hpp"
#include "dsl/passes/stage_dots.hpp"

namespace tilewright::detail {

nest::Program compile_to_nests(PassManager& passes, const ir::Function& traced,
                               std::span<const ParameterFacts> facts, const KeepPolicy& keep,
                               const OperandPolicy& operands) {
  ir::Function function = ir::clone(traced);
  passes.record("tracing", function);
  passes.run("forward_variables", function, forward_variables);
  passes.run("factor_uniform_steps", function, factor_uniform_steps);
  passes.run("remove_dead_code", function, remove_dead_code);
  passes.run("hoist_invariants", function, hoist_invariants);
  passes.run("stage_dots", function, stage_dots);
  passes.run("keep_shared_values", function, keep_shared_values, keep);
  ir::verify(function);

  nest::Program program = lower(function, facts, operands);
  passes.record("lower", program);
  passes.run("split_flat_indices", program, split_flat_indices);
  passes.run("hoist_row_loads", program, hoist_row_loads);
  return program;
}

}  // namespace tilewright::detail
