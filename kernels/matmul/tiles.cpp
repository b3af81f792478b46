#include "kernels/matmul/tiles.hpp"

#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

using namespace tuning;

GemmTileLimits limits_for(const tuning::Target& target, DType type, Depth kind) {
  // A long product holds its sums twice.
  if (kind == Depth::Long) return {64, 64, target.pick(128 / size_of(type), 128)};
  if (kind == Depth::Shallow) return target.pick(gpu::kShallowGemm, tuning::cpu::kShallowGemm);
  if (!target.is_gpu) return tuning::cpu::kGemm;
  return is_half(type) ? gpu::kHalfGemm : type == DType::F32 ? gpu::kFloatGemm : gpu::kDoubleGemm;
}

// Gives the tile for a size, or `most` if that is not known.
int fitted(std::optional<int64_t> size, int most) {
  constexpr int64_t kLeast = 16;
  return size && *size < most
             ? static_cast<int>(std::min<int64_t>(next_power_of_two(std::max(*size, kLeast)), most))
             : most;
}

}  // namespace

int64_t longest_usual_depth(DType type, bool allow_tf32) {
  if (type == DType::F64) return std::numeric_limits<int64_t>::max();
  return is_half(type) || allow_tf32 ? kLongestRoundedDepth : kLongestStrictDepth;
}

TilePlan::TilePlan(const tuning::Target& target, DType type, const ProductSizes& given, bool allow_tf32)
    : precision(allow_tf32 && type == DType::F32 ? tl::tf32 : tl::ieee) {
  // Shape-generic tiles only tell narrow results from wide ones.
  const ProductSizes sizes =
      target.is_shape_generic ? ProductSizes{given.rows, given.columns <= 64 ? 64 : 128, {}} : given;
  const bool is_long = given.is_long || given.depth > longest_usual_depth(type, allow_tf32 && target.is_gpu);
  const bool is_shallow =
      sizes.depth && *sizes.depth <= kMostShallowDepth && (!target.is_gpu || is_half(type));
  kind = is_long ? Depth::Long : is_shallow ? Depth::Shallow : Depth::Usual;
  choose_tiles(target, type, sizes);
  if (kind == Depth::Shallow && !fits(target, type)) {
    kind = Depth::Usual;
    choose_tiles(target, type, sizes);
  }

  // Long runs read the right operands less often, but there must be programs for the whole device.
  const int64_t tiles = cdiv(sizes.rows, rows) * cdiv(sizes.columns, columns);
  const int64_t tiles_of_a_run = std::clamp<int64_t>(
      tiles / target.pick(target.scaled(gpu::kGemmPrograms), tuning::cpu::kGemmPrograms), 1, 32);
  run = rows * (kind == Depth::Shallow ? next_power_of_two(tiles_of_a_run) : 1);
}

// A shallow product holds its right operand, two stages of its left one, and its result. Any other wants
// three stages of both operands.
bool TilePlan::fits(const tuning::Target& target, DType type) const {
  const int64_t elements = kind == Depth::Shallow ? depth * columns + 2 * rows * depth + rows * columns
                                                  : 3 * depth * (rows + columns);
  return !target.is_gpu || elements * size_of(type) <= target.properties.shared_memory;
}

void TilePlan::choose_tiles(const tuning::Target& target, DType type, const ProductSizes& sizes) {
  const GemmTileLimits most = limits_for(target, type, kind);
  columns = fitted(sizes.columns, most.columns);
  // Half as wide a tile is worth its price where it saves an eighth of the padded width.
  if (columns == 256 && 8 * cdiv(sizes.columns, 128) <= 7 * (2 * cdiv(sizes.columns, 256))) columns = 128;
  rows = fitted(sizes.height, target.is_gpu && columns <= 64 ? 64 : most.rows);
  depth = fitted(sizes.depth, most.depth);
  if (columns == 256 && !fits(target, type)) columns = 128;
  options = {std::clamp(rows / 16, 1, most.options.warps), most.options.stages};
  probes = target.is_gpu ? 32 * options.warps : 1;
}

}  // namespace tilewright::detail
