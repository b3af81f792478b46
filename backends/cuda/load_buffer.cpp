#include "backends/cuda/load_buffer.hpp"

#include <algorithm>

#include "backends/cuda/coalesce.hpp"
#include "backends/cuda/dialect.hpp"
#include "backends/runtime/alignment_groups.hpp"

namespace tilewright::detail::cuda {

bool combines_threads(const nest::Statement& statement) {
  const auto* nest = std::get_if<nest::Nest>(&statement);
  return std::holds_alternative<nest::Scan>(statement) ||
         (nest != nullptr && nest->effect == nest::Effect::Reduce);
}

bool can_copy_async(nest::Program& program, const nest::Footprint& footprint) {
  constexpr int kNarrowestCopy = 4;  // bytes
  const int width = widest_access(program, nest::place_of(footprint.load), 1);
  return std::min<int64_t>(width, footprint.extents[1]) * size_of(footprint.load->type) >= kNarrowestCopy;
}

nest::Nest fill_new_buffer(nest::Program& program, const nest::Footprint& footprint, Location where) {
  // The tile's slots start where a swizzle does, and where a tensor copy may.
  constexpr int kSwizzledRows = 8;
  const Shape& extents = footprint.extents;
  const DType element = footprint.load->type;
  const int64_t unit = (extents[0] > 1 ? 1 : kSwizzledRows) * kMaxAccessBytes / size_of(element);
  const Shape shape{extents[0] > 1 ? cdiv(extents[0], kSwizzledRows) * kSwizzledRows : 1,
                    cdiv(extents[1], unit) * unit};
  const int tile = program.new_tile(element, shape, where);
  program.buffers[tile].attribute =
      nest::Extension::of(SharedTile{shape[0] > 1 ? swizzle_for(shape[1] * size_of(element)) : 0});
  nest::Builder& b = program.builder;
  return {nest::Effect::Store,
          extents,
          b.boolean(true),
          footprint.load,
          program.place(tile, b.indices(extents)),
          where};
}

nest::Expr read_buffer(nest::Program& program, int tile, nest::Expr load, const nest::Footprint& footprint) {
  const nest::Expr value = program.load(program.place(tile, footprint.point));
  const bool is_masked_alike =
      load->other()->is_constant(0) &&
      std::ranges::none_of(footprint.point, [](nest::Expr index) { return index->is(Op::Div); });
  return is_masked_alike ? value : program.builder.where(load->mask(), value, load->other());
}

}  // namespace tilewright::detail::cuda
