// What is known of a GPU from its architecture alone. That is 90 for sm_90.
#pragma once

#include <cstdint>
#include <string>

#include "tilewright/device.hpp"

namespace tilewright::detail::cuda {

inline constexpr int kOldestArchitecture = 80;

inline std::string target_name(int architecture) { return "sm_" + std::to_string(architecture); }

// The bytes of shared memory that a block may ask for.
constexpr int64_t shared_limit_of(int architecture) {
  if (architecture == 80 || architecture == 87) return int64_t{163} << 10;
  return int64_t{architecture >= 90 && architecture < 120 ? 227 : 99} << 10;
}

// What code is generated for.
struct Target {
  bool has_wgmma() const { return architecture == 90; }
  // Later ones have it too, but have not been tried.
  bool uses_tma() const { return architecture == 90; }

  int architecture;
  int64_t shared_limit;
};

constexpr Target target_of(int architecture) { return {architecture, shared_limit_of(architecture)}; }
constexpr Target target_of(const DeviceProperties& gpu) { return {gpu.architecture, gpu.shared_memory}; }

// For a stand-in, which has the multiprocessors of an H100.
constexpr DeviceProperties properties_of(int architecture) {
  return {architecture, 132, shared_limit_of(architecture)};
}

// What fits this one fits all.
inline constexpr DeviceProperties kSmallestGpu = properties_of(86);

}  // namespace tilewright::detail::cuda
