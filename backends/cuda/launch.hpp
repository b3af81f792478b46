// The host's side of gpu_abi: passing a launch's parameters, and reading back what it reports.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "backends/cuda/prelude/abi.hpp"
#include "backends/cuda/tensor_map.hpp"
#include "backends/runtime/executable.hpp"
#include "backends/runtime/messages.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {

using tw::gpu_abi::Reports;
using tw::gpu_abi::TensorMap;

// Calls `submit(x, y, z, parameters)` for each piece of the grid, with the address of each parameter.
template <class Submit>
void launch_in_pieces(const Launch& launch, Reports* reports, int first_message, std::span<TensorMap> maps,
                      const Submit& submit) {
  constexpr int64_t kMaxPiece = 65535;
  const auto [x, y, z] = launch.grid;
  tw::gpu_abi::Launch last{reports,
                           first_message,
                           {static_cast<int32_t>(x), static_cast<int32_t>(y), static_cast<int32_t>(z)},
                           {},
                           launch.on_failure == OnFailure::Trap};
  std::array<void*, kMaxParameters + 1 + kMaxTensorMaps> addresses;
  for (size_t n = 0; n < launch.parameters.size(); ++n) addresses[n] = &launch.parameters[n];
  addresses[launch.parameters.size()] = &last;
  for (size_t n = 0; n < maps.size(); ++n) addresses[launch.parameters.size() + 1 + n] = &maps[n];

  for (int64_t first_z = 0; first_z < z; first_z += kMaxPiece) {
    for (int64_t first_y = 0; first_y < y; first_y += kMaxPiece) {
      last.first_program[1] = static_cast<int32_t>(first_y);
      last.first_program[2] = static_cast<int32_t>(first_z);
      submit(x, std::min(kMaxPiece, y - first_y), std::min(kMaxPiece, z - first_z), addresses.data());
    }
  }
}

inline bool has_news(Reports& reports) {
  return std::atomic_ref(reports.state).load(std::memory_order_acquire) == Reports::kReady ||
         std::atomic_ref(reports.printed).load(std::memory_order_relaxed) != 0;
}

// Once the GPU has finished: prints what it printed, and throws if a check failed. Of several host threads,
// one gets each.
inline void deliver(Reports& reports) {
  const uint64_t printed = std::atomic_ref(reports.printed).exchange(0);
  for (const tw::gpu_abi::Message& line : std::span(reports.lines).first(std::min(printed, Reports::kLines)))
    print_message(line.number, std::to_array(line.values));
  if (printed > Reports::kLines)
    warn(format("device_print: {} lines were dropped; a launch on a GPU keeps {}", printed - Reports::kLines,
                Reports::kLines));

  uint32_t expected = Reports::kReady;
  if (!std::atomic_ref(reports.state).compare_exchange_strong(expected, Reports::kBeingWritten)) return;
  const tw::gpu_abi::Message failure = reports.failure;
  std::atomic_ref(reports.state).store(Reports::kNone);
  throw_failed_check(failure.number, std::to_array(failure.values));
}

}  // namespace tilewright::detail::cuda
