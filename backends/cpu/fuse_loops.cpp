#include "backends/cpu/fuse_loops.hpp"

#include <algorithm>

namespace tilewright::detail::cpu {
namespace {

bool stores_one_row(const NestPlan& plan) {
  return plan.nest.effect == nest::Effect::Store && plan.guards.empty() && plan.loops.empty() &&
         plan.vector && plan.is_whole_row() && plan.vector->target->offsets == nullptr;
}

// Whether each step of `other` touches, of what `writer` stores, only what the same step stores.
bool keeps_step(const nest::Program& program, const NestPlan& writer, const NestPlan& other) {
  const Row& written = writer.vector->target->row;
  const auto is_apart = [&](int64_t buffer) {
    return program.buffers[buffer].alias_class != program.buffers[written.buffer].alias_class;
  };
  const auto is_same = [&](const AccessPlan& access) {
    return access.offsets == nullptr && access.row == written;
  };
  const VectorPlan& vector = *other.vector;
  return (is_apart(vector.target->row.buffer) || is_same(*vector.target)) &&
         std::ranges::all_of(other.nest.loads(), [&](nest::Expr load) {
           return is_apart(load->number) || (vector.loads.contains(load) && is_same(vector.loads.at(load)));
         });
}

}  // namespace

size_t count_fused(const nest::Program& program, std::span<const NestPlan> plans) {
  if (!stores_one_row(plans[0])) return 1;
  size_t count = 1;
  int64_t loads = std::ssize(plans[0].nest.loads());
  for (; count < std::min<size_t>(plans.size(), kMostFusedNests) && stores_one_row(plans[count]); ++count) {
    const NestPlan& next = plans[count];
    const auto suits = [&](const NestPlan& earlier) {
      return earlier.width() == next.width() && earlier.vector->lanes == next.vector->lanes &&
             keeps_step(program, earlier, next) && keeps_step(program, next, earlier);
    };
    loads += std::ssize(next.nest.loads());
    if (loads > kMostInlinedLoads / 2 || !std::ranges::all_of(plans.first(count), suits)) break;
  }
  return count;
}

}  // namespace tilewright::detail::cpu
