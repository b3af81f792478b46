#include "backends/cpu/nest_plan.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/cpu/accumulate_in_tile.hpp"
#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"
#include "dsl/passes/narrow_bounds.hpp"

namespace tilewright::detail::cpu {
namespace {

using nest::Effect;
using nest::Expr;
using nest::Kind;

std::optional<int> choose_vector_axis(nest::Program& program, const nest::Nest& nest) {
  if (nest.effect == Effect::Print) return std::nullopt;
  const std::optional<int> axis = nest::main_axis(program.builder, nest);
  if (!axis || nest.effect != Effect::Atomic) return axis;
  // Only a merged update of one span of a row can be a vector: a masked lane must cause no write.
  const bool is_span =
      nest::split_mask(program.builder, nest::conjuncts(nest.mask), *axis, nest.extents[*axis])
          .general.empty();
  return program.merges(nest) && is_span ? axis : std::nullopt;
}

class Planner {
 public:
  Planner(nest::Program& program, const nest::Nest& nest, std::optional<int> vector_axis, int vector_bytes)
      : program_(program),
        b_(program.builder),
        original_(nest),
        plan_{nest},
        pending_(nest::conjuncts(nest.mask)) {
    plan_.enqueues_updates = program.merges(nest);
    plan_.guards = as_guards(take_ready());

    // A reduction keeps one total at a time, so the axes that it reduces go inside.
    for (const bool reduced : {false, true}) {
      for (int axis = 0; axis < nest.extents.size(); ++axis) {
        const bool is_reduced = (nest.reduced & nest::axis_bit(axis)) != 0;
        if (nest.extents[axis] > 1 && axis != vector_axis && is_reduced == reduced)
          plan_scalar_loop(axis, vector_axis);
      }
    }
    if (vector_axis) plan_.vector = {bounded_loop(*vector_axis).first};
    for (Expr* root : plan_.nest.roots()) *root = simplified(*root);
    if (!plan_.vector && nest.effect == Effect::Atomic) plan_.unroll = kAtomicUnroll;
    if (!plan_.vector) return;
    narrow_bounds(b_, plan_.nest, nest::axis_bit(plan_.vector->loop.axis));
    plan_vector_loop(*plan_.vector, vector_bytes);
    for (const auto& [load, access] : plan_.vector->loads)
      plan_.outlives_nest &= !program.buffers[access.row.buffer].written;
    plan_whole_vectors(program, *plan_.vector, vector_bytes);
  }

  NestPlan take() { return std::move(plan_); }

 private:
  // The conjuncts of the mask that the loops so far can evaluate.
  std::vector<Expr> take_ready() {
    const auto ready = std::ranges::stable_partition(
        pending_, [&](Expr conjunct) { return (conjunct->axes & ~open_) != 0; });
    std::vector<Expr> taken(ready.begin(), ready.end());
    pending_.erase(ready.begin(), ready.end());
    return taken;
  }

  Expr simplified(Expr expr) { return b_.substitute(expr, established_); }
  void establish(Expr conjunct) {
    if (!conjunct->is_constant()) established_[conjunct] = b_.boolean(true);
  }

  std::vector<Expr> as_guards(std::vector<Expr> conjuncts) {
    for (Expr& conjunct : conjuncts) establish(std::exchange(conjunct, simplified(conjunct)));
    return conjuncts;
  }

  // The loop, and the conjuncts that are no bounds of it.
  std::pair<LoopPlan, std::vector<Expr>> bounded_loop(int axis) {
    open_ |= nest::axis_bit(axis);
    const nest::MaskParts parts = nest::split_mask(b_, take_ready(), axis, original_.extents[axis]);
    const LoopPlan loop{axis, simplified(parts.begin), simplified(parts.end)};
    for (const Expr bound : parts.bounds) establish(bound);
    return {loop, parts.general};
  }

  void plan_scalar_loop(int axis, std::optional<int> vector_axis) {
    auto [loop, rest] = bounded_loop(axis);
    // Before the guards are established: they hold for this row, not for one ahead.
    if (vector_axis && !plan_.enqueues_updates) plan_prefetches(axis, *vector_axis);
    loop.guards = as_guards(std::move(rest));
    plan_.loops.push_back(std::move(loop));
  }

  void plan_prefetches(int axis, int vector_axis) {
    plan_.prefetches.clear();
    if (original_.extents[axis] <= kPrefetchRows) return;
    const Expr index = b_.index(axis, original_.extents[axis]);
    for (const Expr load : original_.loads()) {
      const Expr origin = nest::contiguous_origin(b_, load->offset(), vector_axis);
      if (origin == nullptr || !origin->reads_memory || !origin->varies_along(axis) ||
          (origin->axes & ~open_) != 0)
        continue;
      const Expr ahead =
          b_.substitute(simplified(origin), {{index, b_.map(Op::Add, index, b_.integer(kPrefetchRows))}});
      const int64_t most = kMaxPrefetchBytes / size_of(program_.buffers[load->number].element);
      plan_.prefetches.push_back(
          {{static_cast<int>(load->number), ahead}, std::min(most, original_.extents[vector_axis])});
    }
  }

  void plan_vector_loop(VectorPlan& vector, int vector_bytes) {
    const nest::Nest& nest = plan_.nest;
    vector.clear_end = vector.loop.end;
    if (nest.effect == Effect::Store || nest.effect == Effect::Atomic) {
      vector.target = plan_access(vector, nest.target->buffer, nest.target->offset, nest.mask);
    } else {
      take_in(vector, nest.mask);
    }
    take_in(vector, nest.value);
    for (const Expr shown : nest.shown) take_in(vector, shown);

    widest_ = std::max(widest_, size_of(nest.value->type));
    if (plan_.enqueues_updates) widest_ = std::max(widest_, 4);  // 16-bit floats are added up as floats
    const int64_t extent = nest.extents[vector.loop.axis];
    vector.lanes = static_cast<int>(std::min<int64_t>(vector_bytes / widest_, next_power_of_two(extent)));
    if (nest.effect == Effect::Reduce && extent / vector.lanes >= 2 * kAccumulators)
      vector.totals = kAccumulators;
  }

  void plan_whole_vectors(const nest::Program& program, VectorPlan& vector, int vector_bytes) const {
    const auto look_for_padding = [&](AccessPlan& access) {
      const nest::Buffer& buffer = program.buffers[access.row.buffer];
      access.is_padded = access.offsets == nullptr && access.lanes.limit == nullptr &&
                         access.lanes.mask == nullptr && access.row.origin->is_constant(0) &&
                         plan_.is_whole_row() && buffer.elements() == plan_.width() &&
                         padded_elements(buffer, vector_bytes) > buffer.elements();
    };
    for (auto& [load, access] : vector.loads) look_for_padding(access);
    if (plan_.nest.effect != Effect::Store) return;
    look_for_padding(*vector.target);

    const int target = vector.target->row.buffer;
    vector.is_unrolled = updates_few_totals(program.buffers[target], vector);
    const int bytes = size_of(program.buffers[target].element);
    vector.may_stream = program.buffers[target].write_only &&
                        program.parameters[target].target == ir::Parameter::Target::Tensor &&
                        vector.target->offsets == nullptr && vector.target->lanes.mask == nullptr &&
                        vector.loop.begin->is_constant(0) && plan_.width() * bytes >= kCacheLine &&
                        vector.lanes * bytes >= 16;
  }

  // Whether the store fills or adds to a tile that registers could hold, with so little work that copies of
  // it are cheap.
  bool updates_few_totals(const nest::Buffer& target, const VectorPlan& vector) const {
    if (!plan_.is_whole_row() || vector.clear_end != vector.loop.end) return false;
    if (!target.tile || target.elements() > int64_t{kMostUnrolledVectors} * vector.lanes) return false;
    // As a loop, a fill would become a string instruction, which waits for all loads before it.
    bool is_update = !plan_.nest.value->varies_along(vector.loop.axis) && plan_.loops.empty();
    int operations = 0;
    nest::visit({&plan_.nest.value, 1}, [&](Expr part) {
      is_update |= part->kind == Kind::Load && part->number == plan_.nest.target->buffer;
      operations += part->kind == Kind::Map && is_floating(part->type) && part->axes != 0 ? 1 : 0;
    });
    return is_update && operations <= kMostUnrolledOperations;
  }

  LanePlan plan_lanes(Expr mask, int axis) {
    const nest::MaskParts parts = nest::split_mask(b_, nest::conjuncts(mask), axis, original_.extents[axis]);
    if (!parts.begin->is_constant(0)) return {.mask = mask};
    LanePlan lanes;
    if (!parts.constant.empty() || !parts.bounds.empty())
      lanes.limit = b_.where(b_.all_of(parts.constant), parts.end, b_.integer(0));
    if (!parts.general.empty()) lanes.mask = b_.all_of(parts.general);
    return lanes;
  }

  AccessPlan plan_access(VectorPlan& vector, int buffer, Expr offset, Expr mask) {
    const int axis = vector.loop.axis;
    const Expr origin = nest::contiguous_origin(b_, offset, axis);
    AccessPlan access{{buffer, origin != nullptr ? origin : b_.integer(0)},
                      origin != nullptr ? nullptr : offset,
                      plan_lanes(mask, axis)};
    if (std::ranges::count(vector.rows, access.row) == 0) vector.rows.push_back(access.row);

    if (access.lanes.limit != nullptr && limits_.insert(access.lanes.limit).second)
      vector.clear_end = b_.map(Op::Minimum, vector.clear_end, access.lanes.limit);
    // A mask may be applied lane by lane, through 32-bit lane numbers.
    if (access.lanes.mask != nullptr) widest_ = std::max(widest_, 4);
    if (access.offsets != nullptr) widest_ = std::max(widest_, size_of(nest::held_type(offset)));
    for (const Expr part : {access.offsets, access.lanes.limit, access.lanes.mask}) {
      if (part != nullptr) take_in(vector, part);
    }
    return access;
  }

  // Notes what the vector loop needs to compute `expr`.
  void take_in(VectorPlan& vector, Expr expr) {
    if (expr->is_constant() || !taken_in_.insert(expr).second) return;
    if (!expr->varies_along(vector.loop.axis)) return vector.scalars.push_back(expr);
    widest_ = std::max(widest_, size_of(nest::held_type(expr)));
    if (expr->kind == Kind::Load) {
      vector.loads.emplace(expr,
                           plan_access(vector, static_cast<int>(expr->number), expr->offset(), expr->mask()));
      take_in(vector, expr->other());
    } else if (expr->kind == Kind::Map) {
      if (expr->op != Op::Cast) widest_ = std::max(widest_, size_of(nest::working_type(expr)));
      if (expr->op == Op::Where) return take_in_choice(vector, expr);
      for (const Expr operand : expr->operands) take_in(vector, operand);
    }
  }

  void take_in_choice(VectorPlan& vector, Expr choice) {
    const Expr condition = choice->operands[0];
    take_in(vector, choice->operands[1]);
    take_in(vector, choice->operands[2]);
    const LanePlan lanes = plan_lanes(condition, vector.loop.axis);
    if (condition->varies_along(vector.loop.axis) && lanes.mask == nullptr && limits_.contains(lanes.limit)) {
      vector.choices.emplace(choice, lanes);
    } else {
      take_in(vector, condition);
    }
  }

  const nest::Program& program_;
  nest::Builder& b_;
  const nest::Nest& original_;
  NestPlan plan_;
  std::vector<Expr> pending_;
  std::map<Expr, Expr> established_;
  std::set<Expr> taken_in_;
  std::set<Expr> limits_;  // of the accesses so far
  nest::Axes open_ = 0;
  int widest_ = 1;  // bytes in a lane
};

// `origin` in the next iteration of the innermost loop that moves it, or else in the next program.
Expr next_origin(nest::Program& program, Expr origin) {
  std::map<int64_t, Expr> steps;  // by counter
  nest::walk(program.body, [&](const nest::Statement& statement) {
    const auto* loop = std::get_if<nest::For>(&statement);
    if (loop != nullptr && loop->step->is_constant()) steps[loop->counter->number] = loop->step;
  });
  nest::Builder& b = program.builder;
  Expr mover = nullptr;
  nest::visit({&origin, 1}, [&](Expr expr) {
    const bool has_counter = mover != nullptr && mover->kind == Kind::Local;
    if (expr->kind == Kind::ProgramId && expr->number == 0 && !has_counter) mover = expr;
    if (expr->kind == Kind::Local && steps.contains(expr->number) && (!has_counter || expr->id > mover->id))
      mover = expr;
  });
  if (mover == nullptr) return origin;
  const Expr step = mover->kind == Kind::Local ? steps.at(mover->number) : b.integer(1);
  return b.substitute(origin, {{mover, b.map(Op::Add, mover, step)}});
}

void plan_next_rows(nest::Program& program, const nest::Nest& nest, VectorPlan& vector, LoadCounts& counts) {
  for (const Expr load : nest.loads()) {
    const auto buffer = static_cast<int>(load->number);
    const Expr origin = nest::contiguous_origin(program.builder, load->offset(), vector.loop.axis);
    if (origin == nullptr || origin->reads_memory || ++counts[{buffer, load->offset()}] != 2) continue;
    if (const Expr next = next_origin(program, origin); next != origin)
      vector.next_rows.push_back({buffer, next});
  }
}

}  // namespace

int64_t padded_elements(const nest::Buffer& buffer, int vector_bytes) {
  const int64_t count = buffer.elements();
  if (!buffer.tile || buffer.is_operand || count > kLongestPadded) return count;
  const int64_t lanes = std::min<int64_t>(vector_bytes / size_of(buffer.element), next_power_of_two(count));
  return cdiv(count, lanes) * lanes;
}

std::vector<NestPlan> plan_nest(nest::Program& program, const nest::Nest& nest, int vector_bytes,
                                LoadCounts& counts) {
  const std::optional<int> axis = choose_vector_axis(program, nest);
  const bool keeps_axis =
      nest.effect == Effect::Reduce && axis && (nest.reduced & nest::axis_bit(*axis)) == 0;
  const std::vector<nest::Nest> parts =
      keeps_axis ? accumulate_in_tile(program.builder, nest) : std::vector{nest};
  std::vector<NestPlan> plans;
  plans.reserve(parts.size());
  for (const nest::Nest& part : parts) plans.push_back(Planner(program, part, axis, vector_bytes).take());
  if (axis && !plans.back().enqueues_updates)
    plan_next_rows(program, parts.back(), *plans.back().vector, counts);
  return plans;
}

}  // namespace tilewright::detail::cpu
