// The language's pure functions: positions, shapes, element-wise operations and reductions.
#pragma once

#include "tilewright/lang/tile.hpp"

namespace tilewright::detail {

template <class X>
inline constexpr bool kIsHostInteger = IntegerLike<X> && !std::same_as<X, bool>;

// An axis or an extent.
struct TraceTimeInteger {
  template <class X>
  TraceTimeInteger(const X& x, Location here = Location::current()) : where(here) {
    static_assert(
        kIsHostInteger<X>,
        "tilewright: an axis or an extent must be an integer known while tracing: a C++ integer or a "
        "tl::Constexpr");
    if constexpr (kIsHostInteger<X>) value = static_cast<int64_t>(x);
  }

  int64_t value = 0;
  Location where;
};

template <size_t Rank>
using Extents = TraceTimeInteger[Rank];  // NOLINT(modernize-avoid-c-arrays): deduces Rank from a braced list.

template <size_t Rank>
Value broadcast(Value value, const Extents<Rank>& extents) {
  Shape shape;
  for (const TraceTimeInteger& extent : extents) shape.push_back(extent.value);
  return trace::broadcast_to(value, shape, extents[0].where);
}

template <Op Operation, DType Via, class X>
auto reduce_axis(const X& x, const TraceTimeInteger& axis) {
  static_assert(!kIsPointer<X>, "tilewright: pointers cannot be reduced; use tl::load to read them");
  static_assert(kRankOf<X> > 0, "tilewright: a scalar has no axis to reduce");
  return lang::Tile<type_of<Via>, std::max(kRankOf<X> - 1, 0)>(
      trace::reduce(Operation, Via, lower(x, axis.where), axis.value, axis.where));
}

template <Op Operation, DType Via, class X>
auto reduce_all(const X& x, Location where) {
  static_assert(!kIsPointer<X>, "tilewright: pointers cannot be reduced; use tl::load to read them");
  return lang::Scalar<type_of<Via>>(trace::reduce(Operation, Via, lower(x, where), std::nullopt, where));
}

// Of two C++ integers the result is a C++ integer, and so can be an extent.
template <Op Operation, class A, class B>
auto fold_or_trace(const A& a, const B& b, Location where) {
  if constexpr (kIsHostInteger<A> && kIsHostInteger<B>) {
    const auto x = static_cast<int64_t>(a);
    const auto y = static_cast<int64_t>(b);
    return Operation == Op::CeilDiv ? cdiv(x, y) : Operation == Op::Minimum ? std::min(x, y) : std::max(x, y);
  } else {
    return binary<Operation>(a, b, where);
  }
}

// Narrow unsigned sums widen to 32 bits, as in Triton.
constexpr DType sum_type(DType type) {
  if (type == DType::U8 || type == DType::U16) return DType::U32;
  return operand_type(Op::Add, {type}, {type});
}

template <class X>
constexpr DType mask_type() {
  static_assert(kIsMask<X>, "tilewright: a mask or a condition must be bool; compare first, as in x != 0");
  return DType::Bool;
}

}  // namespace tilewright::detail

namespace tilewright::lang {

inline Scalar<int64_t> program_id(const detail::TraceTimeInteger& axis) {
  return Scalar<int64_t>(detail::trace::program_id(axis.value, axis.where));
}

inline Scalar<int64_t> num_programs(const detail::TraceTimeInteger& axis) {
  return Scalar<int64_t>(detail::trace::num_programs(axis.value, axis.where));
}

// start, start + 1, ..., end - 1
inline Tile<int64_t, 1> arange(const detail::TraceTimeInteger& start, const detail::TraceTimeInteger& end) {
  return Tile<int64_t, 1>(detail::trace::arange(start.value, end.value, start.where));
}

template <Element T, detail::Operand X>
auto cast(const X& x, detail::Location where = detail::Location::current()) {
  static_assert(!detail::kIsPointer<X>, "tilewright: a pointer cannot be cast; use tl::load to read it");
  return detail::make_expression<detail::Op::Cast, dtype_of<T>>(where, x);
}

template <detail::Operand X>
auto expand_dims(const X& x, const detail::TraceTimeInteger& axis) {
  return Tile<detail::ElementOf<X>, detail::kRankOf<X> + 1>(
      detail::trace::expand_dims(detail::lower(x, axis.where), axis.value, axis.where));
}

// broadcast_to(x, {ROWS, COLS})
template <detail::Operand X, size_t Rank>
auto broadcast_to(const X& x, const detail::Extents<Rank>& shape) {
  static_assert(detail::kRankOf<X> <= Rank, "tilewright: tl::broadcast_to cannot lower a tile's rank");
  return Tile<detail::ElementOf<X>, Rank>(detail::broadcast(detail::lower(x, shape[0].where), shape));
}

// full<float>({ROWS, COLS}, value), or full<float>(COLS, value)
template <Element T, size_t Rank, detail::Operand X>
Tile<T, Rank> full(const detail::Extents<Rank>& shape, const X& value) {
  return broadcast_to(cast<T>(value, shape[0].where), shape);
}

template <Element T, class Extent, detail::Operand X>
Tile<T, 1> full(const Extent& extent, const X& value, detail::Location where = detail::Location::current()) {
  return full<T, 1>({{extent, where}}, value);
}

// zeros<float>({ROWS, COLS}), or zeros<float>(COLS)
template <Element T, size_t Rank>
Tile<T, Rank> zeros(const detail::Extents<Rank>& shape) {
  return full<T, Rank>(shape, 0);
}

template <Element T, class Extent>
Tile<T, 1> zeros(const Extent& extent, detail::Location where = detail::Location::current()) {
  return full<T>(extent, 0, where);
}

// zeros<float>(ROWS, COLS)
template <Element T, detail::Operand... Rest>
  requires(sizeof...(Rest) > 0)
Tile<T, 1 + sizeof...(Rest)> zeros(const detail::TraceTimeInteger& first, const Rest&... rest) {
  return zeros<T, 1 + sizeof...(Rest)>({first, {rest, first.where}...});
}

template <detail::TracedValue X>
auto zeros_like(const X& x, detail::Location where = detail::Location::current()) {
  const detail::Value zero = cast<detail::ElementOf<X>>(0, where).lower(where);
  return Tile<detail::ElementOf<X>, X::rank()>(detail::trace::broadcast_to(zero, x.shape(where), where));
}

// Both choices are evaluated.
template <detail::Operand Condition, detail::Operand A, detail::Operand B>
auto where(const Condition& condition, const A& a, const B& b,
           detail::Location here = detail::Location::current()) {
  using namespace detail;
  mask_type<Condition>();
  if constexpr (kIsPointer<A> || kIsPointer<B>) {
    static_assert(kIsPointer<A> && kIsPointer<B> && kDTypeOf<A> == kDTypeOf<B>,
                  "tilewright: tl::where chooses between two numbers, or two pointers of one type");
    using Pointer =
        std::conditional_t<std::is_convertible_v<ElementOf<A>, ElementOf<B>>, ElementOf<B>, ElementOf<A>>;
    return make_expression<Op::Where, kDTypeOf<A>, Pointer>(here, condition, a, b);
  } else {
    return make_expression<Op::Where, operand_type(Op::Where, kOperandType<A>, kOperandType<B>)>(
        here, condition, a, b);
  }
}

// NaN propagates through these two.
template <detail::Operand A, detail::Operand B>
auto minimum(const A& a, const B& b, detail::Location where = detail::Location::current()) {
  return detail::fold_or_trace<detail::Op::Minimum>(a, b, where);
}

template <detail::Operand A, detail::Operand B>
auto maximum(const A& a, const B& b, detail::Location where = detail::Location::current()) {
  return detail::fold_or_trace<detail::Op::Maximum>(a, b, where);
}

template <detail::Operand X>
auto abs(const X& x, detail::Location where = detail::Location::current()) {
  return detail::unary<detail::Op::Abs>(x, where);
}

// A true ceiling, for any signs.
template <detail::Operand A, detail::Operand B>
auto cdiv(const A& a, const B& b, detail::Location where = detail::Location::current()) {
  return detail::fold_or_trace<detail::Op::CeilDiv>(a, b, where);
}

// Each reduces along `axis`, or along all axes if none is given.
#define TILEWRIGHT_REDUCTION(name, op, type)                                    \
  template <detail::TracedValue X>                                              \
  auto name(const X& x, const detail::TraceTimeInteger& axis) {                 \
    return detail::reduce_axis<detail::Op::op, type>(x, axis);                  \
  }                                                                             \
  template <detail::TracedValue X>                                              \
  auto name(const X& x, detail::Location where = detail::Location::current()) { \
    return detail::reduce_all<detail::Op::op, type>(x, where);                  \
  }
TILEWRIGHT_REDUCTION(sum, Add, detail::sum_type(detail::kDTypeOf<X>))
TILEWRIGHT_REDUCTION(min, Minimum, detail::kDTypeOf<X>)
TILEWRIGHT_REDUCTION(max, Maximum, detail::kDTypeOf<X>)
TILEWRIGHT_REDUCTION(all, Minimum, detail::mask_type<X>())
TILEWRIGHT_REDUCTION(any, Maximum, detail::mask_type<X>())
#undef TILEWRIGHT_REDUCTION

}  // namespace tilewright::lang
