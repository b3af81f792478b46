// Atomic updates. Each gives the values from before it, and 0 in masked-off lanes. With tl::relaxed and an
// unused result, the compiler may merge, reorder and delay all but the two exchanges.
#pragma once

#include "tilewright/lang/view.hpp"

namespace tilewright::detail {

template <class Pointer, class Mask, class X>
constexpr void expect_update() {
  expect_write<Pointer, Mask, X>();
  static_assert(!kConverts<std::remove_pointer_t<ElementOf<Pointer>>>,
                "tilewright: an atomic needs the type of its cells, which tl::As leaves open");
}

template <Op Operation, class Pointer, class X, class Mask>
auto atomic(const Pointer& pointer, const X& value, const Mask& mask, MemoryOrder order, Location where) {
  expect_update<Pointer, Mask, X>();
  static_assert(
      !kIsPointer<Pointer> || info(Operation).domain != Domain::Numbers || kDTypeOf<Pointer> != DType::Bool,
      "tilewright: this atomic works on numbers; bools have tl::atomic_and, tl::atomic_or and "
      "tl::atomic_xor");
  static_assert(accepts(Operation, kDTypeOf<Pointer>),
                "tilewright: a bitwise atomic works on integers and bools, not on floats");
  return lang::Tile<Pointee<Pointer>, kRankOf<Pointer, X, Mask>>(
      trace::atomic(Operation, lower(pointer, where), lower(value, where), lower(mask, where), order, where));
}

template <Op Operation, class T, int Rank, class X, class Mask>
auto atomic(const lang::Window<T, Rank>& window, const X& value, const Mask& mask, MemoryOrder order,
            Location where) {
  return atomic<Operation>(window.pointers, value, both(window.mask, mask, where), order, where);
}

template <class X>
concept PointersOrWindow = Operand<X> || requires(X window) { window.pointers; };

}  // namespace tilewright::detail

namespace tilewright::lang {

using MemoryOrder = detail::MemoryOrder;
inline constexpr MemoryOrder relaxed = MemoryOrder::Relaxed;
inline constexpr MemoryOrder acquire = MemoryOrder::Acquire;
inline constexpr MemoryOrder release = MemoryOrder::Release;
inline constexpr MemoryOrder acq_rel = MemoryOrder::AcquireRelease;

#define TILEWRIGHT_ATOMIC(name, op)                                                                       \
  template <detail::PointersOrWindow Pointer, detail::Operand X, detail::Operand Mask = bool>             \
  auto name(const Pointer& pointer, const X& value, const Mask& mask = true, MemoryOrder order = acq_rel, \
            detail::Location where = detail::Location::current()) {                                       \
    return detail::atomic<detail::Op::op>(pointer, value, mask, order, where);                            \
  }                                                                                                       \
  template <detail::PointersOrWindow Pointer, detail::Operand X>                                          \
  auto name(const Pointer& pointer, const X& value, MemoryOrder order,                                    \
            detail::Location where = detail::Location::current()) {                                       \
    return name(pointer, value, true, order, where);                                                      \
  }
TILEWRIGHT_ATOMIC(atomic_add, Add)
TILEWRIGHT_ATOMIC(atomic_min, Minimum)
TILEWRIGHT_ATOMIC(atomic_max, Maximum)
TILEWRIGHT_ATOMIC(atomic_and, And)
TILEWRIGHT_ATOMIC(atomic_or, Or)
TILEWRIGHT_ATOMIC(atomic_xor, Xor)
TILEWRIGHT_ATOMIC(atomic_xchg, Replace)
#undef TILEWRIGHT_ATOMIC

// Stores `value` where the cell has the bits of `expected`.
template <detail::Operand Pointer, detail::Operand Expected, detail::Operand X, detail::Operand Mask = bool>
auto atomic_cas(const Pointer& pointer, const Expected& expected, const X& value, const Mask& mask = true,
                MemoryOrder order = acq_rel, detail::Location where = detail::Location::current()) {
  using namespace detail;
  expect_update<Pointer, Mask, std::conditional_t<kIsPointer<Expected>, Expected, X>>();
  return Tile<Pointee<Pointer>, kRankOf<Pointer, Expected, X, Mask>>(trace::compare_and_swap(
      lower(pointer, where), lower(expected, where), lower(value, where), lower(mask, where), order, where));
}

template <detail::Operand Pointer, detail::Operand Expected, detail::Operand X>
auto atomic_cas(const Pointer& pointer, const Expected& expected, const X& value, MemoryOrder order,
                detail::Location where = detail::Location::current()) {
  return atomic_cas(pointer, expected, value, true, order, where);
}

}  // namespace tilewright::lang
