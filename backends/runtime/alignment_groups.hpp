// Finds the arguments that decide how wide a contiguous access can be: its pointer, and the scalars that act
// as strides in its offset. A scalar that is only added or compared, such as a batch size, decides nothing,
// so a new value of it never compiles a new kernel.
#pragma once

#include <compare>

#include "dsl/nest/program.hpp"

namespace tilewright::detail {

inline constexpr int kMaxAccessBytes = 16;

// A parameter, divided by 2^shift.
struct Stride {
  int parameter;
  int shift;

  friend auto operator<=>(const Stride&, const Stride&) = default;
};

// An access is as wide as the least aligned member of its group allows.
struct AlignmentGroup {
  int pointer;
  std::vector<Stride> strides;
  int max_elements;  // what the rest of the offset allows

  friend auto operator<=>(const AlignmentGroup&, const AlignmentGroup&) = default;
};

// The program must have been compiled without facts.
std::vector<AlignmentGroup> find_alignment_groups(nest::Program& program);

}  // namespace tilewright::detail
