// The nest IR as CUDA C++.
#pragma once

#include "backends/cuda/plan.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail::cuda {

std::string emit(nest::Program& program, const Plan& plan, const LaunchOptions& options);

}  // namespace tilewright::detail::cuda
