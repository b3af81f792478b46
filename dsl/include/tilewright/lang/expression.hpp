// Traced values and their operators. Arithmetic builds expression templates, held by value, which are lowered
// into the IR when an effect or a variable consumes them.
#pragma once

#include <algorithm>
#include <type_traits>
#include <utility>

#include "tilewright/detail/trace.hpp"

namespace tilewright::lang {

template <class T, int Rank>
class Tile;

template <class T, int Rank>
class Var;

// A kernel parameter whose value is fixed when the kernel is traced.
template <class T>
class Constexpr {
  static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T>,
                "tilewright: a Constexpr holds a bool, an integer, a float or an enum");

 public:
  constexpr explicit Constexpr(T value) : value_(value) {}
  constexpr operator T() const { return value_; }

 private:
  T value_;
};

}  // namespace tilewright::lang

namespace tilewright::detail {

template <class...>
inline constexpr bool kNever = false;

// Uncapped, sixteen steps of `y = y * y + x` would exhaust the C++ compiler's memory.
inline constexpr int kMaxExpressionSize = 16;

// A C++ value among traced ones.
template <class T>
struct Literal {
  using element_type = T;
  static constexpr int rank() { return 0; }
  static constexpr int kNodes = 1;

  Value lower(Location where) const { return trace::constant(dtype_of<T>, to_word(value), where); }

  T value;
};

template <class T>
inline constexpr bool kIsLiteral = Element<T> || (std::is_enum_v<T> && IntegerLike<T>);
template <class T>
inline constexpr bool kIsLiteral<Literal<T>> = true;
template <class T>
inline constexpr bool kIsLiteral<lang::Constexpr<T>> = kIsLiteral<T>;

template <class T>
concept HostValue = kIsLiteral<T>;

template <class T>
concept TracedValue = requires { typename T::is_traced; };

template <class T>
concept Operand = HostValue<T> || TracedValue<T>;

// What an expression keeps of an operand: a Var's present value, or the operand itself.
template <Operand X>
auto hold(const X& x, Location /*where*/) {
  if constexpr (std::is_enum_v<X>) {
    return Literal<int64_t>{x};
  } else if constexpr (Element<X>) {
    return Literal<X>{x};
  } else {
    return x;
  }
}

template <class T>
auto hold(const lang::Constexpr<T>& x, Location where) {
  return hold(T{x}, where);
}

template <class T, int Rank>
lang::Tile<T, Rank> hold(const lang::Var<T, Rank>& variable, Location where) {
  return variable.get(where);
}

template <class X>
using Held = decltype(hold(std::declval<const X&>(), Location{}));

template <class X>
using ElementOf = typename Held<X>::element_type;

template <class... Xs>
inline constexpr int kRankOf = std::max({0, Held<Xs>::rank()...});

template <class X>
inline constexpr bool kIsPointer = std::is_pointer_v<ElementOf<X>>;

// A pointer's is its pointee's.
template <class X>
inline constexpr DType kDTypeOf = dtype_of<std::remove_pointer_t<ElementOf<X>>>;

template <class X>
inline constexpr bool kIsMask = std::same_as<ElementOf<X>, bool>;

template <class X>
inline constexpr bool kIsInteger = !kIsPointer<X> && is_integer(kDTypeOf<X>);

template <class X>
inline constexpr OperandType kOperandType{kDTypeOf<X>, kIsLiteral<X>};

template <Operand X>
Value lower(const X& x, Location where) {
  return hold(x, where).lower(where);
}

// An operand with the line of the expression that uses it. Operators cannot have default arguments, but the
// conversion to this type can.
template <class X>
struct Located {
  Located(const X& operand, Location here = Location::current()) : value(operand), where(here) {}

  const X& value;
  Location where;
};

template <Op Operation, class A, class B>
auto binary(const A& a, const B& b, Location where);

template <Op Operation, class A, class B>
auto logical(const A& a, const B& b, Location where);

template <Op Operation, class A>
auto unary(const A& a, Location where);

// A shape that knows its rank, so that a new tile can take it.
template <int Rank>
struct TileShape : Shape {};

// What tiles, expressions and variables share: their type, their operators, and what they refuse.
template <class Self, class T, int Rank>
class Traced {
  static_assert(Element<std::remove_cv_t<T>> ||
                    (std::is_pointer_v<T> && Element<Loaded<std::remove_pointer_t<T>>>),
                "tilewright: a tile holds bools, integers, floats of 8 to 64 bits, or pointers to those");
  static_assert(Rank >= 0 && Rank <= kMaxTileRank, "tilewright: a tile has a rank of 0 to 4");

 public:
  using is_traced = void;
  using element_type = T;
  static constexpr int rank() { return Rank; }

  Traced() = default;
  Traced(const Traced&) = default;
  ~Traced() = default;

  // The extents, which are constants while the kernel is traced.
  TileShape<Rank> shape(Location where = Location::current()) const {
    return {trace::shape_of(detail::lower(static_cast<const Self&>(*this), where), where)};
  }

  explicit operator bool() const {
    static_assert(
        kNever<T>,
        "tilewright: a traced value does not convert to bool; use tl::where, tl::if_ or tl::while_");
    return false;
  }

  // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-macro-parentheses): these exist to be refused.
  void operator=(const Traced& /*other*/) { refuse_assignment(); }

#define TILEWRIGHT_REFUSE(symbol)            \
  template <Operand X>                       \
  void operator symbol(const X& /*other*/) { \
    refuse_assignment();                     \
  }
  TILEWRIGHT_REFUSE(=)
  TILEWRIGHT_REFUSE(+=)
  TILEWRIGHT_REFUSE(-=)
  TILEWRIGHT_REFUSE(*=)
  TILEWRIGHT_REFUSE(/=)
  TILEWRIGHT_REFUSE(%=)
  TILEWRIGHT_REFUSE(&=)
  TILEWRIGHT_REFUSE(|=)
  TILEWRIGHT_REFUSE(^=)
  TILEWRIGHT_REFUSE(<<=)
  TILEWRIGHT_REFUSE(>>=)
#undef TILEWRIGHT_REFUSE

#define TILEWRIGHT_BINARY(symbol, op)                        \
  template <Operand X>                                       \
  friend auto operator symbol(Located<Self> a, const X& b) { \
    return binary<Op::op>(a.value, b, a.where);              \
  }                                                          \
  template <HostValue X>                                     \
  friend auto operator symbol(const X& a, Located<Self> b) { \
    return binary<Op::op>(a, b.value, b.where);              \
  }
  TILEWRIGHT_BINARY(+, Add)
  TILEWRIGHT_BINARY(-, Sub)
  TILEWRIGHT_BINARY(*, Mul)
  TILEWRIGHT_BINARY(/, Div)
  TILEWRIGHT_BINARY(%, Mod)
  TILEWRIGHT_BINARY(&, And)
  TILEWRIGHT_BINARY(|, Or)
  TILEWRIGHT_BINARY(^, Xor)
  TILEWRIGHT_BINARY(<<, Shl)
  TILEWRIGHT_BINARY(>>, Shr)
  TILEWRIGHT_BINARY(<, Lt)
  TILEWRIGHT_BINARY(<=, Le)
  TILEWRIGHT_BINARY(>, Gt)
  TILEWRIGHT_BINARY(>=, Ge)
#undef TILEWRIGHT_BINARY
  // NOLINTEND(misc-unconventional-assign-operator,bugprone-macro-parentheses)

  template <TracedValue X>
  friend auto operator&&(Located<Self> a, const X& b) {
    return logical<Op::And>(a.value, b, a.where);
  }

  template <TracedValue X>
  friend auto operator||(Located<Self> a, const X& b) {
    return logical<Op::Or>(a.value, b, a.where);
  }

 private:
  static void refuse_assignment() {
    static_assert(kNever<T>, "tilewright: tiles and parameters cannot be assigned; declare a tl::Var");
  }
};

// The operators below report the line of whatever consumes them. A Located operand would make them ambiguous:
// with the built-in ones on bool, or with the reversed `b == a` that C++20 also tries.
template <TracedValue A>
auto operator+(const A& a) {
  return hold(a, Location{});
}

template <TracedValue A>
auto operator-(const A& a) {
  return unary<Op::Neg>(a, Location{});
}

template <TracedValue A>
auto operator~(const A& a) {
  return unary<Op::Not>(a, Location{});
}

template <TracedValue A>
auto operator!(const A& a) {
  return logical<Op::Xor>(a, true, Location{});
}

template <Operand A, Operand B>
  requires(TracedValue<A> != TracedValue<B>)
auto operator&&(const A& a, const B& b) {
  return logical<Op::And>(a, b, Location{});
}

template <Operand A, Operand B>
  requires(TracedValue<A> != TracedValue<B>)
auto operator||(const A& a, const B& b) {
  return logical<Op::Or>(a, b, Location{});
}

template <Operand A, Operand B>
  requires TracedValue<A> || TracedValue<B>
auto operator==(const A& a, const B& b) {
  return binary<Op::Eq>(a, b, Location{});
}

template <Operand A, Operand B>
  requires TracedValue<A> || TracedValue<B>
auto operator!=(const A& a, const B& b) {
  return binary<Op::Ne>(a, b, Location{});
}

// A tuple that is an aggregate. It has none of std::tuple's constructors, which are slow to compile.
template <size_t Position, class T>
struct Slot {
  T value;
};

template <class Positions, class... Ts>
struct Slots;

template <size_t... Positions, class... Ts>
struct Slots<std::index_sequence<Positions...>, Ts...> : Slot<Positions, Ts>... {
  template <class Function>
  Value apply(const Function& function) const {
    return function(Slot<Positions, Ts>::value...);
  }
};

// `Operation` on `Operands`, which are first converted to `Via`. A pointer result is an offset or a choice.
template <Op Operation, DType Via, class T, class... Operands>
class Expression : public Traced<Expression<Operation, Via, T, Operands...>, T, kRankOf<Operands...>> {
 public:
  static constexpr int kNodes = (1 + ... + Operands::kNodes);

  explicit Expression(Location where, const Operands&... operands)
      : operands_{{operands}...}, where_(where) {}
  using Expression::Traced::operator=;

  Value lower(Location consumer) const {
    const Location where = where_.line() != 0 ? where_ : consumer;
    return operands_.apply([where](const Operands&... operands) {
      if constexpr (std::is_pointer_v<T> && Operation != Op::Where) {
        return trace::offset(operands.lower(where)..., Operation == Op::Sub, where);
      } else {
        return trace::map(Operation, Via, {lower_operand(operands, where)...}, where);
      }
    });
  }

 private:
  template <class X>
  static Value lower_operand(const X& x, Location where) {
    if constexpr (kIsLiteral<X> && kIsInteger<X> && Operation != Op::Cast) {
      return trace::literal(kDTypeOf<X>, to_word(x.value), Via, where);
    } else {
      return x.lower(where);
    }
  }

  Slots<std::index_sequence_for<Operands...>, Operands...> operands_;
  Location where_;
};

template <Op Operation, DType Via, class T = type_of<result_type(Operation, Via)>, class... Xs>
auto make_expression(Location where, const Xs&... operands) {
  using Result = Expression<Operation, Via, T, Held<Xs>...>;
  const Result expression(where, hold(operands, where)...);
  if constexpr (Result::kNodes > kMaxExpressionSize) {
    return lang::Tile<T, Result::rank()>(expression.lower(where));
  } else {
    return expression;
  }
}

template <Op Operation, class A, class B>
auto binary(const A& a, const B& b, Location where) {
  if constexpr (Operation == Op::Add && kIsPointer<B> && !kIsPointer<A>) {
    return binary<Operation>(b, a, where);
  } else if constexpr (kIsPointer<A> || kIsPointer<B>) {
    static_assert(
        (Operation == Op::Add || Operation == Op::Sub) && kIsInteger<B>,
        "tilewright: a pointer can only be moved by an integer, with + or -; use tl::load to read it");
    return make_expression<Operation, DType::I64, ElementOf<A>>(where, a, b);
  } else {
    static_assert(accepts(Operation, kDTypeOf<A>) && accepts(Operation, kDTypeOf<B>),
                  "tilewright: bit operations, shifts and cdiv take integers, not floats");
    return make_expression<Operation, operand_type(Operation, kOperandType<A>, kOperandType<B>)>(where, a, b);
  }
}

template <Op Operation, class A, class B>
auto logical(const A& a, const B& b, Location where) {
  static_assert(kIsMask<A> && kIsMask<B>, "tilewright: &&, || and ! take bools; compare first, as in x != 0");
  return make_expression<Operation, DType::Bool>(where, a, b);
}

template <Op Operation, class A>
auto unary(const A& a, Location where) {
  static_assert(!kIsPointer<A>, "tilewright: this operation takes numbers; use tl::load to read a pointer");
  static_assert(accepts(Operation, kDTypeOf<A>), "tilewright: ~ takes integers or bools, not floats");
  return make_expression<Operation, operand_type(Operation, kOperandType<A>, kOperandType<A>)>(where, a);
}

}  // namespace tilewright::detail
