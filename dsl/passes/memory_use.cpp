#include "dsl/passes/memory_use.hpp"

#include <algorithm>
#include <numeric>

namespace tilewright::detail {

using ir::Node;
using ir::Opcode;

MemoryUse::MemoryUse(const ir::Function& function)
    : origins_(function.nodes.size(), -1),
      parents_(function.parameters.size()),
      uses_(function.parameters.size()),
      used_(function.nodes.size()) {
  std::iota(parents_.begin(), parents_.end(), 0);
  ir::walk(function.body, [&](const Node& node) {
    for (const Node* operand : node.operands) used_[operand->id] = true;
    if (node.type.pointer) trace_origin(node);
  });
  ir::walk(function.body, [&](const Node& node) {
    if (node.opcode != Opcode::Load && !node.writes_memory()) return;
    const bool is_atomic = node.opcode == Opcode::AtomicAdd;
    Use& use = uses_[buffer_of(*node.operands[0])];
    use.written |= node.writes_memory();
    use.observed |= !is_atomic || is_used(node);
    orders_memory_ |= is_atomic && static_cast<MemoryOrder>(node.attribute) != MemoryOrder::Relaxed;
  });
}

void MemoryUse::trace_origin(const Node& node) {
  int& origin = origins_[node.id];
  if (node.opcode == Opcode::Parameter) origin = static_cast<int>(node.attribute);
  for (const Node* operand : node.operands) {
    if (!operand->type.pointer) continue;
    if (origin < 0) origin = origins_[operand->id];
    parents_[buffer_of(*operand)] = buffer_of(origin);
  }
}

int MemoryUse::buffer_of(int parameter) const {
  return parents_[parameter] == parameter ? parameter : buffer_of(parents_[parameter]);
}

bool MemoryUse::allows_merging(int parameter) const {
  const bool stands_alone = parents_[parameter] == parameter && std::ranges::count(parents_, parameter) == 1;
  return stands_alone && uses_[parameter].written && !uses_[parameter].observed && !orders_memory_;
}

}  // namespace tilewright::detail
