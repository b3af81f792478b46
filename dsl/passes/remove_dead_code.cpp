#include "dsl/passes/remove_dead_code.hpp"

namespace tilewright::detail {
namespace {

using ir::Node;
using ir::Opcode;

void sweep(ir::Region& region, const std::vector<bool>& live) {
  std::erase_if(region, [&](const Node* node) { return !live[node->id]; });
  for (Node* node : region) {
    for (ir::Region& inner : node->regions) sweep(inner, live);
  }
}

}  // namespace

void remove_dead_code(ir::Function& function) {
  std::vector<const Node*> pending;
  std::vector<std::vector<const Node*>> writes(function.nodes.size());  // by variable
  ir::walk(function.body, [&](const Node& node) {
    if (node.opcode == Opcode::Write) writes[node.operands[0]->id].push_back(&node);
    if (node.has_effect() || node.opcode >= Opcode::For) pending.push_back(&node);
  });

  std::vector<bool> live(function.nodes.size());
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (live[node->id]) continue;
    live[node->id] = true;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    pending.insert(pending.end(), writes[node->id].begin(), writes[node->id].end());
  }
  sweep(function.body, live);
}

}  // namespace tilewright::detail
