#include "backends/cuda/plan.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/cuda/barriers.hpp"
#include "backends/cuda/coalesce.hpp"
#include "backends/runtime/alignment_groups.hpp"
#include "dsl/nest/access.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Effect;
using nest::Expr;
using nest::Nest;
using nest::Place;

ScanPlan plan_scan(const nest::Scan& scan, int threads) {
  const int64_t team = std::clamp<int64_t>(threads / next_power_of_two(scan.outer * scan.inner), 1,
                                           next_power_of_two(scan.length));
  // Chunks are odd, so that they start in different banks.
  return {team, cdiv(scan.length, team) | 1};
}

int64_t keys_for_a_thread(const nest::Sort& sort, int threads) {
  return std::min(
      {kMostKeysForAThread, sort.length, next_power_of_two(cdiv(sort.lines * sort.length, threads))});
}

class Planner {
 public:
  Planner(nest::Program& program, int threads) : program_(program), b_(program.builder), plan_{threads} {
    nest::for_each_nest(program.body, [&](const Nest& nest) { nests_.push_back(&nest); });
    nest::walk(program.body, [&](nest::Statement& statement) {
      if (std::holds_alternative<nest::If>(statement)) return;
      for (nest::Block* body : statement.blocks())
        nest::for_each_nest(*body, [&](const Nest& nest) { looped_.insert(&nest); });
    });
    for (auto& [nest, layout] : assign_layouts(program, threads))
      plan_.nests.emplace(nest, NestPlan{std::move(layout), b_.boolean(true)});
    place_tiles();
    for (const Nest* nest : nests_) plan_accesses(*nest, plan_.nests.at(nest));
    plan_other_statements();
    plan_.gives_up_occupancy = !plan_.stages_tiles && std::ranges::any_of(looped_, [&](const Nest* nest) {
      return gathers_rows(*nest);
    });
  }

  Plan take() { return std::move(plan_); }

 private:
  void plan_other_statements() {
    nest::for_each<nest::Scan>(
        program_.body, [&](const nest::Scan& scan) { plan_.scans[&scan] = plan_scan(scan, plan_.threads); });
    nest::for_each<nest::Sort>(program_.body, [&](const nest::Sort& sort) {
      plan_.keys_for_a_thread[&sort] = keys_for_a_thread(sort, plan_.threads);
    });
    // Outside a nest, an address cannot be read from a tile in registers.
    nest::for_each<nest::Prefetch>(program_.body, [&](const nest::Prefetch& hint) {
      if (!hint.start.offset->reads_memory && !program_.buffers[hint.start.buffer].is_private())
        plan_.prefetches.insert(&hint);
    });
  }

  bool is_tile(const Place& place) const { return program_.buffers[place.buffer].tile.has_value(); }

  // The layout that `nest` gives the tile at `place`, if that could be kept in registers.
  std::optional<TileLayout> layout_seen(const Nest& nest, const Place& place) const {
    const Layout& layout = plan_.nests.at(&nest).layout;
    if (layout.duplicate_bits(plan_.threads) != 0 && is_computed_once(program_, nest, place))
      return std::nullopt;
    return tile_layout(program_, layout, place);
  }

  void propose(int tile, const std::optional<TileLayout>& seen) {
    TileHome& home = plan_.tiles.try_emplace(tile, TileHome{seen}).first->second;
    if (home.registers != seen) home.registers.reset();
  }

  void place_tiles() {
    for (const Nest* nest : nests_) {
      for (const Place& place : nest->places()) {
        if (!is_tile(place)) continue;
        propose(place.buffer, layout_seen(*nest, place));
      }
    }
    nest::for_each<nest::Dot>(program_.body, [&](const nest::Dot& dot) {
      propose(dot.total, (plan_.dots[&dot] = plan_dot(program_, dot, plan_.threads)).layout.axes);
    });
    std::map<int, int64_t> spare_cells;  // by tile
    nest::walk(program_.body, [&](const nest::Statement& statement) {
      for (const int tile : statement.rearranged_tiles()) {
        plan_.tiles[tile] = {};
        if (std::holds_alternative<nest::Scan>(statement)) spare_cells[tile] = plan_.threads / kWarp;
      }
    });
    for (int number = 0; number < std::ssize(program_.buffers); ++number) {
      if (program_.buffers[number].scratch > 0) plan_.tiles[number] = {};
    }
    place_staged_tiles();
    for (auto& [number, home] : plan_.tiles) {
      const nest::Buffer& tile = program_.buffers[number];
      if (home.registers || shared_tile(tile) != nullptr) continue;
      plan_.allocations.push_back(nest::allocation_of(tile));
      home.shared_offset = take_shared(tile.elements() + spare_cells[number], tile.element);
    }
  }

  // The slots of pipelines come first, so that they lie together for those that borrow them.
  void place_staged_tiles() {
    plan_.stages_tiles = std::ranges::any_of(
        program_.buffers, [](const nest::Buffer& buffer) { return shared_tile(buffer) != nullptr; });
    constexpr int64_t kSwizzlePeriod = 1024;  // bytes: a warpgroup takes the permutation from the address
    const auto place_if = [&](const auto& is_chosen) {
      for (auto& [number, home] : plan_.tiles) {
        const nest::Buffer& tile = program_.buffers[number];
        const SharedTile* const staged = shared_tile(tile);
        if (staged == nullptr || !is_chosen(*staged)) continue;
        const int64_t bytes = plan_.allocations.emplace_back(nest::allocation_of(tile, staged->stages)).bytes;
        home.shared_offset =
            staged->borrows_stages ? 0 : cdiv(plan_.shared_bytes, kSwizzlePeriod) * kSwizzlePeriod;
        plan_.shared_bytes = std::max(plan_.shared_bytes, home.shared_offset + bytes);
      }
    };
    place_if([](const SharedTile& own) { return own.stages > 1; });
    place_if([](const SharedTile& own) { return own.borrows_stages; });
    place_if([](const SharedTile& own) { return own.stages == 1 && !own.borrows_stages; });
  }

  // Returns the offset.
  int64_t take_shared(int64_t count, DType type) {
    const int64_t bytes = cdiv(count * size_of(type), kMaxAccessBytes) * kMaxAccessBytes;
    return std::exchange(plan_.shared_bytes, plan_.shared_bytes + bytes);
  }

  void plan_accesses(const Nest& nest, NestPlan& plan) {
    int64_t totals = 1;
    bool repeats = looped_.contains(&nest);
    for (int axis = 0; axis < nest.extents.size(); ++axis) {
      const AxisLayout& own = plan.layout.axes[axis];
      // An index of the padded extent, or the comparison would fold to true.
      plan.in_bounds = b_.map(Op::And, plan.in_bounds,
                              b_.map(Op::Lt, b_.index(axis, own.padded()), b_.integer(own.extent)));
      const bool is_reduced = (nest.reduced & nest::axis_bit(axis)) != 0;
      plan.reduced_thread_bits |= is_reduced ? own.thread_bits() : 0;
      totals *= is_reduced ? 1 : own.registers();
      repeats |= !is_reduced && own.steps > 1;
    }
    if (plan.reduced_thread_bits >= kWarp) {
      const bool warps_agree = plan.reduced_thread_bits % kWarp == kWarp - 1;
      plan.exchange_offset =
          take_shared(totals * plan_.threads / (warps_agree ? kWarp : 1), nest.value->type);
      plan_.allocations.push_back(
          {plan_.shared_bytes - plan.exchange_offset, "a reduction across warps", nest.where});
      plan.reuses_exchange = repeats;
    }

    for (const Place& place : nest.places())
      plan.unrolled |= plan_.in_registers(place.buffer) ? place.offset->axes : 0;
    plan.needs_all_threads =
        nest.effect == Effect::Reduce || (nest.target && plan_.in_registers(nest.target->buffer));
    for (const Expr load : nest.loads()) {
      const Place place = nest::place_of(load);
      if (plan_.in_registers(place.buffer)) continue;
      const std::optional<int> axis = plan.layout.preference.main_axis;
      plan.loads[load] =
          plan_access(plan, place, load->mask(), load->axes, axis && !load->other()->varies_along(*axis));
    }
    const bool may_be_wide = has_wide_form(program_, nest) && !plan_.in_registers(nest.target->buffer);
    plan.target = plan_access(plan, nest.target.value_or(Place{}), nest.mask, ~nest::Axes{0}, may_be_wide);
    // Padding has registers of its own, and writing those is cheaper than a branch.
    if (nest.effect == Effect::Store && plan_.in_registers(nest.target->buffer)) plan.target.mask = nest.mask;
    mark_streams(nest, plan);
    if (is_async(nest) && plan.loads.contains(nest.value)) {
      const int width = plan.loads.at(nest.value).width;
      if (width * size_of(nest.value->type) >= 4 && width <= plan.target.width)
        plan.copy = plan_copy(nest, plan.layout);
      if (plan.copy) plan.unrolled = ~nest::Axes{0};
    }
    if (plan.layout.preference.run_axis && program_.merges(nest))
      plan.run = plan_run(nest.target->offset, *plan.layout.preference.run_axis);
  }

  CopyPlan plan_copy(const Nest& nest, const Layout& layout) {
    constexpr int kSwizzledRows = 8;  // after which the permutation repeats
    const nest::Buffer& tile = program_.buffers[nest.target->buffer];
    const int rows = 1 - *tile.operand_inner_axis;
    const AxisLayout& own = layout.axes[rows];
    const bool is_cyclic = own.order == Order::Cyclic;
    return {
        rows, is_cyclic && nest::slope_along(b_, nest.value->offset(), rows) != nullptr,
        is_cyclic && shared_tile(tile)->swizzle != 0 && own.threads % kSwizzledRows == 0 && own.vector == 1};
  }

  bool gathers_rows(const Nest& nest) const {
    const std::optional<int> axis = plan_.nests.at(&nest).layout.preference.main_axis;
    return axis && std::ranges::any_of(nest.places(), [&](const Place& place) {
             return place.offset->reads_memory && place.offset->varies_along(*axis) &&
                    !program_.buffers[place.buffer].is_private();
           });
  }

  // Rows that are reached through an index may be wanted again. Those that the same nest passes over in order
  // will not be.
  void mark_streams(const Nest& nest, NestPlan& plan) const {
    if (!gathers_rows(nest)) return;
    const auto mark = [&](AccessPlan& access, const Place& place) {
      const nest::Buffer& buffer = program_.buffers[place.buffer];
      access.streams = !place.offset->reads_memory && std::popcount(place.offset->axes) > 1 &&
                       !buffer.is_private() && access.width * size_of(buffer.element) == kMaxAccessBytes &&
                       !access.mask_for_each;
    };
    for (auto& [load, access] : plan.loads) mark(access, nest::place_of(load));
    if (nest.effect == Effect::Store) mark(plan.target, *nest.target);
  }

  RunPlan plan_run(Expr offset, int axis) {
    const auto [moving, origin] =
        nest::Linear::of(offset).partition([&](Expr atom) { return atom->varies_along(axis); });
    if (moving.terms.size() != 1) return {axis, b_.sum(origin), b_.sum(moving), 1};
    return {axis, b_.sum(origin), moving.terms[0].atom, moving.terms[0].coefficient};
  }

  AccessPlan plan_access(const NestPlan& plan, const Place& place, Expr mask, nest::Axes axes,
                         bool may_be_wide) {
    AccessPlan access{1, mask};
    for (const Expr bound : nest::conjuncts(plan.in_bounds)) {
      if ((bound->axes & axes) != 0) access.mask = b_.map(Op::And, access.mask, bound);
    }
    const std::optional<int> axis = plan.layout.preference.main_axis;
    if (!axis || !may_be_wide || plan.layout.axes[*axis].is_blocked()) return access;
    access.width = std::min(plan.layout.axes[*axis].vector, widest_access(program_, place, *axis));
    access.mask_for_each =
        access.width > 1 && std::ranges::any_of(nest::conjuncts(access.mask), [&](Expr conjunct) {
          if (!conjunct->varies_along(*axis)) return false;
          const std::optional<nest::Bound> bound = nest::as_bound(b_, conjunct, *axis);
          return !bound || std::min(bound->origin->divisor, bound->limit->divisor) < access.width;
        });
    return access;
  }

  nest::Program& program_;
  nest::Builder& b_;
  Plan plan_;
  std::vector<const Nest*> nests_;
  std::set<const Nest*> looped_;
};

}  // namespace

Plan make_plan(nest::Program& program, int threads) {
  Plan plan = Planner(program, threads).take();
  plan.barriers = find_barriers(program, plan);
  return plan;
}

}  // namespace tilewright::detail::cuda
