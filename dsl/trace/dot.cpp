// Matrix products.
#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

// Each matrix of the batch is a product of its own.
Value batched_dot(Value a, Value b, Value accumulator, bool allows_tf32, Location where) {
  Tracer& t = tracer();
  const Shape left = shape_of(a, where);
  const Shape right = shape_of(b, where);
  if (left[0] != right[0] || left[2] != right[1])
    t.reject("dot: shapes {} and {} are not [B, M, K] and [B, K, N]", left, right);
  const Shape shape{left[0], left[1], right[2]};
  const bool is_batch = shape_of(accumulator, where).size() == 3;
  if (is_batch) accumulator = t.value_of(stretched(t.node_of(accumulator), shape, "dot"));
  Node* batch = nullptr;
  for (int64_t n = 0; n < shape[0]; ++n) {
    const auto own = [&](Value all) { return select(all, 0, t.value_of(integer(n)), where); };
    Node* product =
        t.node_of(dot(own(a), own(b), is_batch ? own(accumulator) : accumulator, allows_tf32, where));
    batch = n == 0 ? stretched(product, shape, "dot")
                   : choose(apply(Op::Eq, position_along(0, shape), n), product, batch);
  }
  return t.value_of(batch);
}

}  // namespace

Value dot(Value a, Value b, Value accumulator, bool allows_tf32, Location where) {
  Tracer& t = Tracer::current(where);
  Node* left = t.node_of(a);
  Node* right = t.node_of(b);
  if (left->type.shape.size() == 3) return batched_dot(a, b, accumulator, allows_tf32, where);
  const Shape shape{left->type.shape[0], right->type.shape[1]};
  const int64_t depth = left->type.shape[1];
  if (right->type.shape[0] != depth) {
    t.reject("dot: shape {} has {} columns, but shape {} has {} rows", left->type.shape, depth,
             right->type.shape, right->type.shape[0]);
  }
  const DType type = product_type(left->type.element);
  Node* start = stretched(converted(t.node_of(accumulator), type), shape, "dot");

  // The nest IR has no axes of extent 1, so a single row or column is doubled.
  const Shape wide{std::max<int64_t>(shape[0], 2), std::max<int64_t>(shape[1], 2)};
  Node* product = t.add({Opcode::Dot,
                         {type, false, wide},
                         {stretched(left, {wide[0], depth}, "dot"), stretched(right, {depth, wide[1]}, "dot"),
                          stretched(start, wide, "dot")},
                         allows_tf32 && left->type.element == DType::F32 ? 1 : 0});
  return t.value_of(wide == shape ? product : gather_node(product, positions(shape), shape));
}

}  // namespace tilewright::detail::trace
