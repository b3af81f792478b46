// The language of messages: what happens on one edge, and how the edges of a node are reduced. A value is one
// edge's or node's features, of up to three axes, which broadcast as in NumPy. docs/messages.md is its
// manual.
#pragma once

#include <variant>

#include "tilewright/lang/collectives.hpp"
#include "tilewright/ops/types/reduce.hpp"

namespace tilewright::detail::message {

// What a value has a row for. The union of two places is that of a value computed from both.
enum class Place : uint8_t { Shared = 0, Source = 1, Target = 2, Edge = 3 };

constexpr Place operator|(Place a, Place b) {
  return static_cast<Place>(static_cast<int>(a) | static_cast<int>(b));
}

// The element type that a parameter asks for, if any.
template <class T>
inline constexpr std::optional<DType> kDeclaredType = dtype_of<T>;
template <>
inline constexpr std::optional<DType> kDeclaredType<void> = std::nullopt;

}  // namespace tilewright::detail::message

namespace tilewright::messages {

using lang::keep_dims;
using ops::Reduce;

// The end by which edges are grouped.
enum class End : uint8_t { Source = 1, Target = 2 };
inline constexpr End by_source = End::Source;
inline constexpr End by_target = End::Target;

class Operand;

class Value {
 public:
  explicit Value(detail::Value node) : node_(node) {}

  // Of the features, without the rows.
  Shape shape(detail::Location where = detail::Location::current()) const;
  int64_t size(int axis, detail::Location where = detail::Location::current()) const;

  detail::Value node() const { return node_; }

 private:
  detail::Value node_;
};

// A value or a C++ number, with the line on which it is used.
class Operand {
 public:
  Operand(const Value& given, detail::Location here = detail::Location::current())
      : value(given), where(here) {}
  Operand(double given, detail::Location here = detail::Location::current()) : value(given), where(here) {}

  std::variant<Value, double> value;
  detail::Location where;
};

}  // namespace tilewright::messages

namespace tilewright::detail::message {

using messages::Operand;

// The untyped core under the functions below.
messages::Value elementwise(Op op, std::initializer_list<Operand> operands);
messages::Value along_axis(Op op, const Operand& x, int axis, bool keeps_dims);
messages::Value rounded_to(const Operand& x, DType type);
messages::Value declared(const Operand& x, Place place, std::optional<DType> type);

// A value with a row for each source, target or edge, or one for all. Converting to it checks that.
template <Place Where, class T>
class Placed : public messages::Value {
  static_assert(!kDeclaredType<T> || std::same_as<T, bool> || *kDeclaredType<T> >= DType::F16,
                "tilewright: the tensors of a message hold float, double, f16, bf16 or bool");

 public:
  explicit Placed(detail::Value node) : messages::Value(node) {}
  Placed(const messages::Value& x, Location where = Location::current())
      : messages::Value(declared({x, where}, Where, kDeclaredType<T>)) {}
};

}  // namespace tilewright::detail::message

namespace tilewright::messages {

// The parameters of a message. Without a T they take any type of float.
template <class T = void>
using Source = detail::message::Placed<detail::message::Place::Source, T>;
template <class T = void>
using Target = detail::message::Placed<detail::message::Place::Target, T>;
template <class T = void>
using Edge = detail::message::Placed<detail::message::Place::Edge, T>;
template <class T = void>
using Parameter = detail::message::Placed<detail::message::Place::Shared, T>;

// A number that may change from call to call. A plain C++ number is compiled in instead.
class Scalar : public Value {
 public:
  using Value::Value;
};

// Element by element. A comparison gives a mask, which counts as 0 or 1 in arithmetic.

#define TILEWRIGHT_UNARY(name, op) \
  inline Value name(const Operand& x) { return detail::message::elementwise(detail::Op::op, {x}); }
#define TILEWRIGHT_BINARY(name, op)                              \
  inline Value name(const Operand& a, const Operand& b) {        \
    return detail::message::elementwise(detail::Op::op, {a, b}); \
  }
TILEWRIGHT_UNARY(operator-, Neg)
TILEWRIGHT_UNARY(operator!, Not)
TILEWRIGHT_BINARY(operator+, Add)
TILEWRIGHT_BINARY(operator-, Sub)
TILEWRIGHT_BINARY(operator*, Mul)
TILEWRIGHT_BINARY(operator/, Div)
TILEWRIGHT_BINARY(operator%, Mod)
TILEWRIGHT_BINARY(operator==, Eq)
TILEWRIGHT_BINARY(operator!=, Ne)
TILEWRIGHT_BINARY(operator<, Lt)
TILEWRIGHT_BINARY(operator<=, Le)
TILEWRIGHT_BINARY(operator>, Gt)
TILEWRIGHT_BINARY(operator>=, Ge)
TILEWRIGHT_BINARY(operator&&, And)
TILEWRIGHT_BINARY(operator||, Or)
TILEWRIGHT_BINARY(operator&, And)
TILEWRIGHT_BINARY(operator|, Or)
TILEWRIGHT_BINARY(operator^, Xor)
TILEWRIGHT_BINARY(minimum, Minimum)
TILEWRIGHT_BINARY(maximum, Maximum)
TILEWRIGHT_BINARY(pow, Pow)
TILEWRIGHT_BINARY(atan2, Atan2)
TILEWRIGHT_UNARY(abs, Abs)
TILEWRIGHT_UNARY(floor, Floor)
TILEWRIGHT_UNARY(ceil, Ceil)
TILEWRIGHT_UNARY(trunc, Trunc)
TILEWRIGHT_UNARY(rint, Rint)
TILEWRIGHT_UNARY(round, Round)
TILEWRIGHT_UNARY(sqrt, Sqrt)
TILEWRIGHT_UNARY(rsqrt, Rsqrt)
TILEWRIGHT_UNARY(exp, Exp)
TILEWRIGHT_UNARY(exp2, Exp2)
TILEWRIGHT_UNARY(expm1, Expm1)
TILEWRIGHT_UNARY(log, Log)
TILEWRIGHT_UNARY(log2, Log2)
TILEWRIGHT_UNARY(log1p, Log1p)
TILEWRIGHT_UNARY(sin, Sin)
TILEWRIGHT_UNARY(cos, Cos)
TILEWRIGHT_UNARY(tanh, Tanh)
TILEWRIGHT_UNARY(erf, Erf)
TILEWRIGHT_UNARY(sigmoid, Sigmoid)
#undef TILEWRIGHT_UNARY
#undef TILEWRIGHT_BINARY

inline Value& operator+=(Value& a, const Operand& b) { return a = Operand(a, b.where) + b; }
inline Value& operator-=(Value& a, const Operand& b) { return a = Operand(a, b.where) - b; }
inline Value& operator*=(Value& a, const Operand& b) { return a = Operand(a, b.where) * b; }
inline Value& operator/=(Value& a, const Operand& b) { return a = Operand(a, b.where) / b; }

inline Value where(const Operand& condition, const Operand& a, const Operand& b) {
  return detail::message::elementwise(detail::Op::Where, {condition, a, b});
}
inline Value fma(const Operand& a, const Operand& b, const Operand& c) {
  return detail::message::elementwise(detail::Op::Fma, {a, b, c});
}
Value clamp(const Operand& x, const Operand& low, const Operand& high);
Value isnan(const Operand& x);
Value isinf(const Operand& x);

// These have PyTorch's values and derivatives.
Value relu(const Operand& x);
Value leaky_relu(const Operand& x, const Operand& slope = 0.01);
Value elu(const Operand& x);
Value silu(const Operand& x);
Value gelu(const Operand& x);
Value softplus(const Operand& x);

// Rounds to T, which is also the type of the result if this is returned.
template <Element T>
Value cast(const Operand& x) {
  return detail::message::rounded_to(x, dtype_of<T>);
}

// The same value, with no derivative.
Value detach(const Operand& x);

// Draws for each edge and feature, or for each node if `x` comes from an aggregate.
Value dropout(const Operand& x, const Operand& rate);

// Along the features. A negative axis counts from the end.

#define TILEWRIGHT_REDUCTION(name, op)                                       \
  inline Value name(const Operand& x, int axis) {                            \
    return detail::message::along_axis(detail::Op::op, x, axis, false);      \
  }                                                                          \
  inline Value name(const Operand& x, int axis, detail::KeepDims /*keep*/) { \
    return detail::message::along_axis(detail::Op::op, x, axis, true);       \
  }
TILEWRIGHT_REDUCTION(sum, Add)
TILEWRIGHT_REDUCTION(max, Maximum)
TILEWRIGHT_REDUCTION(min, Minimum)
#undef TILEWRIGHT_REDUCTION

// One extent may be -1.
Value reshape(const Operand& x, const Shape& shape);
Value expand_dims(const Operand& x, int axis);
Value broadcast_to(const Operand& x, const Shape& shape);
// Swaps the last two axes.
Value trans(const Operand& x);
Value slice(const Operand& x, int axis, int64_t start, int64_t stop);
Value cat(const std::vector<Operand>& pieces, int axis = 0);
inline Value cat(const Operand& a, const Operand& b, int axis = 0) { return cat(std::vector{a, b}, axis); }
// As NumPy's.
Value matmul(const Operand& a, const Operand& b);

// Over the edges.

// A row for each node of that end. Without edges it is 0, or 1 for a product.
Value aggregate(const Operand& x, Reduce reduce = Reduce::Sum, End end = by_target);
inline Value aggregate(const Operand& x, End end) { return aggregate(x, Reduce::Sum, end); }
// For each feature, the softmax among the edges that share that end.
Value edge_softmax(const Operand& x, End end = by_target);
// The number of edges at each node.
Value degree(End end = by_target, detail::Location where = detail::Location::current());
// A row for each edge, from a value that has one for each source or target.
Value on_edges(const Operand& x);

}  // namespace tilewright::messages
