// The functions that work element by element.
#pragma once

#include <limits>

#include "tilewright/detail/operands.hpp"

namespace tilewright::detail {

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

template <Op Operation, DType Via, class... Xs>
auto of_floats(Location where, const Xs&... operands) {
  static_assert(is_floating(Via) && !(kIsPointer<Xs> || ...),
                "tilewright: a math function takes floats; convert an integer with tl::cast<float>");
  return make_expression<Operation, Via>(where, operands...);
}

}  // namespace tilewright::detail

namespace tilewright::lang {

template <Element T, detail::Operand X>
auto cast(const X& x, detail::Location where = detail::Location::current()) {
  static_assert(!detail::kIsPointer<X>, "tilewright: a pointer cannot be cast; use tl::load to read it");
  return detail::make_expression<detail::Op::Cast, dtype_of<T>>(where, x);
}

// The same bits, as another type.
template <Element T, detail::Operand X>
Tile<T, detail::kRankOf<X>> bitcast(const X& x, detail::Location where = detail::Location::current()) {
  static_assert(sizeof(T) == sizeof(detail::ElementOf<X>) && !detail::kIsPointer<X> && !detail::kIsMask<X> &&
                    !std::same_as<T, bool>,
                "tilewright: tl::bitcast goes between numbers of one size, and signed arithmetic gives 64 "
                "bits; tl::cast changes the size");
  return Tile<T, detail::kRankOf<X>>(detail::trace::bitcast(detail::lower(x, where), dtype_of<T>, where));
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

template <detail::Operand X, detail::Operand Low, detail::Operand High>
auto clamp(const X& x, const Low& low, const High& high,
           detail::Location where = detail::Location::current()) {
  return minimum(maximum(x, low, where), high, where);
}

// The high half of the product of two u32 or two u64.
template <detail::Operand A, detail::Operand B>
auto umulhi(const A& a, const B& b, detail::Location where = detail::Location::current()) {
  using namespace detail;
  constexpr int kBytes =
      std::max(kIsLiteral<A> ? 0 : size_of(kDTypeOf<A>), kIsLiteral<B> ? 0 : size_of(kDTypeOf<B>));
  static_assert(kIsInteger<A> && kIsInteger<B> && kBytes >= 4 &&
                    (kIsLiteral<A> || is_unsigned_integer(kDTypeOf<A>)) &&
                    (kIsLiteral<B> || is_unsigned_integer(kDTypeOf<B>)),
                "tilewright: tl::umulhi takes tiles of uint32_t or uint64_t; tl::cast a signed one to the "
                "width that you mean");
  return make_expression<Op::MulHigh, integer_dtype(std::max(kBytes, 4), false)>(where, a, b);
}

#define TILEWRIGHT_MATH(name, op)                                                                     \
  template <detail::Operand X>                                                                        \
  auto name(const X& x, detail::Location where = detail::Location::current()) {                       \
    return detail::of_floats<detail::Op::op, detail::common_type(detail::kOperandType<X>,             \
                                                                 detail::kOperandType<X>)>(where, x); \
  }
TILEWRIGHT_MATH(floor, Floor)
TILEWRIGHT_MATH(ceil, Ceil)
TILEWRIGHT_MATH(trunc, Trunc)
TILEWRIGHT_MATH(rint, Rint)    // ties go to even
TILEWRIGHT_MATH(round, Round)  // ties go away from zero
TILEWRIGHT_MATH(sqrt, Sqrt)
TILEWRIGHT_MATH(rsqrt, Rsqrt)
TILEWRIGHT_MATH(exp, Exp)
TILEWRIGHT_MATH(exp2, Exp2)
TILEWRIGHT_MATH(log, Log)
TILEWRIGHT_MATH(log2, Log2)
TILEWRIGHT_MATH(expm1, Expm1)
TILEWRIGHT_MATH(log1p, Log1p)
TILEWRIGHT_MATH(sin, Sin)
TILEWRIGHT_MATH(cos, Cos)
TILEWRIGHT_MATH(tanh, Tanh)
TILEWRIGHT_MATH(erf, Erf)
TILEWRIGHT_MATH(sigmoid, Sigmoid)
#undef TILEWRIGHT_MATH

template <detail::Operand A, detail::Operand B>
auto pow(const A& base, const B& exponent, detail::Location where = detail::Location::current()) {
  using namespace detail;
  return of_floats<Op::Pow, common_type(kOperandType<A>, kOperandType<B>)>(where, base, exponent);
}

template <detail::Operand Y, detail::Operand X>
auto atan2(const Y& y, const X& x, detail::Location where = detail::Location::current()) {
  using namespace detail;
  return of_floats<Op::Atan2, common_type(kOperandType<Y>, kOperandType<X>)>(where, y, x);
}

// These two are false for an integer.
template <detail::TracedValue X>
auto isnan(const X& x, detail::Location where = detail::Location::current()) {
  return detail::binary<detail::Op::Ne>(x, x, where);
}

template <detail::TracedValue X>
auto isinf(const X& x, detail::Location where = detail::Location::current()) {
  using Real = std::conditional_t<detail::kDTypeOf<X> == DType::F64, double, float>;
  return detail::binary<detail::Op::Eq>(abs(cast<Real>(x, where), where),
                                        std::numeric_limits<Real>::infinity(), where);
}

// a * b + c, rounded once.
template <detail::Operand A, detail::Operand B, detail::Operand C>
auto fma(const A& a, const B& b, const C& c, detail::Location where = detail::Location::current()) {
  using namespace detail;
  constexpr OperandType kProduct{common_type(kOperandType<A>, kOperandType<B>),
                                 kIsLiteral<A> && kIsLiteral<B>};
  return of_floats<Op::Fma, common_type(kProduct, kOperandType<C>)>(where, a, b, c);
}

// Promises that `x` is a multiple of `divisor`, but for any tl::arange that is added into it. That can
// widen a GPU's accesses. The interpreter checks it.
template <detail::TracedValue X>
auto multiple_of(const X& x, const detail::TraceTimeInteger& divisor) {
  static_assert(detail::kIsInteger<X>,
                "tilewright: tl::multiple_of takes integers; each launch finds a pointer's alignment itself");
  return detail::TileLike<X>(
      detail::trace::multiple_of(detail::lower(x, divisor.where), divisor.value, divisor.where));
}

}  // namespace tilewright::lang
