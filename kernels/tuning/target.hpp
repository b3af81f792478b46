// All that an operator's choice of a method and of tile sizes depends on, besides the sizes of its arguments.
#pragma once

#include "tilewright/device.hpp"

namespace tilewright::detail::tuning {

struct Target {
  // It has the process's present settings.
  static Target of(Device device);

  template <class T>
  T pick(const T& on_gpu, const std::type_identity_t<T>& on_cpu) const {
    return is_gpu ? on_gpu : on_cpu;
  }

  // Scales a number of programs from the GPU on which it was tuned to this one.
  int64_t scaled(int64_t programs) const;

  bool is_gpu = false;
  // Its kernels must be few, since they were all compiled ahead of time. So a tile follows no exact width,
  // and methods with kernels of their own are left out.
  bool is_shape_generic = false;
  bool is_deterministic = false;
  int threads = 1;  // of a CPU
  DeviceProperties properties = {};
};

}  // namespace tilewright::detail::tuning
