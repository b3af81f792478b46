// tl::View, and the views in a tl::TensorList: sizes, strides, and the addresses and masks that follow from
// them.
#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

const Dimensions& dimensions_of(Value data) { return tracer().dimensions(tracer().node_of(data)); }

Value of_dimension(const Nodes& values, int dim, std::string_view operation) {
  return tracer().value_of(values[checked_axis(dim, static_cast<int>(values.size()), operation)]);
}

Nodes checked_indices(Value data, const Values& indices) {
  const int64_t rank = std::ssize(dimensions_of(data).sizes);
  if (std::ssize(indices) != rank) tracer().reject("{} indices for a view of rank {}", indices.size(), rank);
  Nodes nodes = nodes_of(indices);
  for (Node*& node : nodes) node = converted(node, DType::I64);
  return nodes;
}

}  // namespace

int view_rank(int position) { return detail::view_rank(tracer().binding(position)); }

Value view_size(Value data, int dim, Location where) {
  Tracer::current(where);
  return of_dimension(dimensions_of(data).sizes, dim, "View::size");
}

Value view_stride(Value data, int dim, Location where) {
  Tracer::current(where);
  return of_dimension(dimensions_of(data).strides, dim, "View::stride");
}

Value view_at(Value data, const Values& indices) {
  Node* pointer = tracer().node_of(data);
  for (int dim = 0; Node * index : checked_indices(data, indices))
    pointer = offset_node(pointer, apply(Op::Mul, index, dimensions_of(data).strides[dim++]));
  return tracer().value_of(pointer);
}

Value view_contains(Value data, const Values& indices, const Values& ends) {
  Nodes sizes = dimensions_of(data).sizes;
  for (auto size = sizes.end() - std::ssize(ends); Node * end : nodes_of(ends)) {
    *size = apply(Op::Minimum, *size, end);
    ++size;
  }
  Node* inside = constant_node(DType::Bool, 1);
  for (int dim = 0; Node * index : checked_indices(data, indices)) {
    inside = apply(Op::And, inside, apply(Op::Ge, index, 0));
    inside = apply(Op::And, inside, apply(Op::Lt, index, sizes[dim++]));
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

// A list declares a pointer, its table, and its size.
Value list_size(int position, Location where) {
  Tracer& t = Tracer::current(where);
  return t.value_of(t.parameter(position, 2));
}

Value list_entry(int position, Value index) {
  constexpr int64_t kSizeBits = (int64_t{1} << 62) - 1;  // masking with these shows a size's range
  Tracer& t = tracer();
  const Word binding = t.binding(position);
  const int rank = detail::view_rank(binding);
  Node* number = t.node_of(index);
  Node* exists = apply(Op::And, apply(Op::Ge, number, 0), apply(Op::Lt, number, t.parameter(position, 2)));
  Node* entry = offset_node(t.parameter(position, 1), apply(Op::Mul, number, list_entry_words(rank)));
  const auto word = [&](int n) {
    return t.add({Opcode::Load, {DType::I64}, {offset_node(entry, integer(n)), exists, integer(0)}});
  };
  const auto aligned = [&](int n) {
    return t.add({Opcode::MultipleOf, {DType::I64}, {word(n)}, list_divisor(binding)});
  };

  Node* data = offset_node(t.parameter(position), aligned(0));
  Dimensions& view = t.dimensions(data);
  for (int dim = 0; dim < rank; ++dim) {
    view.sizes.push_back(apply(Op::And, word(1 + dim), kSizeBits));
    view.strides.push_back(has_unit_stride(binding, dim) ? integer(1) : aligned(1 + rank + dim));
  }
  return t.value_of(data);
}

}  // namespace tilewright::detail::trace
