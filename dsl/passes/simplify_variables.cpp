#include "dsl/passes/simplify_variables.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace tilewright::detail {
namespace {

using ir::Node;
using ir::Opcode;

// Of a variable's writes, one in so many stays. Longer chains would make nests that are slow to compile.
constexpr int kWritesForANest = 32;

std::map<const Node*, std::vector<Node*>> writes_by_variable(const ir::Function& function) {
  std::map<const Node*, std::vector<Node*>> writes;
  ir::walk(function.body, [&](Node& node) {
    if (node.opcode == Opcode::Write) writes[node.operands[0]].push_back(&node);
  });
  return writes;
}

void collect_straight_line_variables(const ir::Region& region,
                                     std::map<const Node*, std::vector<Node*>>& writes,
                                     std::set<const Node*>& found) {
  const std::set<const Node*> here(region.begin(), region.end());
  for (const Node* node : region) {
    for (const ir::Region& inner : node->regions) collect_straight_line_variables(inner, writes, found);
    if (node->opcode != Opcode::Variable) continue;
    if (std::ranges::all_of(writes[node], [&](const Node* write) { return here.contains(write); }))
      found.insert(node);
  }
}

// If `write` is `variable = variable + scalar`: the read and the scalar.
std::optional<std::pair<Node*, Node*>> uniform_step(const Node& write) {
  const Node& sum = *write.operands[1];
  const bool adds = sum.opcode == Opcode::Offset || (sum.opcode == Opcode::Map && sum.op == Op::Add);
  if (!adds) return std::nullopt;
  Node* read = sum.operands[0];
  const Node& step = *sum.operands[1];
  const bool reads_itself = read->opcode == Opcode::Read && read->operands[0] == write.operands[0];
  if (!reads_itself || step.opcode != Opcode::Broadcast || !step.operands[0]->type.shape.empty())
    return std::nullopt;
  return std::pair(read, step.operands[0]);
}

class StepFactoring {
 public:
  explicit StepFactoring(ir::Function& function) : function_(function) {
    const auto writes = writes_by_variable(function);
    for (const auto& [variable, its_writes] : writes) {
      const ir::Type& type = variable->type;
      if (type.shape.empty() || (!type.pointer && type.element != DType::I64)) continue;
      if (!std::ranges::all_of(its_writes,
                               [](const Node* write) { return uniform_step(*write).has_value(); }))
        continue;
      first_values_[variable] = variable->operands[0];
      for (const Node* write : its_writes) steps_[write] = *uniform_step(*write);
    }
  }

  void rewrite(ir::Region& region) {
    ir::Region rewritten;
    for (Node* node : region) {
      rewrite(*node, rewritten);
      rewritten.push_back(node);
      for (ir::Region& inner : node->regions) rewrite(inner);
    }
    region = std::move(rewritten);
  }

 private:
  // Changes `node` in place, and appends the nodes that it now needs to `before`.
  void rewrite(Node& node, ir::Region& before) {
    const ir::Type scalar{DType::I64};
    const auto add = [&](Node fresh) {
      fresh.where = node.where;
      return before.emplace_back(function_.add(std::move(fresh)));
    };
    if (first_values_.contains(&node)) {
      node.type = scalar;
      node.operands = {add({Opcode::Constant, scalar})};
    } else if (node.opcode == Opcode::Read && first_values_.contains(node.operands[0])) {
      Node* distance = distances_[&node] = add({Opcode::Read, scalar, node.operands});
      node.operands = {first_values_[node.operands[0]],
                       add({Opcode::Broadcast, {DType::I64, false, node.type.shape}, {distance}})};
      node.opcode = node.type.pointer ? Opcode::Offset : Opcode::Map;
      node.op = Op::Add;
    } else if (steps_.contains(&node)) {
      const auto [read, step] = steps_[&node];
      node.type = scalar;
      node.operands[1] = add(
          {.opcode = Opcode::Map, .type = scalar, .operands = {distances_.at(read), step}, .op = Op::Add});
    }
  }

  ir::Function& function_;
  std::map<const Node*, Node*> first_values_;             // by variable
  std::map<const Node*, std::pair<Node*, Node*>> steps_;  // by write
  std::map<const Node*, Node*> distances_;                // by what was a read
};

}  // namespace

void forward_variables(ir::Function& function) {
  auto writes = writes_by_variable(function);
  std::set<const Node*> forwarded;
  collect_straight_line_variables(function.body, writes, forwarded);

  std::map<const Node*, Node*> latest;       // by variable; null where the variable itself has it
  std::map<const Node*, Node*> replacement;  // by read
  std::map<const Node*, int> counts;         // of writes, by variable
  std::set<const Node*> dropped;
  ir::walk(function.body, [&](Node& node) {
    for (Node*& operand : node.operands) {
      if (const auto found = replacement.find(operand); found != replacement.end()) operand = found->second;
    }
    if (forwarded.contains(&node)) latest[&node] = node.operands[0];
    if (node.operands.empty() || !forwarded.contains(node.operands[0])) return;
    Node*& value = latest[node.operands[0]];
    if (node.opcode == Opcode::Read && value != nullptr) replacement[&node] = value;
    if (node.opcode != Opcode::Write) return;
    value = ++counts[node.operands[0]] % kWritesForANest == 0 ? nullptr : node.operands[1];
    if (value != nullptr) dropped.insert(&node);
  });
  const auto drop = [&](ir::Region& region) {
    std::erase_if(region, [&](const Node* node) { return dropped.contains(node); });
  };
  drop(function.body);
  ir::walk(function.body, [&](Node& node) { std::ranges::for_each(node.regions, drop); });
}

void factor_uniform_steps(ir::Function& function) { StepFactoring(function).rewrite(function.body); }

}  // namespace tilewright::detail
