// Parameters, constants, positions and element-wise operations.
#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

// A count too large for `type` must still shift every bit out, so it is capped before it is converted.
Node* shift_count(Node* count, DType type) {
  if (size_of(count->type.element) <= size_of(type) && !is_signed_integer(count->type.element)) {
    return converted(count, type);
  }
  if (size_of(type) == 8) return converted(count, type);
  return converted(map_node(Op::Minimum, {converted(count, DType::U64), constant_node(DType::U64, 64)}),
                   type);
}

// `node` without the aranges that are added into it: the start of each of its runs.
Node* run_starts(Node* node) {
  if (node->type.shape.empty()) return node;
  if (node->opcode == Opcode::Arange)
    return stretched(integer(node->attribute), node->type.shape, "multiple_of");
  const bool adds = node->opcode == Opcode::Map && node->op == Op::Add;
  if (!adds && node->opcode != Opcode::Broadcast && node->opcode != Opcode::ExpandDims) return node;
  Node copy = *node;
  for (Node*& operand : copy.operands) operand = run_starts(operand);
  return tracer().add(std::move(copy));
}

Value grid_query(Opcode opcode, int64_t axis, Location where) {
  Tracer& t = Tracer::current(where);
  if (axis < 0 || axis > 2) t.reject("{}: axis is {}, but a grid has axes 0, 1 and 2", opcode, axis);
  return t.value_of(t.add({.opcode = opcode, .type = {DType::I64}, .attribute = axis}));
}

}  // namespace

Value parameter(int position) { return tracer().value_of(tracer().parameter(position)); }
bool is_present(int position) { return tracer().binding(position) != kAbsent; }
Word constexpr_value(int position) { return tracer().binding(position); }

Value constant(DType type, Word word, Location where) {
  const Tracer& t = Tracer::current(where);
  return t.value_of(constant_node(type, word));
}

Value literal(DType own, Word word, DType type, Location where) {
  const Tracer& t = Tracer::current(where);
  if (is_integer(type) && !is_representable(word, own, type)) {
    t.reject("{} does not fit in {}, the type of the tile that it meets; cast one of them",
             word_text(own, word), type);
  }
  return constant(type, convert_word(word, own, type), where);
}

Value program_id(int64_t axis, Location where) { return grid_query(Opcode::ProgramId, axis, where); }
Value num_programs(int64_t axis, Location where) { return grid_query(Opcode::NumPrograms, axis, where); }

Value arange(int64_t start, int64_t end, Location where) {
  Tracer& t = Tracer::current(where);
  int64_t extent = 0;
  if (__builtin_sub_overflow(end, start, &extent) || extent < 1) {
    t.reject("arange({}, {}): the end must lie beyond the start, by at most {}", start, end,
             kMaxTileElements);
  }
  return t.value_of(
      t.add({.opcode = Opcode::Arange, .type = {DType::I64, false, {extent}}, .attribute = start}));
}

Value map(Op op, DType type, std::initializer_list<Value> operands, Location where) {
  Tracer& t = Tracer::current(where);
  Nodes nodes;
  for (const Value operand : operands) {
    Node* node = t.node_of(operand);
    if (op == Op::Where && nodes.empty()) {
      nodes.push_back(node);
    } else if ((op == Op::Shl || op == Op::Shr) && !nodes.empty()) {
      nodes.push_back(shift_count(node, type));
    } else {
      nodes.push_back(converted(node, type));
    }
  }
  return t.value_of(op == Op::Cast ? nodes[0] : map_node(op, std::move(nodes)));
}

Value keep(Value tile, Location where) {
  Tracer& t = Tracer::current(where);
  return t.value_of(kept(t.node_of(tile)));
}

Value bitcast(Value tile, DType type, Location where) {
  Tracer& t = Tracer::current(where);
  return t.value_of(reinterpreted(t.node_of(tile), type));
}

Value multiple_of(Value tile, int64_t divisor, Location where) {
  Tracer& t = Tracer::current(where);
  if (divisor < 1) t.reject("multiple_of: the divisor is {}, but must be at least 1", divisor);
  Node* node = converted(t.node_of(tile), DType::I64);
  Node* starts = run_starts(node);
  Node* steps = apply(Op::Sub, node, starts);
  Node* promised = apply(Op::Add, t.add({Opcode::MultipleOf, node->type, {starts}, divisor}), steps);
  return t.value_of(converted(promised, t.node_of(tile)->type.element));
}

Value offset(Value pointer, Value elements, bool backwards, Location where) {
  Tracer& t = Tracer::current(where);
  Node* distance = converted(t.node_of(elements), DType::I64);
  return t.value_of(offset_node(t.node_of(pointer), backwards ? map_node(Op::Neg, {distance}) : distance));
}

}  // namespace tilewright::detail::trace
