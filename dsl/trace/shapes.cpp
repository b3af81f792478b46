// Changes of shape. All but the first two are a Gather: index arithmetic that fuses into whatever uses it.
#include <algorithm>

#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

Shape with_extent(Shape shape, int axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

// `shape`, with its -1 replaced by what is left of `elements`.
Shape completed(Shape shape, int64_t elements) {
  const auto open = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (open == shape.size()) return shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis == open) continue;
    if (shape[axis] < 1 || elements % shape[axis] != 0) return shape;
    elements /= shape[axis];
  }
  return with_extent(shape, open, elements);
}

}  // namespace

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

Value reshape(Value tile, Shape shape, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(tile);
  const Shape from = node->type.shape;
  const auto is_extent = [&](int64_t extent) { return extent >= 1 && extent <= from.product(); };
  shape = completed(shape, from.product());
  __extension__ __int128 elements = 1;
  for (const int64_t extent : shape) elements *= is_extent(extent) ? extent : 0;
  if (elements != from.product())
    t.reject("reshape: shape {} has {} elements, which do not fill shape {}", from, from.product(), shape);
  if (shape == from) return tile;

  Node* offset = row_major_offset(positions(shape), shape);
  const Shape strides = row_major_strides(from);
  Nodes indices;
  for (int axis = 0; axis < from.size(); ++axis)
    indices.push_back(apply(Op::Mod, apply(Op::Div, offset, strides[axis]), from[axis]));
  return t.value_of(gather_node(node, indices, shape));
}

Value permute(Value tile, const Shape& axes, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(tile);
  const int rank = node->type.shape.size();
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(node->type.shape[checked_axis(axis, rank, "permute")]);
  Nodes indices(rank);
  for (int n = 0; n < rank; ++n) {
    Node*& index = indices[checked_axis(axes[n], rank, "permute")];
    if (index != nullptr) t.reject("permute: the order {} names an axis twice", axes);
    index = position_along(n, shape);
  }
  return t.value_of(gather_node(node, indices, shape));
}

Value flip(Value tile, int64_t axis, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(tile);
  const Shape& shape = node->type.shape;
  const int along = checked_axis(axis, shape.size(), "flip");
  return t.value_of(
      gather_along(along, node, apply(Op::Sub, integer(shape[along] - 1), position_along(along, shape))));
}

Value slice(Value tile, int64_t axis, int64_t start, int64_t stop, int64_t step, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(tile);
  const Shape& shape = node->type.shape;
  const int along = checked_axis(axis, shape.size(), "slice");
  if (step < 1) t.reject("slice: the step is {}, but must be at least 1; tl::flip reverses", step);
  if (start < 0 || stop <= start || stop > shape[along])
    t.reject("slice: {} up to {} is empty or outside axis {} of shape {}", start, stop, along, shape);
  Node* position = position_along(along, with_extent(shape, along, 1 + (stop - start - 1) / step));
  return t.value_of(gather_along(along, node, apply(Op::Add, apply(Op::Mul, position, step), start)));
}

Value select(Value tile, int64_t axis, Value index, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(tile);
  Shape shape = node->type.shape;
  const int along = checked_axis(axis, shape.size(), "select");
  Node* chosen = converted(t.node_of(index), DType::I64);
  if (chosen->opcode == Opcode::Constant && (chosen->attribute < 0 || chosen->attribute >= shape[along]))
    t.reject("select: index {} is outside axis {} of shape {}", chosen->attribute, along, shape);
  shape.erase(along);
  Nodes indices = positions(shape);
  indices.insert(indices.begin() + along, chosen);
  return t.value_of(gather_node(node, indices, shape));
}

Value gather(Value tile, Value index, int64_t axis, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(tile);
  Node* chosen = converted(t.node_of(index), DType::I64);
  const int along = checked_axis(axis, node->type.shape.size(), "gather");
  const Shape shape = with_extent(node->type.shape, along, chosen->type.shape[along]);
  return t.value_of(gather_along(along, node, stretched(chosen, shape, "gather's index")));
}

Value cat(DType type, Value first, Value second, int64_t axis, Location where) {
  Tracer& t = Tracer::current(where);
  Node* a = converted(t.node_of(first), type);
  Node* b = converted(t.node_of(second), type);
  const int along = checked_axis(axis, a->type.shape.size(), "cat");
  const int64_t seam = a->type.shape[along];
  if (with_extent(b->type.shape, along, seam) != a->type.shape)
    t.reject("cat: shapes {} and {} may differ only along axis {}", a->type.shape, b->type.shape, along);
  Node* position = position_along(along, with_extent(a->type.shape, along, seam + b->type.shape[along]));
  Node* head = gather_along(along, a, position);
  Node* tail = gather_along(along, b, apply(Op::Sub, position, seam));
  return t.value_of(choose(apply(Op::Lt, position, seam), head, tail));
}

Value join(DType type, Value first, Value second, Location where) {
  Tracer& t = Tracer::current(where);
  Nodes pair = broadcast_together(nodes_of({first, second}), "join");
  for (Node*& node : pair) node = t.node_of(expand_dims(t.value_of(converted(node, type)), -1, where));
  return t.value_of(choose(apply(Op::Lt, position_along(0, {2}), 1), pair[0], pair[1]));
}

Value interleave(DType type, Value first, Value second, Location where) {
  Tracer& t = Tracer::current(where);
  Nodes pair = broadcast_together(nodes_of({first, second}), "interleave");
  if (pair[0]->type.shape.empty()) return join(type, first, second, where);
  const int last = pair[0]->type.shape.size() - 1;
  Node* position =
      position_along(last, with_extent(pair[0]->type.shape, last, 2 * pair[0]->type.shape[last]));
  for (Node*& node : pair) node = gather_along(last, converted(node, type), apply(Op::Div, position, 2));
  return t.value_of(choose(apply(Op::Lt, apply(Op::Mod, position, 2), 1), pair[0], pair[1]));
}

std::array<Value, 2> split(Value tile, Location where) {
  const Shape shape = shape_of(tile, where);
  if (shape[shape.size() - 1] != 2) tracer().reject("split: the last extent of shape {} must be 2", shape);
  const auto half = [&](int index) { return select(tile, -1, constant(DType::I64, index, where), where); };
  return {half(0), half(1)};
}

}  // namespace tilewright::detail::trace
