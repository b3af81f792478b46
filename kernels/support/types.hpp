// The element types of the operators' kernels.
#pragma once

#include <bit>
#include <limits>

#include "tilewright/lang.hpp"

namespace tilewright::detail {

namespace tl = lang;

inline constexpr auto index_types = type_list<int32_t, int64_t>;
inline constexpr auto float_types = type_list<float, double, f16, bf16>;

// The type in which T is added up.
template <class T>
using Accumulator = std::conditional_t<is_half(dtype_of<T>), float, T>;

// Tensors of any type, which a kernel works on as T.
template <class T>
using In = tl::View<const tl::As<T>>;
template <class T>
using Out = tl::View<tl::As<T>>;
using Indices = In<int64_t>;

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

// What a bad index leaves in a result. With all bits set, an integer that carries a float's bits is NaN too.
template <class T>
inline constexpr T kPoison =
    std::floating_point<T> ? std::numeric_limits<T>::quiet_NaN() : static_cast<T>(-1);

// Each calls `body.template operator()<T>()` with the T in which elements of `type` are worked on.
template <class Body>
auto with_real(DType type, const Body& body) {
  return type == DType::F64 ? body.template operator()<double>() : body.template operator()<float>();
}

template <class Body>
auto with_number(DType type, const Body& body) {
  if (is_floating(type)) return with_real(type, body);
  return type == DType::U64 ? body.template operator()<uint64_t>() : body.template operator()<int64_t>();
}

// The bits that a number needs, which is not negative.
constexpr int bits_of(int64_t number) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(number)));
}

// The narrowest index type that holds `largest`.
constexpr DType index_type_for(int64_t largest) {
  return largest <= std::numeric_limits<int32_t>::max() ? DType::I32 : DType::I64;
}

}  // namespace tilewright::detail
