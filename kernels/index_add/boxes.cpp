#include "kernels/index_add/boxes.hpp"

#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"
#include "kernels/tuning/methods.hpp"

namespace tilewright::detail {

BoxTiling BoxTiling::choose(const tuning::Target& target, const Tensor& view, int64_t last_size) {
  using namespace tuning;
  const int64_t width = view.size(-1);
  const bool whole_rows = has_fixed_width(target, width, width == last_size) &&
                          width <= target.pick(gpu::kWidestWholeBox, tuning::cpu::kWidestWholeBox);
  const int64_t on_gpu = width <= kNarrowGenericSlice ? kNarrowGenericSlice : kWideGenericSlice;
  const int64_t inner = whole_rows ? width : target.pick(on_gpu, tuning::cpu::kBoxColumns);
  const int64_t elements = target.pick(gpu::kBoxElements, tuning::cpu::kBoxElements);
  const int64_t rows = std::clamp<int64_t>(elements / next_power_of_two(inner), 16, kEdgeBlock);
  if (target.is_shape_generic) return {1, rows, inner, whole_rows};
  // A short dimension has few entries as a rule, and leaves the rest of the tile to the outer one.
  const int64_t outer =
      std::min(next_power_of_two(view.size(-3)), rows / std::min(rows, next_power_of_two(view.size(-2))));
  return {outer, rows / outer, inner, whole_rows};
}

}  // namespace tilewright::detail
