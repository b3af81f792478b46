#include "dsl/passes/hoist_invariants.hpp"

#include <algorithm>
#include <set>

namespace tilewright::detail {
namespace {

using ir::Node;
using ir::Opcode;

void add_recomputed(const Node* node, std::set<const Node*>& nodes) {
  if (!node->is_recomputed() || !nodes.insert(node).second) return;
  for (const Node* operand : node->operands) add_recomputed(operand, nodes);
}

// Nothing traps, so it does no harm if the loop never runs.
void move_invariants(Node& loop, ir::Region& before) {
  std::set<const Node*> staying{&loop};  // whose value is the counter
  std::set<const Node*> multiplied;
  ir::walk(loop.regions[0], [&](const Node& node) {
    for (int side = 0; node.opcode == Opcode::Dot && side < 2; ++side)
      add_recomputed(node.operands[side], multiplied);
  });
  ir::Region rest;
  for (Node* node : loop.regions[0]) {
    const bool moves =
        node->is_recomputed() && (node->type.shape.empty() || multiplied.contains(node)) &&
        std::ranges::none_of(node->operands, [&](const Node* operand) { return staying.contains(operand); });
    (moves ? before : rest).push_back(node);
    if (!moves) staying.insert(node);
  }
  loop.regions[0] = std::move(rest);
}

void hoist(ir::Region& region) {
  ir::Region rewritten;
  for (Node* node : region) {
    for (ir::Region& inner : node->regions) hoist(inner);
    if (node->opcode == Opcode::For || node->opcode == Opcode::Loop) move_invariants(*node, rewritten);
    rewritten.push_back(node);
  }
  region = std::move(rewritten);
}

}  // namespace

void hoist_invariants(ir::Function& function) { hoist(function.body); }

}  // namespace tilewright::detail
