// The nest IR as CUDA C++.
#pragma once

#include "backends/cuda/plan.hpp"

namespace tilewright::detail::cuda {

std::string emit(nest::Program& program, const Plan& plan, bool fast_math);

}  // namespace tilewright::detail::cuda
