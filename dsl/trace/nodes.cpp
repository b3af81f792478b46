#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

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

}  // namespace

Nodes nodes_of(const Values& values) {
  Nodes nodes;
  for (const Value value : values) nodes.push_back(tracer().node_of(value));
  return nodes;
}

Values values_of(const Nodes& nodes) {
  Values values;
  for (const Node* node : nodes) values.push_back(tracer().value_of(node));
  return values;
}

Node* constant_node(DType type, Word word) {
  return tracer().add({.opcode = Opcode::Constant, .type = {type}, .attribute = word});
}

Node* converted(Node* node, DType type) {
  if (node->type.element == type || node->type.pointer) return node;
  if (node->opcode == Opcode::Constant) {
    return constant_node(type, convert_word(node->attribute, node->type.element, type));
  }
  return tracer().add(
      {.opcode = Opcode::Map, .type = {type, false, node->type.shape}, .operands = {node}, .op = Op::Cast});
}

Node* reinterpreted(Node* node, DType type) {
  const DType from = node->type.element;
  if (from == type || (is_integer(from) && is_integer(type))) return converted(node, type);
  return tracer().add({.opcode = Opcode::Map,
                       .type = {type, false, node->type.shape},
                       .operands = {node},
                       .op = Op::Bitcast});
}

void expect_same_pointee(const Node* a, const Node* b) {
  if (a->type.pointer && a->type.element != b->type.element)
    tracer().reject("one pointer cannot choose between tensors of {} and {}", a->type.element,
                    b->type.element);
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

Node* map_node(Op op, Nodes operands) {
  if (op == Op::Where) expect_same_pointee(operands[1], operands[2]);
  operands = broadcast_together(std::move(operands), to_string(op));
  ir::Type type = operands.back()->type;
  type.element = result_type(op, type.element);
  return tracer().add({.opcode = Opcode::Map, .type = type, .operands = std::move(operands), .op = op});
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

Node* kept(Node* node) {
  return node->is_recomputed() || !node->is_pure() ? tracer().add({Opcode::Keep, node->type, {node}}) : node;
}

Node* position_along(int axis, const Shape& shape) {
  Value position = arange(0, shape[axis], {});
  for (int after = axis + 1; after < shape.size(); ++after) position = expand_dims(position, -1, {});
  return stretched(tracer().node_of(position), shape, "arange");
}

Nodes positions(const Shape& shape) {
  Nodes nodes;
  for (int axis = 0; axis < shape.size(); ++axis) nodes.push_back(position_along(axis, shape));
  return nodes;
}

Node* row_major_offset(const Nodes& indices, const Shape& shape) {
  Node* offset = integer(0);
  for (int axis = 0; axis < shape.size(); ++axis)
    offset = apply(Op::Add, apply(Op::Mul, offset, shape[axis]), indices[axis]);
  return offset;
}

Node* gather_node(Node* tile, Nodes indices, const Shape& shape) {
  if (tile->type.shape.empty()) return stretched(tile, shape, "gather");
  for (Node*& index : indices) index = stretched(index, shape, "gather");
  indices.insert(indices.begin(), tile);
  Node* result = tracer().add({Opcode::Gather, {tile->type.element, tile->type.pointer, shape}, indices});
  // Only a nest can read a tile, but a scalar is used outside nests too.
  return shape.empty() ? kept(result) : result;
}

Node* gather_along(int axis, Node* tile, Node* index) {
  Nodes indices = positions(index->type.shape);
  indices[axis] = index;
  return gather_node(tile, indices, index->type.shape);
}

}  // namespace tilewright::detail::trace
