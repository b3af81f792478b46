// The language's operations as IR: this is where conversions and broadcasts become explicit.
#include <algorithm>

#include "dsl/trace/tracer.hpp"

namespace tilewright::detail::trace {
namespace {

using ir::Node;
using ir::Opcode;
using Nodes = std::vector<Node*>;
using Role = ir::Parameter::Role;

Tracer& tracer() { return Tracer::current(); }

Node* constant_node(DType type, Word word) {
  return tracer().add({.opcode = Opcode::Constant, .type = {type}, .attribute = word});
}

Node* converted(Node* node, DType type) {
  if (node->type.element == type) return node;
  if (node->opcode == Opcode::Constant) {
    return constant_node(type, convert_word(node->attribute, node->type.element, type));
  }
  return tracer().add(
      {.opcode = Opcode::Map, .type = {type, false, node->type.shape}, .operands = {node}, .op = Op::Cast});
}

// NumPy's rule: shapes align at their last axes, and an extent of 1 stretches.
std::optional<Shape> joint_shape(Shape a, Shape b) {
  while (a.size() < b.size()) a.insert(0, 1);
  while (b.size() < a.size()) b.insert(0, 1);
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != a[axis]) return std::nullopt;
  }
  return a;
}

Node* stretched(Node* node, const Shape& shape, std::string_view operation) {
  if (node->type.shape == shape) return node;
  if (joint_shape(node->type.shape, shape) != shape) {
    tracer().reject("{}: shape {} does not broadcast to {}", operation, node->type.shape, shape);
  }
  return tracer().add({Opcode::Broadcast, {node->type.element, node->type.pointer, shape}, {node}});
}

Nodes broadcast_together(Nodes nodes, std::string_view operation) {
  Shape shape;
  for (const Node* node : nodes) {
    const std::optional<Shape> joint = joint_shape(shape, node->type.shape);
    if (!joint) tracer().reject("{}: shapes {} and {} do not broadcast", operation, shape, node->type.shape);
    shape = *joint;
  }
  for (Node*& node : nodes) node = stretched(node, shape, operation);
  return nodes;
}

// Of operands that have their types already.
Node* map_node(Op op, Nodes operands) {
  operands = broadcast_together(std::move(operands), to_string(op));
  ir::Type type = operands.back()->type;
  type.element = result_type(op, type.element);
  return tracer().add({.opcode = Opcode::Map, .type = type, .operands = std::move(operands), .op = op});
}

// A count too large for `type` must still shift every bit out, so it is capped before it is converted.
Node* shift_count(Node* count, DType type) {
  if (size_of(count->type.element) <= size_of(type) && !is_signed_integer(count->type.element)) {
    return converted(count, type);
  }
  if (size_of(type) == 8) return converted(count, type);
  return converted(map_node(Op::Minimum, {converted(count, DType::U64), constant_node(DType::U64, 64)}),
                   type);
}

Node* offset_node(Node* pointer, Node* elements) {
  Nodes operands = broadcast_together({pointer, elements}, "pointer + offset");
  return tracer().add({Opcode::Offset, operands[0]->type, operands});
}

int checked_axis(int64_t axis, int count, std::string_view operation) {
  if (axis < -count || axis >= count) {
    tracer().reject("{}: axis is {}, but must be from {} to {}", operation, axis, -count, count - 1);
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

Value grid_query(Opcode opcode, int64_t axis, Location where) {
  Tracer& t = Tracer::current(where);
  if (axis < 0 || axis > 2) t.reject("{}: axis is {}, but a grid has axes 0, 1 and 2", opcode, axis);
  return t.value_of(t.add({.opcode = opcode, .type = {DType::I64}, .attribute = axis}));
}

Node* view_property(Value data, Role role, int dim, std::string_view operation) {
  const int position = tracer().position_of(data);
  const Word binding = tracer().binding(position);
  const int axis = checked_axis(dim, detail::view_rank(binding), operation);
  if (role == Role::Stride && has_unit_stride(binding, axis)) return constant_node(DType::I64, 1);
  return tracer().parameter(position, role, axis);
}

}  // namespace

Value parameter(int position) { return tracer().value_of(tracer().parameter(position, Role::Pointer)); }
Word constexpr_value(int position) { return tracer().binding(position); }
int view_rank(int position) { return detail::view_rank(tracer().binding(position)); }

Value view_size(Value data, int dim, Location where) {
  return Tracer::current(where).value_of(view_property(data, Role::Size, dim, "View::size"));
}

Value view_stride(Value data, int dim, Location where) {
  return Tracer::current(where).value_of(view_property(data, Role::Stride, dim, "View::stride"));
}

Value view_at(Value data, std::initializer_list<Value> indices) {
  Tracer& t = tracer();
  const int rank = view_rank(t.position_of(data));
  if (std::ssize(indices) != rank)
    t.reject("View::at: {} indices for a view of rank {}", indices.size(), rank);
  Node* pointer = t.node_of(data);
  int dim = 0;
  for (const Value index : indices) {
    Node* stride = view_property(data, Role::Stride, dim++, "View::at");
    pointer = offset_node(pointer, map_node(Op::Mul, {converted(t.node_of(index), DType::I64), stride}));
  }
  return t.value_of(pointer);
}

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

Value expand_dims(Value tile, int64_t axis, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(tile);
  ir::Type type = node->type;
  const int position = checked_axis(axis, type.shape.size() + 1, "expand_dims");
  type.shape.insert(position, 1);
  return t.value_of(t.add({Opcode::ExpandDims, type, {node}, position}));
}

Value broadcast_to(Value tile, const Shape& shape, Location where) {
  Tracer& t = Tracer::current(where);
  return t.value_of(stretched(t.node_of(tile), shape, "broadcast_to"));
}

Shape shape_of(Value tile, Location where) { return Tracer::current(where).node_of(tile)->type.shape; }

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

Value offset(Value pointer, Value elements, bool backwards, Location where) {
  Tracer& t = Tracer::current(where);
  Node* distance = converted(t.node_of(elements), DType::I64);
  return t.value_of(offset_node(t.node_of(pointer), backwards ? map_node(Op::Neg, {distance}) : distance));
}

Value reduce(Op op, DType type, Value tile, std::optional<int64_t> axis, Location where) {
  Tracer& t = Tracer::current(where);
  // Nothing is reduced in fewer than 32 bits, so a sum of 16-bit floats is rounded once.
  const DType working = size_of(type) >= 4 ? type : is_floating(type) ? DType::F32 : DType::I32;
  Node* input = converted(t.node_of(tile), working);
  Shape shape;
  int64_t axes = (1 << input->type.shape.size()) - 1;
  if (axis) {
    const int position = checked_axis(*axis, input->type.shape.size(), "reduction");
    shape = input->type.shape;
    shape.erase(position);
    axes = 1 << position;
  }
  Node* result = axes == 0 ? input : t.add({Opcode::Reduce, {working, false, shape}, {input}, axes, op});
  return t.value_of(converted(result, type));
}

Value load(Value pointer, Value mask, Value other, Location where) {
  Tracer& t = Tracer::current(where);
  const DType type = t.node_of(pointer)->type.element;
  Nodes operands =
      broadcast_together({t.node_of(pointer), t.node_of(mask), converted(t.node_of(other), type)}, "load");
  return t.value_of(t.add({Opcode::Load, operands[2]->type, operands}));
}

void store(Value pointer, Value value, Value mask, Location where) {
  Tracer& t = Tracer::current(where);
  Node* address = t.node_of(pointer);
  Node* stored = stretched(converted(t.node_of(value), address->type.element), address->type.shape, "store");
  t.add({Opcode::Store,
         stored->type,
         {address, stored, stretched(t.node_of(mask), address->type.shape, "store")}});
}

Value atomic_add(Value pointer, Value value, Value mask, MemoryOrder order, Location where) {
  Tracer& t = Tracer::current(where);
  const DType type = t.node_of(pointer)->type.element;
  Nodes operands = broadcast_together(
      {t.node_of(pointer), converted(t.node_of(value), type), t.node_of(mask)}, "atomic_add");
  return t.value_of(t.add({Opcode::AtomicAdd, operands[1]->type, operands, static_cast<int64_t>(order)}));
}

void check(Value condition, std::string_view message, std::initializer_list<Value> values, Location where) {
  Tracer& t = Tracer::current(where);
  ir::Check check{std::string(message), {}, where};
  Nodes operands{t.node_of(condition)};
  for (const Value value : values) {
    operands.push_back(t.node_of(value));
    check.types.push_back(operands.back()->type.element);
  }
  operands = broadcast_together(std::move(operands), "check");
  t.add({Opcode::Check, operands[0]->type, operands, t.add_check(std::move(check))});
}

Value declare(Value initial, DType type, Location where) {
  Tracer& t = Tracer::current(where);
  Node* value = converted(t.node_of(initial), type);
  return t.value_of(t.add({Opcode::Variable, value->type, {value}}));
}

Value read(Value variable, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(variable);
  return t.value_of(t.add({Opcode::Read, node->type, {node}}));
}

void write(Value variable, Value value, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(variable);
  Node* written = converted(t.node_of(value), node->type.element);
  t.add({Opcode::Write, node->type, {node, stretched(written, node->type.shape, "assignment to this Var")}});
}

Value begin_for(Value start, Value end, Value step, Location where) {
  Tracer& t = Tracer::current(where);
  Nodes operands;
  for (const Value bound : {start, end, step}) operands.push_back(converted(t.node_of(bound), DType::I64));
  if (operands[2]->opcode == Opcode::Constant && operands[2]->attribute == 0)
    t.reject("range: the step is 0");
  Node* loop = t.add({Opcode::For, {DType::I64}, operands});
  t.open(loop);
  return t.value_of(loop);
}

void begin_loop(Location where) {
  Tracer& t = Tracer::current(where);
  t.open(t.add({Opcode::Loop}));
}

Value begin_if(Value condition, Location where) {
  Tracer& t = Tracer::current(where);
  Node* branch = t.add({Opcode::If, {}, {t.node_of(condition)}});
  t.open(branch);
  return t.value_of(branch);
}

void begin_else(Value branch, Location where) {
  Tracer& t = Tracer::current(where);
  t.open(t.fresh_branch(branch));
}

void end_region() { tracer().close(); }

void abandon_region(Location where) noexcept { tracer().abandon(where); }

void break_loop(Location where) {
  Tracer& t = Tracer::current(where);
  if (!t.in_loop()) t.reject("break_ stands outside any tl::range or tl::while_");
  t.add({Opcode::Break});
}

void return_from_program(Location where) { Tracer::current(where).add({Opcode::Return}); }

}  // namespace tilewright::detail::trace
