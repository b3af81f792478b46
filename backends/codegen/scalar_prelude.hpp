// The scalar operations of generated code, on the CPU and the GPU alike. They mean what dsl/core/evaluate.cpp
// says.
//
// A back end's prelude defines, before it includes this: the fixed-width integer types, TW_INLINE, and in
// namespace tw the narrow floating types, from_bits, to_float, to_f16, to_bf16 and float_remainder. It also
// defines the math functions and umulhi.
#pragma once

namespace tw {

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr bool kIsFp8 = kSame<T, f8e4m3> || kSame<T, f8e5m2>;
template <class T>
constexpr bool kIsNarrowFloat = kSame<T, f16> || kSame<T, bf16> || kIsFp8<T>;
template <class T>
constexpr bool kIsReal = kSame<T, float> || kSame<T, double>;
template <class T>
constexpr bool kIsSigned = T(-1) < T(0);

template <bool Condition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};

// The type in which updates of a T are combined.
template <class T>
using Total = typename Choice<kIsNarrowFloat<T>, float, T>::Type;

template <class T>
using Bits = typename Choice<sizeof(T) <= 2, typename Choice<sizeof(T) == 1, uint8_t, uint16_t>::Type,
                             typename Choice<sizeof(T) == 4, uint32_t, uint64_t>::Type>::Type;

template <class T>
TW_INLINE T highest() {
  if constexpr (kIsReal<T>) {
    return from_bits<float>(0x7f800000U);
  } else {
    return T(~uint64_t(0) >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <class T>
TW_INLINE T lowest() {
  return kIsReal<T> ? T(-highest<T>()) : T(uint64_t(kIsSigned<T>) << (8 * sizeof(T) - 1));
}

template <class T>
TW_INLINE bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// NaN gives 0, and anything out of range the nearest end.
template <class To, class From>
TW_INLINE To saturate(From x) {
  if (is_nan(x)) return 0;
  return x <= From(lowest<To>()) ? lowest<To>() : x >= From(highest<To>()) ? highest<To>() : To(x);
}

// In the high bits of an f16, e5m2 is itself, and e4m3 a 256th of itself.
TW_INLINE float to_float(f8e5m2 x) { return to_float(f16(uint32_t(x) << 8)); }
TW_INLINE float to_float(f8e4m3 x) {
  const uint32_t body = uint32_t(x) & 0x7f;
  return to_float(f16((uint32_t(x) & 0x80) << 8 | (body == 0x7f ? 0x7e00 : body << 7))) * 256;
}

template <class To>
TW_INLINE To to_fp8(float x) {
#ifdef TW_CONVERTS_FP8
  return round_to_fp8(To(), x);
#else
  constexpr int kFraction = kSame<To, f8e4m3> ? 3 : 2;
  constexpr uint32_t kBias = (64 >> kFraction) - 1;
  constexpr float kLargest = kSame<To, f8e4m3> ? 448 : 57344;
  const float size = from_bits<float>(from_bits<uint32_t>(x) & 0x7fffffff);
  const uint32_t bits = from_bits<uint32_t>(size < kLargest ? size : kLargest);
  // Adding this leaves a subnormal's digits in the lowest bits.
  constexpr uint32_t kUnits = (151 - kBias - kFraction) << 23;
  const uint32_t subnormal = from_bits<uint32_t>(size + from_bits<float>(kUnits)) - kUnits;
  const uint32_t normal =
      (bits - ((127 - kBias) << 23) + (1 << (22 - kFraction)) - 1 + (bits >> (23 - kFraction) & 1)) >>
      (23 - kFraction);
  return To((from_bits<uint32_t>(x) >> 24 & 0x80) | (is_nan(x)                    ? 0x7f
                                                     : bits < (128 - kBias) << 23 ? subnormal
                                                                                  : normal));
#endif
}

template <class To, class From>
TW_INLINE To cast(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kIsNarrowFloat<From>) {
    return to_float(x);
  } else if constexpr (kIsFp8<To>) {
    return to_fp8<To>(x);
  } else if constexpr (kSame<To, f16>) {
    return to_f16(x);
  } else if constexpr (kSame<To, bf16>) {
    return to_bf16(x);
  } else if constexpr (kIsReal<From> && !kIsReal<To>) {
    return saturate<To>(x);
  } else {
    return To(x);
  }
}

template <class T>
TW_INLINE T where(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
TW_INLINE T minimum(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

template <class T>
TW_INLINE T maximum(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

template <class T>
TW_INLINE T excess(T a, T b) {
  return a > b ? T(minimum(uint64_t(a) - uint64_t(b), ~uint64_t(0) >> 1)) : 0;
}

template <class T>
TW_INLINE T absolute(T a) {
  return a <= 0 ? T(0) - a : a;  // also turns -0.0 into 0.0
}

template <class T>
TW_INLINE T divide(T a, T b) {
  if constexpr (!kIsReal<T>) {
    if (b == 0) return 0;
    if (kIsSigned<T> && b == T(-1)) return T(0 - uint64_t(a));
  }
  return a / b;
}

template <class T>
TW_INLINE T modulo(T a, T b) {
  if constexpr (kIsReal<T>) {
    return float_remainder(a, b);
  } else {
    return b == 0 ? a : kIsSigned<T> && b == T(-1) ? 0 : a % b;
  }
}

template <class T>
TW_INLINE T cdiv(T a, T b) {
  return divide(a, b) + T(b != 0 && modulo(a, b) != 0 && (a > 0) == (b > 0));
}

template <class T>
TW_INLINE T shift_left(T a, T count) {
  return uint64_t(count) < 8 * sizeof(T) ? T(uint64_t(a) << count) : 0;
}

template <class T>
TW_INLINE T shift_right(T a, T count) {
  if (uint64_t(count) < 8 * sizeof(T)) return a >> count;
  return kIsSigned<T> ? a >> (8 * sizeof(T) - 1) : 0;
}

// In elements, between two buffers of one type.
template <class T>
TW_INLINE int64_t distance(const T* from, const T* to) {
  return int64_t(uint64_t(to) - uint64_t(from)) / int64_t(sizeof(T));
}

// A value that a message shows: its bytes, in the low ones of a word.
template <class T>
TW_INLINE uint64_t raw(T value) {
  return from_bits<Bits<T>>(value);
}

// The operations of reductions and atomics. `apply` takes scalars or vectors.
#define TW_FOLD(Name, result, neutral)   \
  struct Name {                          \
    template <class T>                   \
    static TW_INLINE T apply(T a, T b) { \
      return result;                     \
    }                                    \
    template <class T>                   \
    static TW_INLINE T identity() {      \
      return T(neutral);                 \
    }                                    \
  };
// clang-format off
TW_FOLD(Add, a + b, -T(0))  // -0.0 + x is x for every x, whereas 0.0 + -0.0 is not -0.0
TW_FOLD(Minimum, minimum(a, b), highest<T>())
TW_FOLD(Maximum, maximum(a, b), lowest<T>())
TW_FOLD(And, a & b, -1)
TW_FOLD(Or, a | b, 0)
TW_FOLD(Xor, a ^ b, 0)
// clang-format on
#undef TW_FOLD
struct Replace {};

// What an update makes of a cell.
template <class Fold, class T>
TW_INLINE T updated(T cell, T value) {
  if constexpr (kSame<Fold, Replace>) {
    return value;
  } else {
    return cast<T>(Fold::apply(cast<Total<T>>(cell), cast<Total<T>>(value)));
  }
}

}  // namespace tw
