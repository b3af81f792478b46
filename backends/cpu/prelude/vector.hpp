// The operations of generated code on vectors of N lanes, as a thin layer over Highway. They have the names
// and the meaning of the scalar ones, so one spelling serves both.
#pragma once

namespace tw {

template <class T, int N>
using Tag = hn::FixedTag<typename Choice<kIsNarrowFloat<T>, Bits<T>, T>::Type, N>;

template <class T, int N>
struct Vec {
  hn::Vec<Tag<T, N>> raw;
};

// All masks of N lanes have one width, whatever was compared.
template <int N>
using MaskTag = Tag<hwy::SignedFromSize<HWY_MIN(8, HWY_MAX_BYTES / N)>, N>;

template <int N>
struct Mask {
  hn::Mask<MaskTag<N>> raw;
};

template <class To, class From>
TW_INLINE hn::Mask<To> resize_mask(To to, From from, hn::Mask<From> mask) {
  if constexpr (sizeof(hn::TFromD<To>) > sizeof(hn::TFromD<From>)) {
    return hn::PromoteMaskTo(to, from, mask);
  } else if constexpr (sizeof(hn::TFromD<To>) < sizeof(hn::TFromD<From>)) {
    return hn::DemoteMaskTo(to, from, mask);
  } else {
    return hn::RebindMask(to, mask);
  }
}

template <int N, class T>
TW_INLINE Vec<T, N> splat(T value) {
  return {hn::Set(Tag<T, N>(), static_cast<hn::TFromD<Tag<T, N>>>(value))};
}

template <int N>
TW_INLINE Mask<N> splat(bool value) {
  return {hn::FirstN(MaskTag<N>(), value ? N : 0)};
}

template <int N>
TW_INLINE Vec<int32_t, N> iota(int32_t first) {
  return {hn::Iota(Tag<int32_t, N>(), first)};
}

// A vector's lanes one by one, for what has no instruction.
template <class T, int N>
struct Elements {
  using Lane = hn::TFromD<Tag<T, N>>;

  TW_INLINE explicit Elements(Vec<T, N> vector) { hn::StoreU(vector.raw, Tag<T, N>(), lanes); }
  TW_INLINE T operator[](int lane) const { return static_cast<T>(lanes[lane]); }

  Lane lanes[N];
};

template <class T, int N>
TW_INLINE T lane_of(Vec<T, N> vector, int lane) {
  return Elements<T, N>(vector)[lane];
}

template <class T, int N, class Function>
TW_INLINE Vec<T, N> generate(Function lane_value) {
  hn::TFromD<Tag<T, N>> lanes[N];
  for (int lane = 0; lane < N; ++lane) lanes[lane] = static_cast<hn::TFromD<Tag<T, N>>>(lane_value(lane));
  return {hn::LoadU(Tag<T, N>(), lanes)};
}

#define TW_ARITHMETIC(name, highway)                   \
  template <class T, int N>                            \
  TW_INLINE Vec<T, N> name(Vec<T, N> a, Vec<T, N> b) { \
    return {hn::highway(a.raw, b.raw)};                \
  }
TW_ARITHMETIC(operator+, Add)
TW_ARITHMETIC(operator-, Sub)
TW_ARITHMETIC(operator*, Mul)
TW_ARITHMETIC(operator&, And)
TW_ARITHMETIC(operator|, Or)
TW_ARITHMETIC(operator^, Xor)
TW_ARITHMETIC(umulhi, MulHigh)
#undef TW_ARITHMETIC

#define TW_COMPARISON(name, highway)                                            \
  template <class T, int N>                                                     \
  TW_INLINE Mask<N> name(Vec<T, N> a, Vec<T, N> b) {                            \
    return {resize_mask(MaskTag<N>(), Tag<T, N>(), hn::highway(a.raw, b.raw))}; \
  }
TW_COMPARISON(operator==, Eq)
TW_COMPARISON(operator<, Lt)
TW_COMPARISON(operator<=, Le)
#undef TW_COMPARISON

#define TW_LOGIC(name, highway)                  \
  template <int N>                               \
  TW_INLINE Mask<N> name(Mask<N> a, Mask<N> b) { \
    return {hn::highway(a.raw, b.raw)};          \
  }
TW_LOGIC(operator&&, And)
TW_LOGIC(operator||, Or)
TW_LOGIC(operator!=, Xor)
#undef TW_LOGIC

template <int N>
TW_INLINE Mask<N> operator!(Mask<N> mask) {
  return {hn::Not(mask.raw)};
}

// Highway's Ne is false for NaN on some targets.
template <class T, int N>
TW_INLINE Mask<N> operator!=(Vec<T, N> a, Vec<T, N> b) {
  return !(a == b);
}

template <class T, int N>
TW_INLINE Vec<T, N> operator~(Vec<T, N> a) {
  return {hn::Not(a.raw)};
}

template <class T, int N>
TW_INLINE Vec<T, N> operator-(Vec<T, N> a) {
  if constexpr (kIsSigned<T>) {
    return {hn::Neg(a.raw)};
  } else {
    return splat<N>(T(0)) - a;
  }
}

template <class T, int N>
TW_INLINE Vec<T, N> absolute(Vec<T, N> a) {
  if constexpr (kIsSigned<T>) {
    return {hn::Abs(a.raw)};
  } else {
    return a;
  }
}

template <class T, int N>
TW_INLINE Vec<T, N> where(Mask<N> condition, Vec<T, N> a, Vec<T, N> b) {
  return {hn::IfThenElse(resize_mask(Tag<T, N>(), MaskTag<N>(), condition.raw), a.raw, b.raw)};
}

// Given a NaN, Highway's Min and Max return their second operand on x86, and vary elsewhere.
#define TW_EXTREME(name, highway)                                                               \
  template <class T, int N>                                                                     \
  TW_INLINE Vec<T, N> name(Vec<T, N> a, Vec<T, N> b) {                                          \
    Vec<T, N> result{hn::highway(a.raw, b.raw)};                                                \
    if constexpr (kIsReal<T> && !HWY_ARCH_X86) result = where(b != b, b, result);               \
    if constexpr (kIsReal<T>) result.raw = hn::IfThenElse(hn::IsNaN(a.raw), a.raw, result.raw); \
    return result;                                                                              \
  }
TW_EXTREME(minimum, Min)
TW_EXTREME(maximum, Max)
#undef TW_EXTREME

// x86 divides integers one at a time.
#define TW_BY_LANE(name)                                                            \
  template <class T, int N>                                                         \
  TW_INLINE Vec<T, N> name(Vec<T, N> a, Vec<T, N> b) {                              \
    const Elements<T, N> left(a);                                                   \
    const Elements<T, N> right(b);                                                  \
    return generate<T, N>([&](int lane) { return name(left[lane], right[lane]); }); \
  }
TW_BY_LANE(divide)
TW_BY_LANE(modulo)
TW_BY_LANE(cdiv)
#undef TW_BY_LANE

template <int N>
TW_INLINE Vec<float, N> divide(Vec<float, N> a, Vec<float, N> b) {
  return {hn::Div(a.raw, b.raw)};
}

template <int N>
TW_INLINE Vec<double, N> divide(Vec<double, N> a, Vec<double, N> b) {
  return {hn::Div(a.raw, b.raw)};
}

// Highway leaves a count beyond the width undefined, so such a shift goes to the last bit and is patched.
template <class T, int N>
TW_INLINE Vec<T, N> capped_count(Vec<T, N> count) {
  const hn::RebindToUnsigned<Tag<T, N>> bits;
  return {hn::BitCast(Tag<T, N>(), hn::Min(hn::BitCast(bits, count.raw), hn::Set(bits, 8 * sizeof(T) - 1)))};
}

template <class T, int N>
TW_INLINE Vec<T, N> shift_left(Vec<T, N> a, Vec<T, N> count) {
  const auto capped = capped_count(count).raw;
  return {hn::IfThenElseZero(hn::Eq(capped, count.raw), hn::Shl(a.raw, capped))};
}

template <class T, int N>
TW_INLINE Vec<T, N> shift_right(Vec<T, N> a, Vec<T, N> count) {
  const auto capped = capped_count(count).raw;
  const auto shifted = hn::Shr(a.raw, capped);
  return {kIsSigned<T> ? shifted : hn::IfThenElseZero(hn::Eq(capped, count.raw), shifted)};
}

template <class To, class From, int N>
TW_INLINE Vec<To, N> from_bits(Vec<From, N> bits) {
  return {hn::BitCast(Tag<To, N>(), bits.raw)};
}

template <class To, class V>
TW_INLINE hn::Vec<To> convert_number(To to, V value) {
  if constexpr (sizeof(hn::TFromD<To>) > sizeof(hn::TFromV<V>)) {
    return hn::PromoteTo(to, value);
  } else if constexpr (sizeof(hn::TFromD<To>) < sizeof(hn::TFromV<V>)) {
    return hn::DemoteTo(to, value);
  } else {
    return hn::ConvertTo(to, value);
  }
}

// For AVX-512, GCC 12 may merge the load of part of a vector, its extension and a mask into one instruction,
// and then crash over it. So it is not told where the part comes from.
template <class To, class V>
TW_INLINE hn::Vec<To> extend(To to, V integers) {
#if HWY_COMPILER_GCC_ACTUAL && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (hn::MaxLanes(To()) * sizeof(hn::TFromV<V>) < 16) asm("" : "+v"(integers.raw));
#endif
  return hn::PromoteTo(to, integers);
}

template <class To, class From, int N>
TW_INLINE Vec<To, N> cast_narrow_float(Vec<From, N> x) {
  if constexpr (kIsFp8<From>) {  // as to_float
    const Tag<uint16_t, N> words;
    const Vec<uint16_t, N> bits{extend(words, x.raw)};
    const Vec<uint16_t, N> body = bits & splat<N>(uint16_t{0x7f});
    const auto shifted =
        hn::Or(hn::ShiftLeft<8>((bits ^ body).raw), hn::ShiftLeft < kSame<From, f8e4m3> ? 7 : 8 > (body.raw));
    const auto half = hn::IfThenElse(hn::Eq(body.raw, hn::Set(words, 0x7f)), hn::Set(words, 0x7e00), shifted);
    return cast_narrow_float<float>(Vec<f16, N>{half}) * splat<N>(kSame<From, f8e4m3> ? 256.0F : 1.0F);
  } else if constexpr (kSame<From, bf16>) {
    return {hn::BitCast(Tag<float, N>(), hn::ShiftLeft<16>(extend(Tag<uint32_t, N>(), x.raw)))};
  } else if constexpr (kSame<To, bf16>) {  // Highway leaves this rounding unspecified
    const Vec<uint32_t, N> bits{hn::BitCast(Tag<uint32_t, N>(), x.raw)};
    const Vec<uint32_t, N> odd = Vec<uint32_t, N>{hn::ShiftRight<16>(bits.raw)} & splat<N>(1U);
    const Vec<uint32_t, N> rounded = where(x != x, splat<N>(0x7fc00000U), bits + odd + splat<N>(0x7fffU));
    return {hn::TruncateTo(Tag<bf16, N>(), hn::ShiftRight<16>(rounded.raw))};
  } else if constexpr (kIsFp8<To> ||
                       (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2)) {  // without F16C, Highway drops infinities
    const Elements<From, N> lanes(x);
    return generate<To, N>([&](int lane) { return cast<To>(lanes[lane]); });
  } else if constexpr (kSame<From, f16>) {
    return {hn::PromoteTo(Tag<float, N>(), hn::BitCast(Tag<hwy::float16_t, N>(), x.raw))};
  } else {
    return {hn::BitCast(Tag<f16, N>(), hn::DemoteTo(Tag<hwy::float16_t, N>(), x.raw))};
  }
}

template <class To, class From, int N>
TW_INLINE Vec<To, N> cast(Vec<From, N> x) {
  const Tag<To, N> to;
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kIsNarrowFloat<To> || kIsNarrowFloat<From>) {
    return cast_narrow_float<To>(x);
  } else if constexpr (kIsReal<To>) {
    return {convert_number(to, x.raw)};
  } else if constexpr (kIsReal<From>) {
    return {convert_number(to, hn::IfThenZeroElse(hn::IsNaN(x.raw), x.raw))};
  } else if constexpr (sizeof(To) > sizeof(From)) {
    using Extended = typename Choice<kIsSigned<From>, hwy::MakeSigned<To>, hwy::MakeUnsigned<To>>::Type;
    return {hn::BitCast(to, extend(Tag<Extended, N>(), x.raw))};
  } else if constexpr (sizeof(To) < sizeof(From)) {
    const auto bits = hn::BitCast(Tag<hwy::MakeUnsigned<From>, N>(), x.raw);
    return {hn::BitCast(to, hn::TruncateTo(Tag<hwy::MakeUnsigned<To>, N>(), bits))};
  } else {
    return {hn::BitCast(to, x.raw)};
  }
}

}  // namespace tw
