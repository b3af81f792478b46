#include "backends/cuda/plan.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "backends/cuda/barriers.hpp"
#include "backends/cuda/coalesce.hpp"
#include "backends/cuda/shared_memory.hpp"
#include "backends/cuda/unpack_integers.hpp"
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
      for (nest::Block* body : statement.blocks()) {
        nest::for_each_nest(*body, [&](const Nest& nest) { looped_.insert(&nest); });
        nest::for_each<nest::Scan>(*body, [&](const nest::Scan& scan) { looped_scans_.insert(&scan); });
      }
    });
    for (auto& [nest, layout] : assign_layouts(program, threads))
      plan_.nests.emplace(nest, NestPlan{std::move(layout), b_.boolean(true)});
    choose_homes();
    for (const Nest* nest : nests_) plan_accesses(*nest, plan_.nests.at(nest));
    plan_other_statements();
    allocate_shared_memory(program, plan_, exchanges_);
    plan_.gives_up_occupancy = !plan_.stages_tiles && std::ranges::any_of(looped_, [&](const Nest* nest) {
      return gathers_rows(*nest);
    });
  }

  Plan take() { return std::move(plan_); }

 private:
  void plan_other_statements() {
    nest::walk(program_.body, [&](const nest::Statement& statement) {
      const auto* copy = as<TensorCopy>(statement);
      if (copy == nullptr) return;
      plan_.uses_async_proxy = true;
      plan_.rings.try_emplace(copy->ring.number, copy->ring, 0);
      if (std::ranges::count(plan_.tensor_maps, copy->tile, &TensorCopy::tile) == 0)
        plan_.tensor_maps.push_back(copy);
    });
    nest::for_each<nest::Scan>(program_.body, [&](const nest::Scan& scan) {
      plan_.scans[&scan] =
          plan_.in_registers(scan.tiles[0]) ? plan_scan_in_registers(scan) : plan_scan(scan, plan_.threads);
    });
    nest::for_each<nest::Sort>(program_.body, [&](const nest::Sort& sort) {
      plan_.keys_for_a_thread[&sort] = keys_for_a_thread(sort, plan_.threads);
    });
    // Outside a nest, an address cannot be read from a tile in registers.
    nest::for_each<nest::Prefetch>(program_.body, [&](const nest::Prefetch& hint) {
      const auto is_in_registers = [&](Expr expr) {
        return expr->kind == nest::Kind::Load && plan_.in_registers(static_cast<int>(expr->number));
      };
      if (!nest::any_node(hint.start.offset, is_in_registers) &&
          !program_.buffers[hint.start.buffer].is_private())
        plan_.prefetches.insert(&hint);
    });
  }

  ScanPlan plan_scan_in_registers(const nest::Scan& scan) {
    const TileLayout& axes = *plan_.tiles.at(scan.tiles[0]).registers;
    const size_t along = position_of_axis(scan);
    ScanPlan plan{.team = axes[along].threads, .along = axes[along]};
    for (size_t axis = 0; axis < axes.size(); ++axis)
      (axis < along ? plan.outer : plan.inner) *= axis == along ? 1 : axes[axis].per_thread();
    if (axes[along].thread_bits() < kWarp) return plan;
    const int64_t rounds = axes[along].is_blocked() ? 1 : axes[along].per_thread() / axes[along].vector;
    const int64_t cells = std::ssize(scan.tiles) * plan.outer * rounds * plan.inner * plan_.threads / kWarp *
                          std::min(axes[along].thread_stride, kWarp);
    const nest::Allocation exchange{cells * 8, "a scan across warps", program_.buffers[scan.tiles[0]].where};
    exchanges_.push_back({exchange, &plan_.scans[&scan].exchange_offset});
    plan.reuses_exchange = looped_scans_.contains(&scan);
    return plan;
  }

  // Among the axes whose extent is not 1.
  size_t position_of_axis(const nest::Scan& scan) const {
    const Shape& shape = *program_.buffers[scan.tiles[0]].tile;
    return std::count_if(shape.begin(), shape.begin() + scan.axis, [](int64_t extent) { return extent > 1; });
  }

  bool can_scan_in_registers(const nest::Scan& scan) {
    const std::optional<TileLayout> axes = plan_.tiles[scan.tiles[0]].registers;
    if (scan.length == 1 || !axes ||
        std::ranges::any_of(scan.tiles, [&](int tile) { return plan_.tiles[tile].registers != axes; }))
      return false;
    const AxisLayout& along = (*axes)[position_of_axis(scan)];
    return along.order != Order::Fragment && along.warps == 1 &&
           along.threads * std::min(along.thread_stride, kWarp) <= kWarp * kMostWarpsOfAScan;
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

  void choose_homes() {
    for (const Nest* nest : nests_) {
      for (const Place& place : nest->places()) {
        if (!is_tile(place)) continue;
        propose(place.buffer, layout_seen(*nest, place));
      }
    }
    nest::for_each<nest::Dot>(program_.body, [&](const nest::Dot& dot) {
      const DotPlan& own = plan_of(dot);
      plan_.uses_async_proxy |= own.engine == Engine::Warpgroups;
      propose(dot.total, own.layout.axes);
      const int a = dot.operands[own.a_side].buffer;
      if (shared_tile(program_.buffers[a]) == nullptr) propose(a, fragments_of_a(own, program_.buffers[a]));
    });
    nest::walk(program_.body, [&](const nest::Statement& statement) {
      const auto* scan = std::get_if<nest::Scan>(&statement);
      if (scan != nullptr && can_scan_in_registers(*scan)) return;
      for (const int tile : statement.rearranged_tiles()) plan_.tiles[tile] = {};
      if (const auto* copy = as<TensorCopy>(statement)) plan_.tiles[copy->tile] = {};
    });
    for (int number = 0; number < std::ssize(program_.buffers); ++number) {
      if (program_.buffers[number].scratch > 0) plan_.tiles[number] = {};
      plan_.stages_tiles |= shared_tile(program_.buffers[number]) != nullptr;
    }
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
      const int64_t cells =
          totals * plan_.threads >> std::popcount<unsigned>(plan.reduced_thread_bits % kWarp);
      exchanges_.push_back({{cells * size_of(nest.value->type), "a reduction across warps", nest.where},
                            &plan.exchange_offset});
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
    find_shared_divisions(nest, plan);
    find_paired_casts(nest, plan);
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
    return {layout.axes[0].order == Order::Cyclic &&
            nest::slope_along(b_, nest.value->offset(), 0) != nullptr};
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

  static void find_shared_divisions(const Nest& nest, NestPlan& plan) {
    nest::visit(nest.roots(), [&](Expr expr) {
      if (!expr->is(Op::Div) || expr->type != DType::F32) return;
      int sharing = 1;
      for (int axis = 0; axis < nest.extents.size(); ++axis)
        sharing *= expr->varies_along(axis) && !expr->operands[1]->varies_along(axis)
                       ? plan.layout.axes[axis].registers()
                       : 1;
      // The assembler already multiplies by the reciprocal of a power of two.
      int exponent = 0;
      const bool is_exact = expr->operands[1]->is_constant() &&
                            std::frexp(real_of(expr->operands[1]->number), &exponent) == 0.5;
      if (sharing >= kLeastSharedQuotients && !is_exact) plan.shared_divisions.insert(expr);
    });
  }

  void find_paired_casts(const Nest& nest, NestPlan& plan) const {
    const std::optional<int> axis = plan.layout.preference.main_axis;
    if (!axis || plan.layout.axes[*axis].vector < 2) return;
    const bool fills_operand = nest.target && program_.buffers[nest.target->buffer].is_operand;
    nest::visit(nest.roots(), [&](Expr cast) {
      if (!cast->is(Op::Cast) || !cast->varies_along(*axis)) return;
      const Expr from = cast->operands[0];
      const bool unpacks = from->type == DType::BF16 && cast->type == DType::F32 &&
                           plan.loads.contains(from) && plan.loads.at(from).width > 1;
      const bool packs = from->type == DType::F32 &&
                         (cast->type == DType::F16 || cast->type == DType::BF16) && cast == nest.value &&
                         plan.target.width > 1;
      if (fills_operand && widened_bytes(cast) != nullptr) {
        plan.paired_casts[cast] = widened_bytes(cast);
      } else if (unpacks || packs) {
        plan.paired_casts[cast] = from;
      }
    });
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
  std::set<const nest::Scan*> looped_scans_;
  std::vector<Exchange> exchanges_;
};

}  // namespace

Plan make_plan(nest::Program& program, int threads) {
  Plan plan = Planner(program, threads).take();
  plan.barriers = find_barriers(program, plan);
  return plan;
}

}  // namespace tilewright::detail::cuda
