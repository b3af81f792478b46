// A kernel compiled for the CPU, and its launch.
#pragma once

#include "backends/cpu/generate.hpp"
#include "backends/cpu/prelude/abi.hpp"

namespace tilewright::detail::cpu {

// `module` was compiled from `source`, and that generated from `function`.
std::unique_ptr<Executable> make_executable(const ir::Function& function, const Source& source,
                                            const tw::abi::Module& module);

}  // namespace tilewright::detail::cpu
