// The named values of the language: tiles and variables.
#pragma once

#include "tilewright/lang/expression.hpp"

namespace tilewright::detail {

// Whether an X may initialise, or be assigned to, a named value whose elements are T.
template <class T, class X>
constexpr void expect_assignable() {
  if constexpr (std::is_pointer_v<T> || kIsPointer<X>) {
    static_assert(std::is_pointer_v<T> && kIsPointer<X> && std::is_convertible_v<ElementOf<X>, T>,
                  "tilewright: a pointer converts only to a pointer of the same type, and never loses const");
  } else {
    static_assert(is_floating(dtype_of<T>) || !is_floating(kDTypeOf<X>),
                  "tilewright: a float does not convert to an integer or a bool by itself; use tl::cast");
    static_assert(!std::same_as<T, bool> || !kIsInteger<X>,
                  "tilewright: an integer does not convert to a bool by itself; compare it, as in x != 0");
  }
}

// Whether assigning an X to a Var of T would round or cut it. Integer arithmetic gives i64 unasked, so a Var
// of 32 bits takes that, and so does a narrower signed one, whose type is never deduced.
template <class T, class X>
constexpr bool narrows() {
  if constexpr (std::is_pointer_v<T> || kIsPointer<X> || HostValue<X>) {
    return false;
  } else {
    const DType to = dtype_of<T>;
    const DType from = kDTypeOf<X>;
    if (is_floating(to)) return is_floating(from) && from != to && size_of(from) >= size_of(to);
    return is_integer(to) && !is_signed_integer(to) && is_integer(from) && size_of(from) > size_of(to) &&
           (size_of(to) < 4 || from == DType::U64);
  }
}

template <class T>
inline constexpr DType kPointeeOrSelf = dtype_of<std::remove_pointer_t<T>>;

// What a Var deduces. A signed one is 64-bit like all signed arithmetic, so that a running offset cannot
// wrap.
template <class X>
using VariableElement =
    std::conditional_t<kIsInteger<X> && is_signed_integer(kDTypeOf<X>), int64_t, ElementOf<X>>;

}  // namespace tilewright::detail

namespace tilewright::lang {

using tilewright::bf16;
using tilewright::f16;
using tilewright::f8e4m3;
using tilewright::f8e5m2;

// An immutable block of elements. Its element type and rank are in its C++ type, its extents in the trace.
template <class T, int Rank>
class Tile : public detail::Traced<Tile<T, Rank>, T, Rank> {
 public:
  static constexpr int kNodes = 1;

  explicit Tile(detail::Value value) : value_(value) {}

  template <detail::Operand X>
  Tile(const X& x, detail::Location where = detail::Location::current())
      : value_(detail::trace::map(detail::Op::Cast, detail::kPointeeOrSelf<T>, {detail::lower(x, where)},
                                  where)) {
    static_assert(
        detail::kRankOf<X> == Rank,
        "tilewright: the value's rank differs from the tile's; use tl::expand_dims, tl::broadcast_to "
        "or a reduction");
    detail::expect_assignable<T, X>();
  }

  using Tile::Traced::operator=;

  detail::Value lower(detail::Location /*where*/) const { return value_; }

 private:
  detail::Value value_;
};

template <detail::Operand X>
Tile(const X&) -> Tile<detail::ElementOf<X>, detail::kRankOf<X>>;

template <class T>
using Scalar = Tile<T, 0>;

template <class T>
using Ptr = Tile<T*, 0>;

// The one mutable thing. An expression takes its value when it is built, and a copy is a new variable.
template <class T, int Rank = 0>
class Var : public detail::Traced<Var<T, Rank>, T, Rank> {
 public:
  template <detail::Operand X>
  Var(const X& initial, detail::Location where = detail::Location::current())
      : variable_(detail::trace::declare(detail::lower(initial, where), detail::kPointeeOrSelf<T>, where)),
        where_(where) {
    static_assert(detail::kRankOf<X> == Rank,
                  "tilewright: a Var takes its shape from its first value, so their ranks must agree");
    detail::expect_assignable<T, X>();
  }

  Var(const Var& other, detail::Location where = detail::Location::current())
      : Var(other.get(where), where) {}
  ~Var() = default;

  Tile<T, Rank> get(detail::Location where = detail::Location::current()) const {
    return Tile<T, Rank>(detail::trace::read(variable_, where.line() != 0 ? where : where_));
  }

  // Widens to T, and broadcasts to the variable's shape.
  template <detail::Operand X>
  Var& operator=(const X& x) {
    static_assert(
        detail::kRankOf<X> <= Rank,
        "tilewright: the value has a higher rank than the Var; start it from tl::zeros or tl::full");
    detail::expect_assignable<T, X>();
    static_assert(!detail::narrows<T, X>(),
                  "tilewright: a Var keeps the type of its first value, and this value is wider; cast at the "
                  "declaration, as in tl::Var x = tl::cast<float>(first), or cast this value down");
    detail::trace::write(variable_, detail::lower(x, where_), where_);
    return *this;
  }

  Var& operator=(const Var& other) {
    if (this != &other) *this = other.get(where_);
    return *this;
  }

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define TILEWRIGHT_UPDATE(symbol, op)                                \
  template <detail::Operand X>                                       \
  Var& operator symbol(const X& x) {                                 \
    return *this = detail::binary<detail::Op::op>(*this, x, where_); \
  }
  TILEWRIGHT_UPDATE(+=, Add)
  TILEWRIGHT_UPDATE(-=, Sub)
  TILEWRIGHT_UPDATE(*=, Mul)
  TILEWRIGHT_UPDATE(/=, Div)
  TILEWRIGHT_UPDATE(%=, Mod)
  TILEWRIGHT_UPDATE(&=, And)
  TILEWRIGHT_UPDATE(|=, Or)
  TILEWRIGHT_UPDATE(^=, Xor)
  TILEWRIGHT_UPDATE(<<=, Shl)
  TILEWRIGHT_UPDATE(>>=, Shr)
#undef TILEWRIGHT_UPDATE
  // NOLINTEND(bugprone-macro-parentheses)

  Var& operator++() { return *this += 1; }
  Var& operator--() { return *this -= 1; }
  void operator++(int) { *this += 1; }
  void operator--(int) { *this -= 1; }

 private:
  detail::Value variable_;
  detail::Location where_;  // the declaration, which stands in for assignments: they cannot know their line
};

template <detail::Operand X>
Var(const X&) -> Var<detail::VariableElement<X>, detail::kRankOf<X>>;

}  // namespace tilewright::lang
