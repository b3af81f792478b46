// The language's effects: loads, stores, atomics and checks. Within a program they take effect in the order
// in which they stand. A masked-off lane touches no memory.
#pragma once

#include "tilewright/lang/functions.hpp"

namespace tilewright::detail {

template <class Pointer>
using Pointee = std::remove_cv_t<std::remove_pointer_t<ElementOf<Pointer>>>;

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

// The text of a check, with the line on which it stands.
struct CheckMessage {
  template <std::convertible_to<std::string_view> Text>
  CheckMessage(const Text& message, Location here = Location::current()) : text(message), where(here) {}

  std::string_view text;
  Location where;
};

}  // namespace tilewright::detail

namespace tilewright::lang {

using MemoryOrder = detail::MemoryOrder;
inline constexpr MemoryOrder relaxed = MemoryOrder::Relaxed;
inline constexpr MemoryOrder acquire = MemoryOrder::Acquire;
inline constexpr MemoryOrder release = MemoryOrder::Release;
inline constexpr MemoryOrder acq_rel = MemoryOrder::AcquireRelease;

// A masked-off lane gives `other`.
template <detail::Operand Pointer, detail::Operand Mask = bool, detail::Operand Other = int>
auto load(const Pointer& pointer, const Mask& mask = true, const Other& other = 0,
          detail::Location where = detail::Location::current()) {
  using detail::lower;
  detail::expect_access<Pointer, Mask, Other>();
  return Tile<detail::Pointee<Pointer>, detail::kRankOf<Pointer, Mask, Other>>(
      detail::trace::load(lower(pointer, where), lower(mask, where), lower(other, where), where));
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

// Gives the values from before the update, and 0 in masked-off lanes. With tl::relaxed and an unused result,
// the compiler may merge, reorder and delay the updates.
template <detail::Operand Pointer, detail::Operand X, detail::Operand Mask = bool>
auto atomic_add(const Pointer& pointer, const X& value, const Mask& mask = true, MemoryOrder order = acq_rel,
                detail::Location where = detail::Location::current()) {
  using detail::lower;
  detail::expect_write<Pointer, Mask, X>();
  static_assert(!detail::kIsPointer<Pointer> || detail::kDTypeOf<Pointer> != DType::Bool,
                "tilewright: tl::atomic_add adds to numbers, not to bools");
  return Tile<detail::Pointee<Pointer>, detail::kRankOf<Pointer, X, Mask>>(detail::trace::atomic_add(
      lower(pointer, where), lower(value, where), lower(mask, where), order, where));
}

template <detail::Operand Pointer, detail::Operand X>
auto atomic_add(const Pointer& pointer, const X& value, MemoryOrder order,
                detail::Location where = detail::Location::current()) {
  return atomic_add(pointer, value, true, order, where);
}

// Reports one lane in which `condition` is false, and carries on. Each `{}` in the message shows the next of
// `values` in that lane. A CPU launch throws when it ends; a GPU throws from a later call.
template <detail::Operand Condition, detail::Operand... Values>
void check(const Condition& condition, const detail::CheckMessage& message, const Values&... values) {
  detail::mask_type<Condition>();
  static_assert(sizeof...(Values) <= detail::kMaxCheckValues, "tilewright: tl::check shows at most 6 values");
  static_assert((!detail::kIsPointer<Values> && ...), "tilewright: tl::check shows numbers, not pointers");
  detail::trace::check(detail::lower(condition, message.where), message.text,
                       {detail::lower(values, message.where)...}, message.where);
}

}  // namespace tilewright::lang
