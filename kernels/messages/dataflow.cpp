#include "kernels/messages/dataflow.hpp"

#include <algorithm>

namespace tilewright::detail::message {
namespace {

bool gives_mask(const Node& node) {
  if (node.kind == Kind::Map)
    return info(node.op).domain == Domain::Ordered || info(node.op).domain == Domain::Bits;
  if (node.is_view() || node.kind == Kind::Broadcast) return node.operands[0]->is_mask;
  return node.kind == Kind::Wins || node.type == DType::Bool;
}

// A node of that kind, with the rows and features of its first operand.
Node derived(Kind kind, const Exprs& operands) {
  return {.kind = kind, .operands = operands, .place = operands[0]->place, .shape = operands[0]->shape};
}

Expr added(Node node) {
  Dataflow& flow = *node.operands[0]->flow;
  return flow.add(std::move(node));
}

}  // namespace

Expr Dataflow::add(Node node) {
  if (node.is_view() || node.kind == Kind::Broadcast) {
    node.type = node.operands[0]->type;
  } else if (node.kind != Kind::Input && node.kind != Kind::Convert) {
    node.type = real();
  }
  std::vector<int64_t> key{static_cast<int>(node.kind),
                           static_cast<int>(node.place),
                           static_cast<int>(node.op),
                           static_cast<int>(node.over),
                           static_cast<int>(node.type),
                           node.axis,
                           node.attribute,
                           node.shape.size()};
  key.insert(key.end(), node.shape.begin(), node.shape.end());
  for (const Expr operand : node.operands) key.push_back(operand->id);
  Expr& known = numbered_[key];
  if (known) return known;
  node.is_mask = gives_mask(node);
  node.id = static_cast<int>(nodes_.size());
  node.where = where_;
  node.flow = this;
  return known = Expr(&nodes_.emplace_back(std::move(node)));
}

Expr Dataflow::constant(double number) { return add({.kind = Kind::Constant, .attribute = to_word(number)}); }

Expr Dataflow::add_distinct(Node node) {
  node.attribute = std::ssize(nodes_) + 1;
  return add(std::move(node));
}

std::string_view to_string(Place place) {
  return std::array{"shared", "source", "target", "edge"}[static_cast<size_t>(place)];
}

std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape shape = a;
  for (int axis = -b.size(); axis < 0; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) return std::nullopt;
    shape[axis] = std::max(a[axis], b[axis]);
  }
  return shape;
}

Expr map(Op op, const Exprs& operands) {
  Node node = derived(Kind::Map, operands);
  node.op = op;
  for (const Expr operand : operands) {
    node.place = node.place | operand->place;
    node.shape = broadcast_shape(node.shape, operand->shape).value();
  }
  return added(std::move(node));
}

Expr map(Op op, std::initializer_list<Term> operands) {
  Dataflow& flow = *std::ranges::find_if(operands, [](Term term) { return bool(term.node); })->node->flow;
  Exprs nodes;
  for (const Term term : operands) nodes.push_back(term.node ? term.node : flow.constant(term.number));
  return map(op, nodes);
}

Expr convert(Expr x, DType type) {
  Node node = derived(Kind::Convert, {x});
  node.type = type;
  return added(std::move(node));
}

Expr softplus(Expr x) { return added(derived(Kind::Softplus, {x})); }
Expr detach(Expr x) { return x->is_mask ? x : added(derived(Kind::Detach, {x})); }

Expr guard(Expr x, Place end) {
  Node node = derived(Kind::Guard, {x, x->flow->degree(end)});
  node.place = end;
  return added(std::move(node));
}

Expr broadcast(Expr x, const Shape& shape, Place place) {
  if (x->shape == shape && lies_within(place, x->place)) return x;
  return added({Kind::Broadcast, {x->kind == Kind::Broadcast ? x[0] : x}, place | x->place, shape});
}

Expr zeros(Dataflow& flow, const Shape& shape, Place place) {
  return broadcast(flow.constant(0), shape, place);
}

Expr reshape(Expr x, const Shape& shape) {
  x = without_reshapes(x);
  return x->shape == shape ? x : added({Kind::Reshape, {x}, x->place, shape});
}

Expr expand_dims(Expr x, int axis) {
  Shape shape = x->shape;
  shape.insert(axis, 1);
  return reshape(x, shape);
}

Expr transpose(Expr x) {
  if (x->kind == Kind::Transpose) return x[0];
  Node node = derived(Kind::Transpose, {x});
  std::swap(node.shape[-1], node.shape[-2]);
  return x->shape[-1] == 1 || x->shape[-2] == 1 ? reshape(x, node.shape) : added(std::move(node));
}

Expr slice(Expr x, int axis, int64_t start, int64_t extent) {
  if (extent == x->shape[axis]) return x;
  Node node = derived(Kind::Slice, {x});
  node.axis = axis;
  node.attribute = start;
  node.shape[axis] = extent;
  return added(std::move(node));
}

Expr cat(const Exprs& pieces, int axis) {
  if (pieces.size() == 1) return pieces[0];
  Node node = derived(Kind::Cat, pieces);
  node.axis = axis;
  node.shape[axis] = 0;
  for (const Expr piece : pieces) {
    node.place = node.place | piece->place;
    node.shape[axis] += piece->shape[axis];
  }
  return added(std::move(node));
}

Expr reduce(Op op, Expr x, int axis) {
  if (x->shape[axis] == 1) return x;
  Node node = derived(Kind::Reduce, {x});
  node.op = op;
  node.axis = axis;
  node.shape[axis] = 1;
  return added(std::move(node));
}

Expr linear(Expr x, Expr matrix) {
  Node node = derived(Kind::Linear, {x, matrix});
  node.shape[-1] = matrix->shape[1];
  return added(std::move(node));
}

Expr outer(Expr a, Expr b, Place over) {
  return added(
      {.kind = Kind::Outer, .operands = {a, b}, .shape = {a->shape[-1], b->shape[-1]}, .over = over});
}

Expr among_edges(Kind kind, Op op, Expr x, Place end) {
  return added({kind, {x}, Place::Edge, x->shape, op, end});
}

Expr aggregate(Op op, Expr x, Place place, Place over) {
  return added({Kind::Aggregate, {x}, place, x->shape, op, over});
}

Expr with_operands(Expr x, Exprs operands) {
  if (operands == x->operands) return x;
  if (x->kind == Kind::Broadcast) return broadcast(operands[0], x->shape, x->place);
  if (x->kind == Kind::Reshape) return reshape(operands[0], x->shape);
  Node node = *x;
  node.operands = std::move(operands);
  return added(std::move(node));
}

ExprSet cone(const Exprs& roots, const std::function<bool(Expr)>& stops) {
  ExprSet found;
  for (Exprs pending = roots; !pending.empty();) {
    const Expr x = pending.back();
    pending.pop_back();
    if (found.insert(x).second && !(stops && stops(x)))
      pending.insert(pending.end(), x->operands.begin(), x->operands.end());
  }
  return found;
}

Exprs rewrite(const Exprs& roots, const std::function<Expr(Expr)>& rule) {
  std::map<Expr, Expr> done;
  const std::function<Exprs(Exprs)> visit = [&](Exprs nodes) {
    for (const Expr x : cone(nodes, [&](Expr node) { return done.contains(node); })) {
      if (done.contains(x)) continue;
      Exprs operands = x->operands;
      for (Expr& operand : operands) operand = done.at(operand);
      x->flow->at(x->where);
      const Expr rebuilt = with_operands(x, std::move(operands));
      Expr replacement = rule(rebuilt);
      if (replacement) replacement = broadcast(replacement, x->shape, x->place);
      const Expr result = replacement && replacement != rebuilt ? visit({replacement})[0] : rebuilt;
      done[x] = done[result] = result;
    }
    for (Expr& x : nodes) x = done.at(x);
    return nodes;
  };
  return visit(roots);
}

}  // namespace tilewright::detail::message
