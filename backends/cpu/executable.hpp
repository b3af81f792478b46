// A kernel compiled for the CPU, and its launch.
#pragma once

#include "backends/cpu/target.hpp"
#include "backends/runtime/executable.hpp"

namespace tilewright::detail::cpu {

std::unique_ptr<Executable> make_executable(const Specialization& kernel, const Target& target);

}  // namespace tilewright::detail::cpu
