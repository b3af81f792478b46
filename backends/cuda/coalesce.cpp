#include "backends/cuda/coalesce.hpp"

#include <algorithm>

#include "backends/cuda/dialect.hpp"
#include "backends/runtime/alignment_groups.hpp"
#include "dsl/nest/access.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Effect;
using nest::Expr;
using nest::Nest;
using nest::Place;

// An axis along which the target may repeat: it is loaded or divided, or does not change at all.
std::optional<int> find_run_axis(const nest::Program& program, const Nest& nest) {
  if (!program.merges(nest)) return std::nullopt;
  nest::Axes stepping = 0;
  for (const auto [atom, coefficient] : nest::Linear::of(nest.target->offset).terms) {
    if (atom->kind == nest::Kind::Index || (atom->is(Op::Mul) && !atom->reads_memory)) stepping |= atom->axes;
  }
  for (int axis = nest.extents.size() - 1; axis >= 0; --axis) {
    if (nest.extents[axis] > 1 && (stepping & nest::axis_bit(axis)) == 0) return axis;
  }
  return std::nullopt;
}

// Whether it stores a vector at loaded positions. Those often come in stretches, which neighbouring threads
// write in one transaction, and a thread with several neighbours of its own in one for each.
bool scatters(const nest::Program& program, const Nest& nest) {
  return nest.effect == Effect::Store && nest.extents.size() == 1 &&
         !program.buffers[nest.target->buffer].is_private() &&
         std::ranges::any_of(nest::Linear::of(nest.target->offset).terms, [](const nest::Linear::Term& term) {
           return term.atom->reads_memory && term.atom->varies_along(0);
         });
}

}  // namespace

int widest_access(nest::Program& program, const Place& place, int axis) {
  const nest::Buffer& buffer = program.buffers[place.buffer];
  const Expr origin = nest::contiguous_origin(program.builder, place.offset, axis);
  if (origin == nullptr) return 1;
  return static_cast<int>(std::min<int64_t>(
      origin->divisor, std::min(buffer.alignment, kMaxAccessBytes) / size_of(buffer.element)));
}

bool has_wide_form(const nest::Program& program, const Nest& nest) {
  if (nest.effect == Effect::Store) return true;
  return nest.effect == Effect::Atomic && nest.combine == Op::Add && !nest.old_value &&
         !program.buffers[nest.target->buffer].is_private();
}

bool is_computed_once(const nest::Program& program, const Nest& nest, const Place& place) {
  if (nest.old_value) return nest.old_value->buffer == place.buffer;
  return nest.target && nest.target->buffer == place.buffer &&
         std::ranges::any_of(nest.loads(),
                             [&](Expr load) { return program.buffers[load->number].may_change_meanwhile(); });
}

bool is_small_update(const nest::Program& program, const Nest& nest, int threads) {
  return nest.effect == Effect::Atomic && !nest.old_value && nest.extents.product() <= threads &&
         !program.buffers[nest.target->buffer].is_private();
}

LayoutPreference preferred_layout(nest::Program& program, const Nest& nest, int threads) {
  if (scatters(program, nest)) return {.main_axis = 0, .scatters = true};
  LayoutPreference preference{nest::main_axis(program.builder, nest)};
  if (!is_small_update(program, nest, threads)) preference.run_axis = find_run_axis(program, nest);
  if (!preference.main_axis) return preference;
  // The accesses that vary along the most axes move the most memory.
  std::pair<int, int> best{0, 1};
  for (const Place& place : nest.places()) {
    if (program.buffers[place.buffer].tile || !place.offset->varies_along(*preference.main_axis)) continue;
    best = std::max(
        best, {std::popcount(place.offset->axes), widest_access(program, place, *preference.main_axis)});
  }
  preference.vector = best.second;
  // A nest that works on buffered loads is as wide as they are.
  for (const Place& place : nest.places()) {
    if (best.first == 0 && shared_tile(program.buffers[place.buffer]) != nullptr)
      preference.vector = std::max(preference.vector, widest_access(program, place, *preference.main_axis));
  }
  // Narrow atomics that a wider layout sets apart would each cost a transaction.
  if (nest.effect == Effect::Atomic)
    preference.vector =
        has_wide_form(program, nest) ? widest_access(program, *nest.target, *preference.main_axis) : 1;
  return preference;
}

}  // namespace tilewright::detail::cuda
