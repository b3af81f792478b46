// Element types: as run-time values (DType), as C++ types, and the mapping between the two.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "tilewright/half.hpp"

namespace tilewright {

enum class DType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F8E4M3,
  F8E5M2,
  F16,
  BF16,
  F32,
  F64
};

constexpr bool is_floating(DType type) { return type >= DType::F8E4M3; }
constexpr bool is_signed_integer(DType type) { return type >= DType::I8 && type <= DType::I64; }
constexpr bool is_unsigned_integer(DType type) { return type >= DType::U8 && type <= DType::U64; }
constexpr bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }

// Bytes in one element.
constexpr int size_of(DType type) {
  return std::array{1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8}[static_cast<size_t>(type)];
}

constexpr std::string_view to_string(DType type) {
  return std::array{"bool", "i8",     "i16",    "i32", "i64",  "u8",  "u16", "u32",
                    "u64",  "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64"}[static_cast<size_t>(type)];
}

// A C++ type that tensors and tiles can hold.
template <class T>
concept Element =
    (std::integral<T> && sizeof(T) <= 8) || std::same_as<T, f8e4m3> || std::same_as<T, f8e5m2> ||
    std::same_as<T, f16> || std::same_as<T, bf16> || std::same_as<T, float> || std::same_as<T, double>;

namespace lang {

// The elements of a tl::View or a tl::Ptr that takes a tensor of any type. Loads convert them to T.
template <Element T>
struct As;

}  // namespace lang

namespace detail {

template <class T>
struct LoadedAs : std::type_identity<T> {};
template <class T>
struct LoadedAs<lang::As<T>> : std::type_identity<T> {};

// What a load through a `Pointee*` gives.
template <class Pointee>
using Loaded = typename LoadedAs<std::remove_cv_t<Pointee>>::type;

template <class Pointee>
inline constexpr bool kConverts = !std::same_as<Loaded<Pointee>, std::remove_cv_t<Pointee>>;

template <class... Types>
struct TypeList {
  template <size_t N>
  using At = std::tuple_element_t<N, std::tuple<Types...>>;
};

template <class... Types>
inline constexpr TypeList<Types...> type_list;

// In the order of DType.
inline constexpr auto element_types = type_list<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
                                                uint32_t, uint64_t, f8e4m3, f8e5m2, f16, bf16, float, double>;

constexpr bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }

constexpr bool is_fp8(DType type) { return type == DType::F8E4M3 || type == DType::F8E5M2; }
// Arithmetic on these goes through f32.
constexpr bool is_narrow_float(DType type) { return is_half(type) || is_fp8(type); }

constexpr DType integer_dtype(int bytes, bool is_signed) {
  const int first = static_cast<int>(is_signed ? DType::I8 : DType::U8);
  return static_cast<DType>(first + std::countr_zero(static_cast<unsigned>(bytes)));
}

template <Element T>
constexpr DType find_dtype() {
  if (std::same_as<T, bool>) return DType::Bool;
  if (std::integral<T>) return integer_dtype(sizeof(T), std::is_signed_v<T>);
  if (sizeof(T) == 1) return std::same_as<T, f8e4m3> ? DType::F8E4M3 : DType::F8E5M2;
  if (sizeof(T) == 2) return std::same_as<T, f16> ? DType::F16 : DType::BF16;
  return sizeof(T) == 4 ? DType::F32 : DType::F64;
}

}  // namespace detail

template <class T>
inline constexpr DType dtype_of = detail::find_dtype<detail::Loaded<T>>();

template <DType Type>
using type_of = decltype(detail::element_types)::At<static_cast<size_t>(Type)>;

namespace detail {

// Calls `body.template operator()<T>()` for the T in `types` that `type` names. Returns whether there is one.
template <class... Types, class Body>
bool visit_dtype(TypeList<Types...> /*types*/, DType type, const Body& body) {
  return ((dtype_of<Types> == type && (body.template operator()<Types>(), true)) || ...);
}

}  // namespace detail
}  // namespace tilewright
