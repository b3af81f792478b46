// The nest IR as C++ over Highway vectors.
#pragma once

#include "backends/cpu/plan.hpp"

namespace tilewright::detail::cpu {

// What a kernel defines, in an unnamed namespace. The last of it is the abi::Module `kModule`.
std::string emit(nest::Program& program, const Plan& plan);

// Source for any number of those. Each is exported under the name that it is paired with.
std::string library_source(std::span<const std::pair<std::string, std::string>> exports_and_kernels);

}  // namespace tilewright::detail::cpu
