#include "backends/cuda/dot_plan.hpp"

#include <algorithm>

#include "backends/runtime/alignment_groups.hpp"
#include "dsl/nest/facts.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

// A warp takes a step of [16, 32 bytes] by [32 bytes, 16] at a time.
constexpr int kFragment = 16;
constexpr int kFragmentBytes = 32;
constexpr int kWarpgroup = 4;  // warps

int64_t round_up(int64_t value, int64_t step) { return cdiv(value, step) * step; }

bool uses_tensor_cores(DType operands, bool is_tf32) { return size_of(operands) < 4 || is_tf32; }

AxisLayout fragment_rows(int64_t rows, int threads) {
  const auto warps =
      static_cast<int>(std::min<int64_t>(threads / kWarp, next_power_of_two(cdiv(rows, kFragment))));
  return {.extent = rows,
          .threads = 8 * warps,
          .repeats = 2 * static_cast<int>(cdiv(rows, kFragment * warps)),
          .order = Order::Fragment,
          .thread_stride = 4};
}

AxisLayout fragment_columns(int64_t columns) {
  return {.extent = columns,
          .vector = 2,
          .threads = 4,
          .repeats = static_cast<int>(round_up(columns, kFragment) / 8)};
}

// A thread's share is about square, which takes the fewest loads. Each is 16 bytes: along the depth if the
// operand lies that way, and else along the thread's own rows or columns.
Layout spread_over_threads(const nest::Program& program, const nest::Dot& dot, int threads) {
  const nest::Buffer& total = program.buffers[dot.total];
  std::vector<AxisLayout> axes{{(*total.tile)[0]}, {(*total.tile)[1]}};
  const auto share = [&](int axis) { return cdiv(axes[axis].extent, axes[axis].threads); };
  while (axes[0].threads * axes[1].threads < threads && share(0) * share(1) > 1)
    axes[share(0) > share(1) ? 0 : 1].threads *= 2;
  if (axes[0].threads > 1) axes[0].thread_stride = axes[1].threads;
  for (const int axis : {0, 1}) {
    if (program.buffers[dot.operands[axis].buffer].operand_inner_axis == axis) {
      axes[axis].vector = static_cast<int>(
          std::min<int64_t>(kMaxAccessBytes / size_of(total.element), nest::divisor_of(share(axis))));
    }
    axes[axis].repeats = static_cast<int>(share(axis) / axes[axis].vector);
  }
  return {axes, {1, axes[1].vector}};
}

DotPlan choose(const nest::Program& program, const nest::Dot& dot, int threads) {
  const DType type = program.buffers[dot.operands[0].buffer].element;
  if (!uses_tensor_cores(type, dot.is_tf32))
    return {Engine::Threads, spread_over_threads(program, dot, threads)};
  const Shape& shape = *program.buffers[dot.total].tile;
  const Layout layout{{fragment_rows(shape[0], threads), fragment_columns(shape[1])}, {1, 2}};
  const bool fills_warpgroups = layout.axes[0].threads >= 8 * kWarpgroup && layout.axes[1].padded() % 64 == 0;
  return {is_half(type) && fills_warpgroups ? Engine::Warpgroups : Engine::Warps, layout};
}

}  // namespace

DotPlan plan_dot(const nest::Program& program, const nest::Dot& dot, int threads) {
  DotPlan plan = choose(program, dot, threads);
  if (plan.layout.per_thread() > kMaxRegistersForATile) {
    ir::reject(program.name, dot.where,
               format("dot: a result of shape {} gives each thread {} sums, but the limit is {}; use smaller "
                      "tiles or more warps",
                      *program.buffers[dot.total].tile, plan.layout.per_thread(), kMaxRegistersForATile));
  }
  return plan;
}

OperandPolicy operand_policy(int threads) {
  return [threads](OperandForm& form) {
    const int size = size_of(form.element);
    int64_t& depth = form.extents[form.depth_axis()];
    int64_t& extent = form.extents[form.side];
    form.attribute = nest::Extension::of(SharedTile());
    if (uses_tensor_cores(form.element, form.is_tf32)) {
      if (size == 1) form.inner_axis = form.depth_axis();  // no instruction transposes bytes
      depth = round_up(depth, kFragmentBytes / size);
      extent = (form.side == 0 ? fragment_rows(extent, threads) : fragment_columns(extent)).padded();
    } else {
      depth = round_up(depth, kMaxAccessBytes / size);
      extent = round_up(extent, kMaxAccessBytes / size);
      if (form.inner_axis == form.side) return;  // a warp reads one row at a time
    }
    form.attribute.get<SharedTile>()->swizzle = swizzle_for(form.extents[form.inner_axis] * size);
  };
}

int swizzle_for(int64_t row_bytes) {
  const auto widest = static_cast<int>(std::min<int64_t>(nest::divisor_of(row_bytes), 128));
  return widest > kMaxAccessBytes ? widest : 0;
}

}  // namespace tilewright::detail::cuda
