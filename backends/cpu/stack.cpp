#include "backends/cpu/stack.hpp"

#include "backends/cpu/nest_plan.hpp"
#include "backends/cpu/tuning.hpp"

namespace tilewright::detail::cpu {

StackPlan plan_stack(const nest::Program& program, int vector_bytes,
                     const std::set<const nest::Statement*>& fused) {
  std::vector<int> touched;
  const auto live = nest::find_live_ranges(program.body, [&](const nest::Statement& statement) {
    if (!fused.contains(&statement)) touched.clear();
    for (const auto& some : {statement.read_buffers(), statement.written_buffers()})
      touched.insert(touched.end(), some.begin(), some.end());
    return touched;
  });
  StackPlan plan;
  std::vector<nest::Allocation> shared;
  for (int number = 0; number < std::ssize(program.buffers); ++number) {
    const nest::Buffer& buffer = program.buffers[number];
    if (!buffer.is_private()) continue;
    plan.room[number] = padded_elements(buffer, vector_bytes);
    nest::Allocation& own = plan.allocations.emplace_back(nest::allocation_of(buffer));
    if (own.bytes < kSmallestSharedTile || plan.room[number] > buffer.elements() || !live.contains(number)) {
      plan.bytes += own.bytes;
      continue;
    }
    own.alignment = kCacheLine;
    own.live = live.at(number);
    shared.push_back(own);
    plan.offsets[number] = 0;
  }
  plan.bytes += plan.arena_bytes = nest::assign_offsets(shared);
  for (auto own = shared.begin(); auto& [number, offset] : plan.offsets) offset = own++->offset;
  return plan;
}

}  // namespace tilewright::detail::cpu
