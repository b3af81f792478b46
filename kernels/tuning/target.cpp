#include "kernels/tuning/target.hpp"

#include <atomic>

#include "kernels/tuning/gpu.hpp"
#include "tilewright/ops/types/determinism.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright {
namespace {

std::atomic<bool> deterministic = false;

}  // namespace

bool is_deterministic() { return deterministic; }
void set_deterministic(bool on) { deterministic = on; }

namespace detail::tuning {

Target Target::of(Device device) {
  const bool is_gpu = device.kind() == DeviceKind::Cuda;
  return {is_gpu, detail::is_shape_generic(device), deterministic, is_gpu ? 1 : get_num_threads(),
          device.properties()};
}

int64_t Target::scaled(int64_t programs) const {
  return cdiv(programs * properties.multiprocessors, gpu::kMultiprocessors);
}

}  // namespace detail::tuning
}  // namespace tilewright
