#include "kernels/matmul/tiles.hpp"

#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

constexpr int kMostShallow = 256;

struct Limits {
  int rows;
  int columns;
  int depth;
  LaunchOptions options = {};
};

// Deep products are bound by arithmetic, and want the largest tiles. Shallow ones are bound by memory. Long
// ones hold their sums twice.
Limits limits_for(bool on_gpu, DType type, Depth kind) {
  if (kind == Depth::Long) return {64, 64, on_gpu ? 128 / size_of(type) : 128};
  const bool is_shallow = kind == Depth::Shallow;
  if (!on_gpu) return is_shallow ? Limits{64, 256, kMostShallow} : Limits{256, 256, 128};
  if (is_half(type)) return is_shallow ? Limits{64, 256, kMostShallow, {4, 3}} : Limits{128, 256, 64, {8, 4}};
  return type == DType::F32 ? Limits{128, 128, 32, {8, 3}} : Limits{64, 64, 16, {4, 3}};
}

int fitted(std::optional<int64_t> size, int most) {
  constexpr int64_t kLeast = 16;
  return size && *size < most
             ? static_cast<int>(std::min<int64_t>(next_power_of_two(std::max(*size, kLeast)), most))
             : most;
}

}  // namespace

int64_t longest_usual_depth(DType type, bool allow_tf32) {
  if (type == DType::F64) return std::numeric_limits<int64_t>::max();
  return is_half(type) || allow_tf32 ? 1 << 17 : 1 << 13;
}

TilePlan::TilePlan(const Call& call, DType type, const ProductSizes& given, bool allow_tf32)
    : precision(allow_tf32 && type == DType::F32 ? tl::tf32 : tl::ieee) {
  // General tiles only tell narrow results from wide ones.
  const ProductSizes sizes =
      uses_general_tiles() ? ProductSizes{given.rows, given.columns <= 64 ? 64 : 128, {}} : given;
  const bool is_long = given.is_long || given.depth > longest_usual_depth(type, allow_tf32 && call.on_gpu());
  const bool is_shallow = sizes.depth && *sizes.depth <= kMostShallow && (!call.on_gpu() || is_half(type));
  kind = is_long ? Depth::Long : is_shallow ? Depth::Shallow : Depth::Usual;
  choose_tiles(call, type, sizes);
  if (kind == Depth::Shallow && !fits(call, type)) {
    kind = Depth::Usual;
    choose_tiles(call, type, sizes);
  }

  // Long runs read the right operands less often, but there must be programs for the whole device.
  const int64_t tiles = cdiv(sizes.rows, rows) * cdiv(sizes.columns, columns);
  const int64_t tiles_of_a_run = std::clamp<int64_t>(tiles / (call.on_gpu() ? 256 : 64), 1, 32);
  run = rows * (kind == Depth::Shallow ? next_power_of_two(tiles_of_a_run) : 1);
}

// A shallow product holds its right operand, two stages of its left one, and its result. Any other wants
// three stages of both operands.
bool TilePlan::fits(const Call& call, DType type) const {
  const int elements = kind == Depth::Shallow ? depth * columns + 2 * rows * depth + rows * columns
                                              : 3 * depth * (rows + columns);
  return !call.on_gpu() || elements * size_of(type) <= call.stream().device().properties().shared_memory;
}

void TilePlan::choose_tiles(const Call& call, DType type, const ProductSizes& sizes) {
  const Limits most = limits_for(call.on_gpu(), type, kind);
  columns = fitted(sizes.columns, most.columns);
  // Half as wide a tile is worth its price where it saves an eighth of the padded width.
  if (columns == 256 && 8 * cdiv(sizes.columns, 128) <= 7 * (2 * cdiv(sizes.columns, 256))) columns = 128;
  rows = fitted(sizes.height, call.on_gpu() && columns <= 64 ? 64 : most.rows);
  depth = fitted(sizes.depth, most.depth);
  if (columns == 256 && !fits(call, type)) columns = 128;
  options = {std::clamp(rows / 16, 1, most.options.warps), most.options.stages};
  probes = call.on_gpu() ? 32 * options.warps : 1;
}

}  // namespace tilewright::detail
