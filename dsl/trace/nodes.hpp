// The steps from which the language's operations are built. Each adds nodes to this thread's trace, and makes
// conversions and broadcasts explicit. `operation` names the user's call in an error.
#pragma once

#include "dsl/trace/tracer.hpp"

namespace tilewright::detail::trace {

using ir::Node;
using ir::Opcode;
using Nodes = std::vector<Node*>;

inline Tracer& tracer() { return Tracer::current(); }
Nodes nodes_of(const Values& values);
Values values_of(const Nodes& nodes);

Node* constant_node(DType type, Word word);
inline Node* integer(int64_t value) { return constant_node(DType::I64, value); }
// A pointer stays as it is.
Node* converted(Node* node, DType type);
Node* reinterpreted(Node* node, DType type);
// Pointers to tl::As may have one C++ type, and still differ.
void expect_same_pointee(const Node* a, const Node* b);

Node* stretched(Node* node, const Shape& shape, std::string_view operation);
Nodes broadcast_together(Nodes nodes, std::string_view operation);
// From 0 up, where a negative `axis` counts from the end.
int checked_axis(int64_t axis, int count, std::string_view operation);

// Of operands that have their types already.
Node* map_node(Op op, Nodes operands);
inline Node* apply(Op op, Node* a) { return map_node(op, {a}); }
inline Node* apply(Op op, Node* a, Node* b) { return map_node(op, {a, b}); }
inline Node* choose(Node* condition, Node* a, Node* b) { return map_node(Op::Where, {condition, a, b}); }
// `b` takes the type of `a`.
template <Element T>
Node* apply(Op op, Node* a, T b) {
  return apply(op, a, converted(constant_node(dtype_of<T>, to_word(b)), a->type.element));
}

Node* offset_node(Node* pointer, Node* elements);
Node* kept(Node* node);

// Each element's position along `axis`, in a tile of `shape`.
Node* position_along(int axis, const Shape& shape);
Nodes positions(const Shape& shape);
// The number of the element at `indices`, in row-major order.
Node* row_major_offset(const Nodes& indices, const Shape& shape);

// The elements of `tile` at `indices`, which broadcast to `shape`.
Node* gather_node(Node* tile, Nodes indices, const Shape& shape);
// The same, with the result's own position along every other axis. The result has the shape of `index`.
Node* gather_along(int axis, Node* tile, Node* index);

}  // namespace tilewright::detail::trace
