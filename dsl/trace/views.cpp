// tl::View: sizes, strides, and the addresses and masks that follow from them.
#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

using Role = ir::Parameter::Role;

Node* view_property(Value data, Role role, int dim, std::string_view operation) {
  const int position = tracer().position_of(data);
  const Word binding = tracer().binding(position);
  const int axis = checked_axis(dim, detail::view_rank(binding), operation);
  if (role == Role::Stride && has_unit_stride(binding, axis)) return constant_node(DType::I64, 1);
  return tracer().parameter(position, role, axis);
}

Nodes checked_indices(Value data, const Values& indices) {
  const int rank = view_rank(tracer().position_of(data));
  if (std::ssize(indices) != rank) tracer().reject("{} indices for a view of rank {}", indices.size(), rank);
  Nodes nodes = nodes_of(indices);
  for (Node*& node : nodes) node = converted(node, DType::I64);
  return nodes;
}

}  // namespace

int view_rank(int position) { return detail::view_rank(tracer().binding(position)); }

Value view_size(Value data, int dim, Location where) {
  return Tracer::current(where).value_of(view_property(data, Role::Size, dim, "View::size"));
}

Value view_stride(Value data, int dim, Location where) {
  return Tracer::current(where).value_of(view_property(data, Role::Stride, dim, "View::stride"));
}

Value view_at(Value data, const Values& indices) {
  Node* pointer = tracer().node_of(data);
  for (int dim = 0; Node * index : checked_indices(data, indices))
    pointer =
        offset_node(pointer, apply(Op::Mul, index, view_property(data, Role::Stride, dim++, "View::at")));
  return tracer().value_of(pointer);
}

Value view_contains(Value data, const Values& indices) {
  Node* inside = constant_node(DType::Bool, 1);
  for (int dim = 0; Node * index : checked_indices(data, indices)) {
    inside = apply(Op::And, inside, apply(Op::Ge, index, 0));
    inside = apply(Op::And, inside, apply(Op::Lt, index, view_property(data, Role::Size, dim++, "View")));
  }
  return tracer().value_of(inside);
}

Values view_tile_indices(Value data, const Values& corner, const Shape& shape, Location where) {
  Tracer::current(where);
  Nodes indices = checked_indices(data, corner);
  const auto first = static_cast<int>(indices.size()) - shape.size();
  for (int axis = 0; axis < shape.size(); ++axis)
    indices[first + axis] = apply(Op::Add, indices[first + axis], position_along(axis, shape));
  return values_of(indices);
}

}  // namespace tilewright::detail::trace
