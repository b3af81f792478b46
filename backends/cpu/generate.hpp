// From a traced kernel to C++ over Highway vectors.
#pragma once

#include "backends/cpu/target.hpp"
#include "backends/runtime/executable.hpp"
#include "tilewright/detail/dump.hpp"

namespace tilewright::detail::cpu {

struct Source {
  std::string text;  // as `emit` gives it
  int64_t stack_bytes;
  std::optional<int64_t> work;  // the elements that one program touches, unless that depends on a loop
  std::vector<int> updated;     // the positions in the signature that atomics may update
};

// Throws if the kernel's tiles do not fit on the stack.
Source generate(const Specialization& kernel, const Target& target, Listing* listing = nullptr);

}  // namespace tilewright::detail::cpu
