// The invariants of the tile IR, checked after tracing and after the passes.
#include <algorithm>

#include "dsl/ir/ir.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::ir {
namespace {

bool broadcasts(const Shape& from, const Shape& to) {
  const int lead = to.size() - from.size();
  for (int axis = 0; lead >= 0 && axis < from.size(); ++axis) {
    if (from[axis] != 1 && from[axis] != to[lead + axis]) return false;
  }
  return lead >= 0;
}

Type with_shape(Type type, const Shape& shape) {
  type.shape = shape;
  return type;
}

std::pair<Type, Type> factors(const Node& product, const Type& first) {
  const Shape& shape = product.type.shape;
  return {with_shape(first, {shape[0], first.shape[1]}), with_shape(first, {first.shape[1], shape[1]})};
}

// The operand types that a node's own type and attribute call for.
std::vector<Type> expected_operands(const Node& node, const Function& function) {
  const Shape& shape = node.type.shape;
  const Type mask{DType::Bool, false, shape};
  const Type index{DType::I64, false, shape};
  const Type pointer{node.type.element, true, shape};
  const Type first = node.operands.empty() ? Type{} : node.operands[0]->type;
  switch (node.opcode) {
    case Opcode::ExpandDims: {
      Shape inner = shape;
      inner.erase(static_cast<int>(node.attribute));
      return {with_shape(node.type, inner)};
    }
    case Opcode::Broadcast:
      return {with_shape(node.type, broadcasts(first.shape, shape) ? first.shape : shape)};
    case Opcode::Map: {
      if (node.op == Op::Where) return {mask, node.type, node.type};
      const bool keeps_type = node.op < Op::Bitcast && info(node.op).domain != Domain::Ordered;
      return std::vector<Type>(info(node.op).arity,
                               keeps_type ? node.type : Type{first.element, false, shape});
    }
    case Opcode::Offset: return {pointer, index};
    case Opcode::Gather: {
      std::vector<Type> types(1 + first.shape.size(), index);
      types[0] = with_shape(node.type, first.shape);
      return types;
    }
    case Opcode::Scan: {
      const Combiner& combiner = function.scans.at(node.attribute).combiner;
      std::vector<Type> types;
      types.reserve(node.operands.size());
      for (const Node* result : combiner.results) types.push_back(with_shape(result->type, shape));
      while (types.size() < node.operands.size())
        types.push_back(with_shape(node.operands[types.size()]->type, {}));
      return types;
    }
    case Opcode::Dot: {
      const auto [a, b] = factors(node, first);
      return {a, b, node.type};
    }
    case Opcode::Accumulate: {
      const auto [a, b] = factors(node, node.operands.at(1)->type);
      return {node.type, a, b};
    }
    case Opcode::Field: return {with_shape(first, shape)};
    case Opcode::Reduce: return {with_shape(node.type, first.shape)};
    case Opcode::Load: return {pointer, mask, node.type};
    case Opcode::Prefetch: return {pointer};
    case Opcode::Atomic:
      if (node.op == Op::Replace && node.operands.size() == 4) return {pointer, node.type, mask, node.type};
      [[fallthrough]];
    case Opcode::Store: return {pointer, node.type, mask};
    case Opcode::Print:
    case Opcode::Check: {
      std::vector<Type> types{mask};
      for (const DType shown : function.messages.at(node.attribute).types)
        types.push_back({shown, false, shape});
      return types;
    }
    case Opcode::MultipleOf:
    case Opcode::Keep:
    case Opcode::Stage:
    case Opcode::Sort:
    case Opcode::Variable:
    case Opcode::Read: return {node.type};
    case Opcode::Write: return {node.type, node.type};
    case Opcode::For: return {index, index, index};
    case Opcode::If: return {Type{DType::Bool}};
    default: return {};
  }
}

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), visible_(function.nodes.size()) {}

  void verify(const Region& region, bool in_loop) {
    for (const Node* node : region) {
      verify_operands(*node);
      expect((node->opcode != Opcode::Break && node->opcode != Opcode::Continue) || in_loop, *node,
             "stands outside any loop");
      visible_[node->id] = true;
      for (const Region& inner : node->regions) verify(inner, in_loop || node->opcode != Opcode::If);
      if (!node->regions.empty()) visible_[node->id] = false;
    }
    for (const Node* node : region) visible_[node->id] = false;
  }

 private:
  void verify_operands(const Node& node) const {
    const std::vector<Type> expected = expected_operands(node, function_);
    expect(expected.size() == node.operands.size(), node, "has the wrong number of operands");
    for (size_t i = 0; i < expected.size(); ++i) {
      const Node& operand = *node.operands[i];
      const bool wants_variable = i == 0 && (node.opcode == Opcode::Read || node.writes_variable());
      expect(visible_[operand.id], node, "uses a value that is not defined there");
      expect(operand.type == expected[i], node, "has an operand of the wrong type");
      expect((operand.opcode == Opcode::Variable) == wants_variable, node,
             "confuses a variable with a value");
    }
  }

  void expect(bool holds, const Node& node, const char* fault) const {
    if (!holds) fail(ErrorKind::Internal, "invalid IR: %{} {}\n{}", node.id, fault, print(function_));
  }

  const Function& function_;
  std::vector<bool> visible_;
};

}  // namespace

void verify(const Function& function) { Verifier(function).verify(function.body, false); }

}  // namespace tilewright::detail::ir
