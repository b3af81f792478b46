// How a program runs on a CPU: the loops of each nest, which of those are fused, and the room for each tile.
#pragma once

#include "backends/cpu/nest_plan.hpp"
#include "backends/cpu/stack.hpp"
#include "backends/cpu/target.hpp"

namespace tilewright::detail::cpu {

// One loop nest of the generated code. Several nests in it share a vector loop.
struct FusedNests {
  std::vector<NestPlan> nests;
  nest::Expr clear_end = nullptr;  // the least of theirs, if there are several
  bool is_outlined = false;
};

struct Plan {
  // These are the loops for each run of neighbouring nests, by the first statement of the run.
  std::map<const nest::Statement*, std::vector<FusedNests>> loops = {};
  StackPlan stack = {};
  // The elements that a block touches, with one iteration of each loop in it. Its safepoint pays for so many.
  std::map<const nest::Block*, int64_t> work = {};
  // Scalar promotion: the tiles that an innermost loop holds in registers, with the lanes of their vectors.
  std::map<const nest::For*, std::map<int, int>> promoted = {};
  bool has_loops = false;
};

// The plan points at the program's statements.
Plan make_plan(nest::Program& program, const Target& target);

// Gives the plan as TILEWRIGHT_DUMP writes it.
std::string describe(const nest::Program& program, const Plan& plan, const Target& target);

}  // namespace tilewright::detail::cpu
