// Timing, and tensors of any floating type as doubles.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <tilewright/tilewright.hpp>

namespace examples {

// Slow work follows this line, so it is shown at once.
inline void print_device(tilewright::Device device) {
  std::printf("device:    %s (%s)\n", to_string(device).c_str(), device.description().c_str());
  std::fflush(stdout);
}

// The median wall time of a warm call. Calls are timed in batches, since waiting for a GPU takes longer than
// a small kernel.
inline double seconds_per_call(tilewright::Device device, const std::function<void()>& call) {
  const auto time = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int n = 0; n < calls; ++n) call();
    device.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  const double first = time(1);
  if (first > 0.5) return first;
  std::vector<double> times(7);
  for (double& seconds : times) seconds = time(static_cast<int>(std::clamp(0.01 / first, 1.0, 100.0)));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

inline std::vector<double> to_doubles(const tilewright::Tensor& tensor) {
  const auto as = [&]<class T>(T) {
    const std::vector<T> values = tensor.to_vector<T>();
    return std::vector<double>(values.begin(), values.end());
  };
  if (tensor.dtype() == tilewright::DType::F16) return as(tilewright::f16{});
  return tensor.dtype() == tilewright::DType::F32 ? as(float{}) : as(double{});
}

// A CPU tensor of f16, f32 or f64.
inline tilewright::Tensor from_doubles(const std::vector<double>& values, tilewright::DType type,
                                       const tilewright::Shape& shape) {
  const auto as = [&]<class T>(T) {
    return tilewright::Tensor::from(std::vector<T>(values.begin(), values.end()), shape);
  };
  if (type == tilewright::DType::F16) return as(tilewright::f16{});
  return type == tilewright::DType::F32 ? as(float{}) : as(double{});
}

}  // namespace examples
