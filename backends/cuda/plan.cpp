#include "backends/cuda/plan.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "dsl/nest/access.hpp"
#include "dsl/passes/alignment_groups.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Effect;
using nest::Expr;
using nest::Nest;
using nest::Place;

constexpr int kWarp = 32;
// Beyond this a tile would spill from a thread's registers, and its loops be too long to unroll.
constexpr int64_t kMaxRegistersForATile = 256;

std::vector<Place> places_of(const Nest& nest) {
  std::vector<Place> places;
  if (nest.target) places.push_back(*nest.target);
  if (nest.old_value) places.push_back(*nest.old_value);
  for (const Expr load : nest.loads()) places.push_back({static_cast<int>(load->number), load->offset()});
  return places;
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
    choose_layouts();
    place_tiles();
    for (const Nest* nest : nests_) plan_accesses(*nest, plan_.nests.at(nest));
  }

  Plan take() { return std::move(plan_); }

 private:
  bool is_tile(const Place& place) const { return program_.buffers[place.buffer].tile.has_value(); }

  // The most elements that one aligned instruction can access along `axis`.
  int widest_access(const Place& place, int axis) {
    const nest::Buffer& buffer = program_.buffers[place.buffer];
    const Expr origin = nest::contiguous_origin(b_, place.offset, axis);
    if (origin == nullptr) return 1;
    return static_cast<int>(std::min<int64_t>(
        origin->divisor, std::min(buffer.alignment, kMaxAccessBytes) / size_of(buffer.element)));
  }

  bool has_wide_form(const Nest& nest) const {
    if (nest.effect == Effect::Store) return true;
    return nest.effect == Effect::Atomic && nest.combine == Op::Add && !nest.old_value &&
           !program_.buffers[nest.target->buffer].is_private();
  }

  // An axis along which the target may repeat: it is loaded or divided, or does not change at all.
  std::optional<int> find_run_axis(const Nest& nest) const {
    if (!program_.merges(nest)) return std::nullopt;
    nest::Axes stepping = 0;
    for (const auto [atom, coefficient] : nest::Linear::of(nest.target->offset).terms) {
      if (atom->kind == nest::Kind::Index || (atom->is(Op::Mul) && !atom->reads_memory))
        stepping |= atom->axes;
    }
    for (int axis = nest.extents.size() - 1; axis >= 0; --axis) {
      if (nest.extents[axis] > 1 && (stepping & nest::axis_bit(axis)) == 0) return axis;
    }
    return std::nullopt;
  }

  LayoutWish wish_of(const Nest& nest) {
    LayoutWish wish{nest::main_axis(b_, nest), 1, find_run_axis(nest)};
    if (!wish.main_axis) return wish;
    // The accesses that vary along the most axes move the most memory.
    std::pair<int, int> best{0, 1};
    for (const Place& place : places_of(nest)) {
      if (is_tile(place) || !place.offset->varies_along(*wish.main_axis)) continue;
      best = std::max(best, {std::popcount(place.offset->axes), widest_access(place, *wish.main_axis)});
    }
    wish.vector = best.second;
    // Narrow atomics that a wider layout sets apart would each cost a transaction.
    if (nest.effect == Effect::Atomic)
      wish.vector = has_wide_form(nest) ? widest_access(*nest.target, *wish.main_axis) : 1;
    return wish;
  }

  // Nests of one shape that touch tiles share a layout, so that the tiles can stay in registers.
  void choose_layouts() {
    const auto touches_tiles = [&](const Nest* nest) {
      return std::ranges::any_of(places_of(*nest), [&](const Place& place) { return is_tile(place); });
    };
    const auto shape_of = [](const Nest* nest) {
      return std::vector(nest->extents.begin(), nest->extents.end());
    };
    std::map<std::vector<int64_t>, LayoutWish> shared;
    for (const Nest* nest : nests_) {
      if (!touches_tiles(nest)) continue;
      const LayoutWish own = wish_of(*nest);
      LayoutWish& common = shared.try_emplace(shape_of(nest), own).first->second;
      if (own.vector > common.vector) common = {own.main_axis, own.vector, common.run_axis};
      if (own.run_axis) common.run_axis = own.run_axis;
    }
    for (const Nest* nest : nests_) {
      const LayoutWish wish = touches_tiles(nest) ? shared.at(shape_of(nest)) : wish_of(*nest);
      plan_.nests.emplace(nest,
                          NestPlan{choose_layout(nest->extents, wish, plan_.threads), b_.boolean(true)});
    }
  }

  // Whether threads that hold duplicates could not compute the same values: only one of them makes an atomic
  // update, and memory that the kernel writes may change between their loads.
  bool is_computed_once(const Nest& nest, const Place& place) const {
    if (nest.old_value) return nest.old_value->buffer == place.buffer;
    return nest.target && nest.target->buffer == place.buffer &&
           std::ranges::any_of(nest.loads(), [&](Expr load) {
             return program_.buffers[load->number].may_change_meanwhile();
           });
  }

  // The layout that `nest` gives the tile at `place`, if that could be kept in registers.
  std::optional<std::vector<AxisLayout>> layout_seen(const Nest& nest, const Place& place) const {
    const Layout& layout = plan_.nests.at(&nest).layout;
    const auto axes = tile_axes(*program_.buffers[place.buffer].tile, place.offset);
    const bool has_duplicates = layout.distinct_threads() < plan_.threads;
    if (!axes || (has_duplicates && is_computed_once(nest, place))) return std::nullopt;
    std::vector<AxisLayout> seen;
    int64_t registers = 1;
    for (const int axis : *axes) registers *= seen.emplace_back(layout.axes[axis]).per_thread();
    return registers <= kMaxRegistersForATile ? std::optional(seen) : std::nullopt;
  }

  void place_tiles() {
    for (const Nest* nest : nests_) {
      for (const Place& place : places_of(*nest)) {
        if (!is_tile(place)) continue;
        const auto seen = layout_seen(*nest, place);
        TileHome& home = plan_.tiles.try_emplace(place.buffer, TileHome{seen}).first->second;
        if (home.registers != seen) home.registers.reset();
      }
    }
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
    for (auto& [number, home] : plan_.tiles) {
      const nest::Buffer& tile = program_.buffers[number];
      if (!home.registers)
        home.shared_offset = take_shared(tile.elements() + spare_cells[number], tile.element);
    }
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
      plan.reuses_exchange = repeats;
    }

    for (const Place& place : places_of(nest))
      plan.unrolled |= plan_.in_registers(place.buffer) ? place.offset->axes : 0;
    plan.needs_all_threads =
        nest.effect == Effect::Reduce || (nest.target && plan_.in_registers(nest.target->buffer));
    for (const Expr load : nest.loads()) {
      const Place place{static_cast<int>(load->number), load->offset()};
      if (plan_.in_registers(place.buffer)) continue;
      const std::optional<int> axis = plan.layout.wish.main_axis;
      plan.loads[load] =
          plan_access(plan, place, load->mask(), load->axes, axis && !load->other()->varies_along(*axis));
    }
    const bool may_be_wide = has_wide_form(nest) && !plan_.in_registers(nest.target->buffer);
    plan.target = plan_access(plan, nest.target.value_or(Place{}), nest.mask, ~nest::Axes{0}, may_be_wide);
    // Padding has registers of its own, and writing those is cheaper than a branch.
    if (nest.effect == Effect::Store && plan_.in_registers(nest.target->buffer)) plan.target.mask = nest.mask;
    if (plan.layout.wish.run_axis && program_.merges(nest))
      plan.run = plan_run(nest.target->offset, *plan.layout.wish.run_axis);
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
    const std::optional<int> axis = plan.layout.wish.main_axis;
    if (!axis || !may_be_wide || plan.layout.axes[*axis].blocked) return access;
    access.width = std::min(plan.layout.axes[*axis].vector, widest_access(place, *axis));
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

Plan make_plan(nest::Program& program, int threads) { return Planner(program, threads).take(); }

ScanPlan plan_scan(const nest::Scan& scan, int threads) {
  const int64_t team = std::clamp<int64_t>(threads / next_power_of_two(scan.outer * scan.inner), 1,
                                           next_power_of_two(scan.length));
  // Odd, so that the chunks start in different banks.
  return {team, cdiv(scan.length, team) | 1};
}

int64_t keys_for_a_thread(const nest::Sort& sort, int threads) {
  constexpr int64_t kMost = 16;
  return std::min({kMost, sort.length, next_power_of_two(cdiv(sort.lines * sort.length, threads))});
}

std::optional<std::vector<int>> tile_axes(const Shape& tile, Expr offset) {
  const nest::Linear form = nest::Linear::of(offset);
  const Shape strides = row_major_strides(tile);
  std::vector<int> axes;
  for (int axis = 0; axis < tile.size(); ++axis) {
    if (tile[axis] == 1) continue;
    const auto term = std::ranges::find(form.terms, strides[axis], &nest::Linear::Term::coefficient);
    if (term == form.terms.end() || term->atom->kind != nest::Kind::Index ||
        term->atom->range.high != tile[axis] - 1)
      return std::nullopt;
    axes.push_back(static_cast<int>(term->atom->number));
  }
  return axes.size() == form.terms.size() && form.constant == 0 ? std::optional(axes) : std::nullopt;
}

}  // namespace tilewright::detail::cuda
