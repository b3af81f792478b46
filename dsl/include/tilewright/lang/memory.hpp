// Loads, stores and scratch memory. Within a program, accesses take effect in the order in which they stand.
// A masked-off lane touches no memory.
#pragma once

#include "tilewright/detail/operands.hpp"

namespace tilewright::detail {

template <class Pointer>
using Pointee = Loaded<std::remove_pointer_t<ElementOf<Pointer>>>;

template <class Pointer, class Mask, class X>
constexpr void expect_access() {
  static_assert(kIsPointer<Pointer>,
                "tilewright: the first argument must be a pointer, or a tile of pointers");
  static_assert(!kIsPointer<X>, "tilewright: memory holds numbers, not pointers; use tl::load to read one");
  mask_type<Mask>();
}

template <class Pointer, class Mask, class X>
constexpr void expect_write() {
  expect_access<Pointer, Mask, X>();
  static_assert(!std::is_const_v<std::remove_pointer_t<ElementOf<Pointer>>>,
                "tilewright: this pointer is to const, so it cannot be written through");
}

}  // namespace tilewright::detail

namespace tilewright::lang {

// A masked-off lane gives `other`.
template <detail::Operand Pointer, detail::Operand Mask = bool, detail::Operand Other = int>
auto load(const Pointer& pointer, const Mask& mask = true, const Other& other = 0,
          detail::Location where = detail::Location::current()) {
  using detail::lower;
  detail::expect_access<Pointer, Mask, Other>();
  return Tile<detail::Pointee<Pointer>, detail::kRankOf<Pointer, Mask, Other>>(detail::trace::load(
      lower(pointer, where), lower(mask, where), lower(other, where), where, detail::kDTypeOf<Pointer>));
}

// Converts `value` to the pointee. The value and the mask broadcast to the shape of the pointers.
template <detail::Operand Pointer, detail::Operand X, detail::Operand Mask = bool>
void store(const Pointer& pointer, const X& value, const Mask& mask = true,
           detail::Location where = detail::Location::current()) {
  using detail::lower;
  detail::expect_write<Pointer, Mask, X>();
  static_assert(
      !detail::kIsPointer<Pointer> || detail::kRankOf<X, Mask> <= detail::kRankOf<Pointer>,
      "tilewright: tl::store needs a pointer for each value, but the value or the mask has a higher "
      "rank than the pointers");
  detail::trace::store(lower(pointer, where), lower(value, where), lower(mask, where), where);
}

// A hint that the `count` elements from a pointer, or from each of a vector of them, will be loaded soon.
// They need not exist.
template <detail::Operand Pointer>
void prefetch(const Pointer& pointer, const detail::TraceTimeInteger& count = 1) {
  static_assert(detail::kIsPointer<Pointer> && detail::kRankOf<Pointer> <= 1,
                "tilewright: tl::prefetch takes one pointer or a vector of them, and a count of elements");
  detail::trace::prefetch(detail::lower(pointer, count.where), count.value, count.where);
}

// `count` elements that only this program sees, set to 0: shared memory on a GPU, and the stack on the CPU.
template <Element T>
Ptr<T> scratch(const detail::TraceTimeInteger& count) {
  return Ptr<T>(detail::trace::scratch(dtype_of<T>, count.value, count.where));
}

}  // namespace tilewright::lang
