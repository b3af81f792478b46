// Matrix products.
#pragma once

#include "tilewright/detail/operands.hpp"

namespace tilewright::lang {

// What a product of floats may do to its operands. Other types are always exact.
enum class InputPrecision : uint8_t {
  Ieee,
  Tf32,  // cut them to 11 significant bits, which lets a GPU use its tensor cores
};

inline constexpr InputPrecision ieee = InputPrecision::Ieee;
inline constexpr InputPrecision tf32 = InputPrecision::Tf32;

}  // namespace tilewright::lang

namespace tilewright::detail {

template <class A, class B>
constexpr DType checked_product_type() {
  static_assert(kRankOf<A> == kRankOf<B> && (kRankOf<A> == 2 || kRankOf<A> == 3),
                "tilewright: tl::dot multiplies two tiles of rank 2, or two batches of rank 3");
  static_assert(!kIsPointer<A> && !kIsPointer<B>,
                "tilewright: pointers cannot be multiplied; use tl::load to read them");
  static_assert(kDTypeOf<A> == kDTypeOf<B>,
                "tilewright: the operands of tl::dot must have one type; use tl::cast");
  static_assert(is_floating(kDTypeOf<A>) || kDTypeOf<A> == DType::I8,
                "tilewright: tl::dot multiplies floats or int8_t");
  return product_type(kDTypeOf<A>);
}

}  // namespace tilewright::detail

namespace tilewright::lang {

// acc + a * b, of [M, K] by [K, N], or of [B, M, K] by [B, K, N]. The sums are floats for narrower floats,
// and int32_t for int8_t.
template <detail::TracedValue A, detail::TracedValue B, detail::Operand Acc>
auto dot(const A& a, const B& b, const Acc& acc, InputPrecision precision = ieee,
         detail::Location where = detail::Location::current()) {
  using detail::lower;
  using Sum = type_of<detail::checked_product_type<A, B>()>;
  static_assert(detail::kRankOf<Acc> <= detail::kRankOf<A>,
                "tilewright: the accumulator of tl::dot has at most the rank of its operands");
  detail::expect_assignable<Sum, Acc>();
  return Tile<Sum, detail::kRankOf<A>>(
      detail::trace::dot(lower(a, where), lower(b, where), lower(acc, where), precision == tf32, where));
}

template <detail::TracedValue A, detail::TracedValue B>
auto dot(const A& a, const B& b, InputPrecision precision = ieee,
         detail::Location where = detail::Location::current()) {
  return dot(a, b, 0, precision, where);
}

}  // namespace tilewright::lang
