// Where a program's tiles lie on its thread's stack.
#pragma once

#include <set>

#include "dsl/nest/storage.hpp"

namespace tilewright::detail::cpu {

// Large tiles share an arena by liveness, which keeps them in fewer lines of the cache. Each of the others is
// an array of its own, which the C++ compiler may keep in registers.
struct StackPlan {
  std::map<int, int64_t> room;     // the elements of each private buffer, with its padding
  std::map<int, int64_t> offsets;  // of those in the arena, in bytes
  int64_t arena_bytes = 0;
  int64_t bytes = 0;
  std::vector<nest::Allocation> allocations;
};

// Each of the `fused` statements runs in one loop with the statement before it.
StackPlan plan_stack(const nest::Program& program, int vector_bytes,
                     const std::set<const nest::Statement*>& fused);

}  // namespace tilewright::detail::cpu
