// The host's side of gpu_abi: passing a launch's parameters, and reading back a failed check.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "backends/cuda/prelude/abi.hpp"
#include "backends/runtime/checks.hpp"
#include "backends/runtime/executable.hpp"

namespace tilewright::detail::cuda {

using tw::gpu_abi::Failure;

// Calls `submit(x, y, z, parameters)` for each piece of the grid, with the address of each parameter.
template <class Submit>
void launch_in_pieces(const Launch& launch, Failure* failure, int first_check, const Submit& submit) {
  constexpr int64_t kMaxPiece = 65535;
  const auto [x, y, z] = launch.grid;
  tw::gpu_abi::Launch last{
      failure, first_check, {static_cast<int32_t>(x), static_cast<int32_t>(y), static_cast<int32_t>(z)}, {}};
  std::array<void*, kMaxParameters + 1> addresses;
  for (size_t n = 0; n < launch.parameters.size(); ++n) addresses[n] = &launch.parameters[n];
  addresses[launch.parameters.size()] = &last;

  for (int64_t first_z = 0; first_z < z; first_z += kMaxPiece) {
    for (int64_t first_y = 0; first_y < y; first_y += kMaxPiece) {
      last.first_program[1] = static_cast<int32_t>(first_y);
      last.first_program[2] = static_cast<int32_t>(first_z);
      submit(x, std::min(kMaxPiece, y - first_y), std::min(kMaxPiece, z - first_z), addresses.data());
    }
  }
}

inline bool has_failed(Failure& failure) {
  return std::atomic_ref(failure.state).load(std::memory_order_acquire) == Failure::kReady;
}

// Of several host threads, one gets the error.
inline void throw_if_failed(Failure& failure) {
  uint32_t expected = Failure::kReady;
  if (!std::atomic_ref(failure.state).compare_exchange_strong(expected, Failure::kBeingWritten)) return;
  const Failure copy = failure;
  std::atomic_ref(failure.state).store(Failure::kNone);
  throw_failed_check(copy.check, copy.values);
}

}  // namespace tilewright::detail::cuda
