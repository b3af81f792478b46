// The nest IR as C++ over Highway vectors.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cpu {

// A library's source, which exports an abi::Module.
std::string emit(nest::Program& program, int vector_bytes);

}  // namespace tilewright::detail::cpu
