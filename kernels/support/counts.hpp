// Reads back what a kernel has counted.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/support/call.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

// The kernel's last parameter points at N counts, which start at 0. It waits for the device.
template <int N, class... Arguments>
std::array<int64_t, N> launch_and_count(const Call& call, const Kernel& kernel, int64_t programs,
                                        const Arguments&... arguments) {
  const Tensor counts = Tensor::zeros<int64_t>({N}, call.stream());
  kernel.launch(call.stream(), programs, arguments..., counts);
  std::array<int64_t, N> found{};
  std::ranges::copy(counts.to_vector<int64_t>(call.stream()), found.begin());
  return found;
}

}  // namespace tilewright::detail
