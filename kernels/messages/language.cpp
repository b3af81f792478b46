#include "kernels/messages/language.hpp"

#include <atomic>
#include <cmath>
#include <numbers>
#include <utility>

namespace tilewright::detail::message {
namespace {

thread_local Tracing* current_tracing = nullptr;

Expr take(const Operand& operand) { return Tracing::current(operand.where).node_of(operand); }

messages::Value give(Expr x) {
  if (x->shape.size() > kMaxFeatureRank)
    x->flow->reject("the features would have shape {}, but the limit is {} axes", x->shape, kMaxFeatureRank);
  return messages::Value(current_tracing->value_of(x));
}

Expr as_mask(Expr x) { return x->is_mask ? x : map(Op::Ne, {x, 0.0}); }

int checked_axis(std::string_view function, Expr x, int axis, int spare = 0) {
  const int axes = x->shape.size() + spare;
  if (axis < -axes || axis >= axes)
    x->flow->reject("{}: axis is {}, but the features have shape {}", function, axis, x->shape);
  return axis < 0 ? axis + axes : axis;
}

void expect_broadcast(std::string_view function, const Exprs& operands) {
  Shape shape;
  for (const Expr operand : operands) {
    const std::optional<Shape> both = broadcast_shape(shape, operand->shape);
    if (!both)
      operand->flow->reject("{}: features of shapes {} and {} do not broadcast", function, shape,
                            operand->shape);
    shape = *both;
  }
}

std::string describe_rows(Place place) {
  return place == Place::Shared ? "one row for all edges" : format("a row for each {}", place);
}

bool comes_from_aggregate(Expr x) {
  return is_end(x->place) && std::ranges::any_of(cone({x}), [](Expr node) { return node->reduces_rows(); });
}

// The place of that end. A second hop would need the nodes of one end to be those of the other.
Place checked_end(std::string_view function, Expr x, messages::End end) {
  const auto place = static_cast<Place>(end);
  if (x->place == place && comes_from_aggregate(x)) {
    x->flow->reject(
        "{}: the value comes from an aggregate by {1}, so it is the same on all edges of a {1}. A second hop "
        "takes a second call; if this is meant, write mp::on_edges",
        function, place);
  }
  return place;
}

Expr without_axis(Expr x, int axis) {
  Shape shape = x->shape;
  shape.erase(axis < 0 ? axis + shape.size() : axis);
  return reshape(x, shape);
}

// Of [..., M, K] and [..., K, N]. Where the terms would need a fourth axis, they are added up one by one.
Expr multiply_values(Expr a, Expr b) {
  const int rank = std::max(a->shape.size(), b->shape.size());
  const int inner = a->shape.size() - 1;
  if (a->shape[-2] == 1) return reduce(Op::Add, transpose(a) * b, rank - 2);
  if (b->shape[-1] == 1) return reduce(Op::Add, a * transpose(b), rank - 1);
  if (rank == 2) return without_axis(reduce(Op::Add, expand_dims(a, 2) * b, 1), 1);
  Expr total;
  for (int64_t k = 0; k < a->shape[inner]; ++k) {
    const Expr term = slice(a, inner, k, 1) * slice(b, b->shape.size() - 2, k, 1);
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace

Tracing::Tracing(Dataflow& traced) : flow(traced), outer_(std::exchange(current_tracing, this)) {
  static std::atomic<uint32_t> traces;
  serial_ = ++traces;
}

Tracing::~Tracing() { current_tracing = outer_; }

Tracing& Tracing::current(Location where) {
  if (current_tracing == nullptr) {
    fail(ErrorKind::Kernel, "{}:{}: a value of a message is used outside the lambda of a MessageKernel",
         where.file_name(), where.line());
  }
  current_tracing->flow.at(where);
  return *current_tracing;
}

Expr Tracing::node_of(Value value) const {
  if (value.trace != serial_) flow.reject("this value belongs to another message, or to an earlier call");
  return flow.node(value.node);
}

Expr Tracing::node_of(const Operand& operand) const {
  const double* number = std::get_if<double>(&operand.value);
  return number != nullptr ? flow.constant(*number)
                           : node_of(std::get<messages::Value>(operand.value).node());
}

Expr Tracing::draw(Place place, const Shape& shape) {
  return flow.add({.kind = Kind::Uniform, .place = place, .shape = shape, .attribute = streams_++});
}

messages::Value elementwise(Op op, std::initializer_list<Operand> operands) {
  Exprs nodes;
  for (const Operand& operand : operands) {
    const bool is_condition = info(op).domain == Domain::Bits || (op == Op::Where && nodes.empty());
    nodes.push_back(is_condition ? as_mask(take(operand)) : take(operand));
  }
  expect_broadcast(to_string(op), nodes);
  return give(map(op, nodes));
}

messages::Value along_axis(Op op, const Operand& operand, int axis, bool keeps_dims) {
  const Expr x = take(operand);
  const int along = checked_axis(op == Op::Add ? "sum" : to_string(op).substr(0, 3), x, axis);
  const Expr result = reduce(op, x, along);
  return give(keeps_dims ? result : without_axis(result, along));
}

messages::Value rounded_to(const Operand& operand, DType type) {
  const Expr x = take(operand);
  if (type != DType::Bool && type < DType::F16)
    x->flow->reject("cast: a message has no {}, but only f32, f64, f16, bf16 and bool", type);
  return give(convert(type == DType::Bool ? as_mask(x) : x, type));
}

messages::Value declared(const Operand& operand, Place place, std::optional<DType> type) {
  const Expr x = take(operand);
  if (!lies_within(x->place, place)) {
    // The last step that gave it more rows.
    Expr cause = x;
    for (const Expr node :
         cone({x}, [&](Expr user) { return user->reduces_rows() || user->place != x->place; })) {
      if (node->place == x->place && !node->operands.empty() && node < cause) cause = node;
    }
    x->flow->reject("the value must have {}, but has had {} since line {}", describe_rows(place),
                    describe_rows(x->place),
                    cause->operands.empty() ? operand.where.line() : cause->where.line());
  }
  const messages::Value placed = give(broadcast(x, x->shape, place));
  return type ? rounded_to({placed, operand.where}, *type) : placed;
}

}  // namespace tilewright::detail::message

namespace tilewright::messages {

namespace ir = detail::message;
using detail::Op;
using ir::Expr;
using ir::give;
using ir::Place;
using ir::take;

Shape Value::shape(detail::Location where) const { return take({*this, where})->shape; }

int64_t Value::size(int axis, detail::Location where) const {
  const Expr x = take({*this, where});
  return x->shape[ir::checked_axis("size", x, axis)];
}

// At a bound, the derivative is that of `x`.
Value clamp(const Operand& x, const Operand& low, const Operand& high) {
  const Expr least = take(low);
  const Expr most = take(high);
  const Expr value = take(x);
  ir::expect_broadcast("clamp", {value, least, most});
  const Expr raised = choose(less(value, least), least, value);
  return give(choose(less(most, raised), most, raised));
}

Value isnan(const Operand& x) { return x != x; }  // NOLINT(misc-redundant-expression)

Value isinf(const Operand& x) {
  return give(equal(call(Op::Abs, take(x)), std::numeric_limits<double>::infinity()));
}

Value relu(const Operand& x) { return give(choose(ir::map(Op::Le, {take(x), 0.0}), 0.0, take(x))); }

Value leaky_relu(const Operand& x, const Operand& slope) {
  const Expr factor = take(slope);
  const Expr value = take(x);
  ir::expect_broadcast("leaky_relu", {value, factor});
  return give(choose(less(0.0, value), value, value * factor));
}

// In this and in softplus, the branch that is not taken stays finite, and so does its derivative.
Value elu(const Operand& x) {
  const Expr value = take(x);
  const Expr is_positive = less(0.0, value);
  return give(choose(is_positive, value, call(Op::Expm1, choose(is_positive, 0.0, value))));
}

Value softplus(const Operand& x) { return give(detail::message::softplus(take(x))); }
Value silu(const Operand& x) { return give(take(x) * call(Op::Sigmoid, take(x))); }

Value gelu(const Operand& x) {
  return give(take(x) * (0.5 + 0.5 * call(Op::Erf, take(x) * (1 / std::numbers::sqrt2))));
}

Value detach(const Operand& x) { return give(ir::detach(take(x))); }

Value dropout(const Operand& x, const Operand& rate) {
  const Expr chance = take(rate);
  const Expr value = take(x);
  ir::expect_broadcast("dropout", {value, chance});
  const double* number = std::get_if<double>(&rate.value);
  if (number != nullptr && (std::isnan(*number) || *number < 0 || *number > 1))
    value->flow->reject("dropout: the rate is {}, but must be from 0 to 1", *number);
  if (chance->is(0.0)) return give(value);
  const Expr drawn = ir::Tracing::current(x.where).draw(
      ir::comes_from_aggregate(value) ? value->place : Place::Edge, value->shape);
  return give(value * choose(less(drawn, chance), 0.0, 1.0 / (1.0 - ir::detach(chance))));
}

Value reshape(const Operand& x, const Shape& shape) {
  const Expr value = take(x);
  Shape whole = shape;
  int64_t left = value->width();
  int open = -1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1 && open < 0) {
      open = axis;
    } else {
      left = shape[axis] > 0 && left % shape[axis] == 0 ? left / shape[axis] : 0;
    }
  }
  if (left == 0 || (open < 0 && left != 1))
    value->flow->reject("reshape: features of shape {} do not fill shape {}", value->shape, shape);
  if (open >= 0) whole[open] = left;
  return give(ir::reshape(value, whole));
}

Value expand_dims(const Operand& x, int axis) {
  return give(ir::expand_dims(take(x), ir::checked_axis("expand_dims", take(x), axis, 1)));
}

Value broadcast_to(const Operand& x, const Shape& shape) {
  const Expr value = take(x);
  if (ir::broadcast_shape(value->shape, shape) != shape ||
      std::ranges::any_of(shape, [](int64_t n) { return n < 1; }))
    value->flow->reject("broadcast_to: features of shape {} do not broadcast to {}", value->shape, shape);
  return give(broadcast(value, shape));
}

Value trans(const Operand& x) {
  const Expr value = take(x);
  if (value->shape.size() < 2)
    value->flow->reject("trans: the features have shape {}, but need two axes", value->shape);
  return give(transpose(value));
}

Value slice(const Operand& x, int axis, int64_t start, int64_t stop) {
  const Expr value = take(x);
  const int along = ir::checked_axis("slice", value, axis);
  if (start < 0 || stop <= start || stop > value->shape[along]) {
    value->flow->reject("slice: {} up to {} is empty or outside axis {} of shape {}", start, stop, along,
                        value->shape);
  }
  return give(ir::slice(value, along, start, stop - start));
}

Value cat(const std::vector<Operand>& pieces, int axis) {
  if (pieces.empty()) detail::fail(ErrorKind::Kernel, "mp::cat: there are no values to join");
  ir::Exprs nodes;
  for (const Operand& piece : pieces) nodes.push_back(take(piece));
  const int along = ir::checked_axis("cat", nodes[0], axis);
  for (const Expr piece : nodes) {
    Shape fitted = nodes[0]->shape;
    if (piece->shape.size() == fitted.size()) fitted[along] = piece->shape[along];
    if (piece->shape != fitted) {
      piece->flow->reject("cat: features of shapes {} and {} may differ only along axis {}", nodes[0]->shape,
                          piece->shape, along);
    }
  }
  return give(ir::cat(nodes, along));
}

Value matmul(const Operand& a, const Operand& b) {
  const Expr left = take(a);
  const Expr right = take(b);
  const std::array ranks{left->shape.size(), right->shape.size()};
  const bool fit = ranks[0] > 0 && ranks[1] > 0 && left->shape[-1] == right->shape[ranks[1] == 1 ? -1 : -2] &&
                   (ranks[0] < 3 || ranks[1] < 3 || ir::broadcast_shape({left->shape[0]}, {right->shape[0]}));
  if (!fit)
    left->flow->reject("matmul: features of shapes {} and {} cannot be multiplied", left->shape,
                       right->shape);
  if (ranks[0] == 2 && ranks[1] == 1 && left->place == Place::Shared)
    return give(linear(right, transpose(left)));
  if (ranks[1] == 1) return give(ir::without_axis(reduce(Op::Add, left * right, ranks[0] - 1), -1));
  if (ranks[1] == 2 && right->place == Place::Shared) return give(linear(left, right));
  if (ranks[0] == 2 && left->place == Place::Shared)
    return give(transpose(linear(transpose(right), transpose(left))));
  if (ranks[0] == 1) return give(ir::without_axis(ir::multiply_values(ir::expand_dims(left, 0), right), -2));
  return give(ir::multiply_values(left, right));
}

Value aggregate(const Operand& x, Reduce reduce, End end) {
  const Expr value = take(x);
  const Place place = ir::checked_end("aggregate", value, end);
  switch (reduce) {
    case Reduce::Min: return give(ir::aggregate(Op::Minimum, value, place));
    case Reduce::Max: return give(ir::aggregate(Op::Maximum, value, place));
    case Reduce::Mul: return give(ir::aggregate(Op::Mul, value, place));
    case Reduce::Mean:
      return give(ir::aggregate(Op::Add, value, place) / ir::maximum(value->flow->degree(place), 1.0));
    default: return give(ir::aggregate(Op::Add, value, place));
  }
}

// A group of only -inf has weights of 0, which stay so.
Value edge_softmax(const Operand& x, End end) {
  const Expr score = take(x);
  const Place place = ir::checked_end("edge_softmax", score, end);
  const Expr weight = among_edges(ir::Kind::Weight, Op::Maximum, score, place);
  const Expr total = ir::aggregate(Op::Add, weight, place);
  return give(weight * (1.0 / choose(equal(total, 0.0), 1.0, total)));
}

Value degree(End end, detail::Location where) {
  return give(ir::Tracing::current(where).flow.degree(static_cast<Place>(end)));
}

Value on_edges(const Operand& x) { return give(broadcast(take(x), take(x)->shape, Place::Edge)); }

}  // namespace tilewright::messages
