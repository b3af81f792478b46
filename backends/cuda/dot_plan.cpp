#include "backends/cuda/dot_plan.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/assign_layouts.hpp"
#include "backends/runtime/alignment_groups.hpp"
#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cuda {
namespace {

// A warp takes a step of so many rows and columns at a time.
constexpr int kFragment = 16;
constexpr int kWarpgroup = 4;  // warps

int warps_for(int64_t extent, int available) {
  return static_cast<int>(std::min<int64_t>(available, next_power_of_two(cdiv(extent, kFragment))));
}

Layout fragment_layout(const Shape& shape, int a_side, int threads) {
  const int row_warps = warps_for(shape[a_side], threads / kWarp);
  const int column_warps = warps_for(shape[1 - a_side], threads / kWarp / row_warps);
  Layout layout{std::vector<AxisLayout>(2), {1 - a_side, 2}};
  layout.axes[a_side] = {.extent = shape[a_side],
                         .threads = 8 * row_warps,
                         .repeats = 2 * static_cast<int>(cdiv(shape[a_side], kFragment * row_warps)),
                         .order = Order::Fragment,
                         .thread_stride = 4};
  layout.axes[1 - a_side] = {
      .extent = shape[1 - a_side],
      .vector = 2,
      .threads = 4,
      .repeats = 2 * static_cast<int>(cdiv(shape[1 - a_side], kFragment * column_warps)),
      .warps = column_warps,
      .warp_stride = column_warps > 1 ? kWarp * row_warps : kWarp};
  return layout;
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
    if (dot.inner_axes[axis] == axis) {
      axes[axis].vector = static_cast<int>(
          std::min<int64_t>(kMaxAccessBytes / size_of(total.element), nest::divisor_of(share(axis))));
    }
    axes[axis].repeats = static_cast<int>(share(axis) / axes[axis].vector);
  }
  return {axes, {1, axes[1].vector}};
}

class DotPlanner {
 public:
  DotPlanner(nest::Program& program, const Target& target, int threads)
      : program_(program), target_(target), threads_(threads), operands_(find_operands(program)) {
    nest::for_each_block(program.body, [&](const nest::Block& block) { note_hoisted_operands(block); });
    nest::for_each<nest::For>(program.body, [&](const nest::For& loop) { note_row_accesses(loop.body); });
  }

  DotPlan plan(const nest::Dot& dot, int a_side) const {
    const DType type = program_.buffers[dot.operands[0].buffer].element;
    if (size_of(type) >= 4 && !dot.is_tf32)
      return {Engine::Threads, spread_over_threads(program_, dot, threads_)};
    DotPlan plan{Engine::Warpgroups, fragment_layout(*program_.buffers[dot.total].tile, a_side, threads_),
                 a_side};
    // Threads would have to transpose a B of tf32 for wgmma, but mma reads it either way. That only matters
    // for a large tile that a loop copies.
    const int b_side = 1 - a_side;
    const bool must_transpose = dot.is_tf32 && dot.inner_axes[b_side] == b_side && !is_hoisted(dot, b_side) &&
                                is_plain_load(program_, staging(dot, b_side)) &&
                                staging(dot, b_side).extents.product() > kAccessesInFlight * threads_;
    if (!target_.has_wgmma() || plan.row_warps() < kWarpgroup || must_transpose) plan.engine = Engine::Warps;
    return plan;
  }

  // An estimate, in cycles.
  int64_t cost(const nest::Dot& dot, int a_side) const {
    const DotPlan own = plan(dot, a_side);
    if (own.engine == Engine::Threads) return 0;
    if (own.layout.per_thread() > kMaxRegistersForATile) return std::numeric_limits<int32_t>::max();
    const nest::Nest& left = staging(dot, 0);
    const int64_t products =
        kWarp * own.layout.per_thread() * left.extents[1] * size_of(left.value->type) / 2;
    int64_t cycles = products * std::max(1, threads_ / kWarp / kWarpgroup) /
                     (own.engine == Engine::Warpgroups ? kWgmmaProducts : kMmaProducts);
    // Each warp of an mma reads all of its columns of B, and a row that warps share is reduced through shared
    // memory.
    if (own.columns().warps > 1) cycles += cycles / 8;
    // Transposed sums give a thread no neighbours in a row.
    const Shape& shape = *program_.buffers[dot.total].tile;
    if (const auto accesses = row_accesses_.find({shape[0], shape[1]});
        a_side == 1 && accesses != row_accesses_.end())
      cycles += accesses->second * kCyclesToStage * own.layout.per_thread();
    for (const int side : {0, 1}) {
      const nest::Nest& nest = staging(dot, side);
      if (is_hoisted(dot, side) || is_copied_as_is(program_, dot, own, side, nest) ||
          (side == a_side && suits_registers(program_, dot, own, nest)))
        continue;
      cycles += kCyclesOfABarrier + kCyclesToStage * nest.extents.product() / threads_;
    }
    return cycles;
  }

 private:
  void note_hoisted_operands(const nest::Block& block) {
    std::set<int> staged;
    for (const nest::Statement& statement : block) {
      if (const auto* nest = std::get_if<nest::Nest>(&statement); nest != nullptr && nest->target)
        staged.insert(nest->target->buffer);
      if (const auto* loop = std::get_if<nest::For>(&statement)) {
        nest::for_each<nest::Dot>(loop->body, [&](const nest::Dot& dot) {
          for (const nest::Place& operand : dot.operands) {
            if (staged.contains(operand.buffer)) hoisted_.insert(operand.buffer);
          }
        });
      }
    }
  }

  void note_row_accesses(const nest::Block& body) {
    for (const nest::Statement& statement : body) {
      const auto* nest = std::get_if<nest::Nest>(&statement);
      if (nest == nullptr || nest->extents.size() != 2 ||
          (nest->target && operands_.contains(nest->target->buffer)))
        continue;
      for (const nest::Place& place : nest->places()) {
        if (!program_.buffers[place.buffer].is_private() && place.offset->axes == 3 &&
            nest::contiguous_origin(program_.builder, place.offset, 1) != nullptr)
          ++row_accesses_[{nest->extents[0], nest->extents[1]}];
      }
    }
  }

  // Whether it is staged before the dot's loop, where that costs next to nothing.
  bool is_hoisted(const nest::Dot& dot, int side) const {
    return hoisted_.contains(dot.operands[side].buffer);
  }

  const nest::Nest& staging(const nest::Dot& dot, int side) const {
    return *operands_.at(dot.operands[side].buffer);
  }

  nest::Program& program_;
  Target target_;
  int threads_;
  std::map<int, nest::Nest*> operands_;
  std::set<int> hoisted_;
  std::map<std::pair<int64_t, int64_t>, int> row_accesses_;  // of global memory in loops, by the tile's shape
};

AxisLayout fragment_depth(int64_t depth, DType element) {
  const int in_a_word = 4 / size_of(element);
  return {.extent = depth,
          .vector = in_a_word,
          .threads = 4,
          .repeats = 2 * static_cast<int>(cdiv(depth, 8 * in_a_word))};
}

}  // namespace

std::string DotPlan::describe(const nest::Program& /*program*/) const {
  return format("{}{}{}", std::array{"fma", "mma", "wgmma"}[static_cast<size_t>(engine)],
                a_side == 1 ? ", transposed" : "", overwrites ? ", from 0" : "");
}

int DotPlan::columns_of_an_instruction() const {
  constexpr int kWidest = 256;
  int count = kWidest;
  while (8 * columns().repeats % count != 0) count -= kFragment;
  return count;
}

void plan_dots(nest::Program& program, const Target& target, int threads) {
  const DotPlanner planner(program, target, threads);
  // All are transposed or none, so that the sums of one can feed the next.
  std::array<int64_t, 2> costs{};
  nest::for_each<nest::Dot>(program.body, [&](const nest::Dot& dot) {
    for (const int a_side : {0, 1}) costs[a_side] += planner.cost(dot, a_side);
  });
  nest::for_each<nest::Dot>(program.body, [&](nest::Dot& dot) {
    const DotPlan plan = planner.plan(dot, costs[1] < costs[0] ? 1 : 0);
    if (plan.layout.per_thread() > kMaxRegistersForATile) {
      ir::reject(program.name, dot.where,
                 format("dot: a result of shape {} gives each thread {} sums, but the limit is {}; use "
                        "smaller tiles or more warps",
                        *program.buffers[dot.total].tile, plan.layout.per_thread(), kMaxRegistersForATile));
    }
    dot.attribute = nest::Extension::of(plan);
  });
}

std::map<int, nest::Nest*> find_operands(nest::Program& program) {
  std::map<int, nest::Nest*> nests;
  nest::for_each_nest(program.body, [&](nest::Nest& nest) {
    if (nest.target && program.buffers[nest.target->buffer].is_operand) nests[nest.target->buffer] = &nest;
  });
  return nests;
}

// Only elements of 16 bits are transposed on their way to the tensor cores.
bool needs_depth_inner(const DotPlan& plan, DType element) {
  return size_of(element) == 1 || (size_of(element) == 4 && plan.engine == Engine::Warpgroups);
}

bool is_copied_as_is(const nest::Program& program, const nest::Dot& dot, const DotPlan& plan, int side,
                     const nest::Nest& staging) {
  return is_plain_load(program, staging) &&
         (dot.inner_axes[side] != side || !needs_depth_inner(plan, staging.value->type));
}

bool suits_registers(const nest::Program& program, const nest::Dot& dot, const DotPlan& plan,
                     const nest::Nest& staging) {
  const DType type = staging.value->type;
  if (plan.engine == Engine::Threads || plan.columns().warps > 1 ||
      is_copied_as_is(program, dot, plan, plan.a_side, staging))
    return false;
  const int64_t depth = staging.extents[1 - plan.a_side];
  if (plan.rows().per_thread() * fragment_depth(depth, type).per_thread() * size_of(type) > kMostOperandBytes)
    return false;
  // A matrix in registers is likely to lie as sums do, and only 16-bit fragments of A lie that way.
  return std::ranges::all_of(staging.loads(), [&](nest::Expr load) {
    const nest::Buffer& buffer = program.buffers[load->number];
    if (!buffer.tile || shared_tile(buffer) != nullptr || std::popcount(load->axes) < 2)
      return !buffer.may_change_meanwhile();
    return size_of(type) == 2 && depth % kFragment == 0 &&
           tile_axes(*buffer.tile, load->offset()) == std::vector{0, 1};
  });
}

std::vector<AxisLayout> fragments_of_a(const DotPlan& plan, const nest::Buffer& tile) {
  return {plan.rows(), fragment_depth((*tile.tile)[1], tile.element)};
}

}  // namespace tilewright::detail::cuda
