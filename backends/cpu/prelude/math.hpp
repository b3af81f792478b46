// The math functions. Highway has most of them for a range of ordinary inputs, and the rest of the line is
// added here. A scalar goes through the same code as a vector, so a result does not depend on where it is
// computed.
#pragma once

namespace tw {

template <class T, int N>
TW_INLINE Vec<T, N> like(Vec<T, N> /*model*/, double value) {
  return splat<N>(T(value));
}

template <class T, int N>
TW_INLINE Vec<T, N> keeping_nan(Vec<T, N> x, hn::Vec<Tag<T, N>> result) {
  return {hn::IfThenElse(hn::IsNaN(x.raw), x.raw, result)};
}

#define TW_MATH(name)                          \
  template <class T, int N>                    \
  TW_INLINE Vec<T, N> name(Vec<T, N> x);       \
  template <class T>                           \
  TW_INLINE T name(T x) {                      \
    return hn::GetLane(name(splat<1>(x)).raw); \
  }                                            \
  template <class T, int N>                    \
  TW_INLINE Vec<T, N> name(Vec<T, N> x)

// Without an instruction for these, Highway goes through integers, which lose the sign of a zero.
TW_MATH(floor) { return {hn::CopySign(hn::Floor(x.raw), x.raw)}; }
TW_MATH(ceil) { return {hn::CopySign(hn::Ceil(x.raw), x.raw)}; }
TW_MATH(trunc) { return {hn::CopySign(hn::Trunc(x.raw), x.raw)}; }
TW_MATH(rint) { return {hn::CopySign(hn::Round(x.raw), x.raw)}; }
TW_MATH(round) {
  const Vec<T, N> whole = trunc(absolute(x));
  return {hn::CopySign(where(like(x, 0.5) <= absolute(x) - whole, whole + like(x, 1), whole).raw, x.raw)};
}
TW_MATH(sqrt) { return {hn::Sqrt(x.raw)}; }
TW_MATH(rsqrt) { return divide(like(x, 1), sqrt(x)); }

TW_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
TW_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

template <class T, int N>
TW_INLINE Vec<T, N> fma(Vec<T, N> a, Vec<T, N> b, Vec<T, N> c) {
  if constexpr (HWY_NATIVE_FMA) return {hn::MulAdd(a.raw, b.raw, c.raw)};
  return generate<T, N>([&](int n) { return fma(lane_of(a, n), lane_of(b, n), lane_of(c, n)); });
}

// At these limits the result has just overflowed. Beyond them Highway's exponent would wrap.
TW_MATH(exp) {
  return keeping_nan(x, hn::Exp(Tag<T, N>(), hn::Min(x.raw, like(x, sizeof(T) == 4 ? 89 : 710).raw)));
}
TW_MATH(exp2) {
  return keeping_nan(x, hn::Exp2(Tag<T, N>(), hn::Min(x.raw, like(x, sizeof(T) == 4 ? 129 : 1025).raw)));
}
TW_MATH(tanh) { return keeping_nan(x, hn::Tanh(Tag<T, N>(), x.raw)); }
TW_MATH(sigmoid) { return divide(like(x, 1), like(x, 1) + exp(-x)); }

template <class T, int N>
TW_INLINE Vec<T, N> logarithm(Vec<T, N> x, hn::Vec<Tag<T, N>> ordinary) {
  const Vec<T, N> zero = like(x, 0);
  const Vec<T, N> infinity = splat<N>(highest<T>());
  const Vec<T, N> special =
      where(x == zero, -infinity, where(x == infinity, infinity, like(x, __builtin_nan(""))));
  return where(zero < x && x < infinity, Vec<T, N>{ordinary}, special);
}

TW_MATH(log) { return logarithm(x, hn::Log(Tag<T, N>(), x.raw)); }
TW_MATH(log2) { return logarithm(x, hn::Log2(Tag<T, N>(), x.raw)); }

// The second term makes up for the rounding of the sum.
TW_MATH(log1p) {
  const Vec<T, N> sum = x + like(x, 1);
  const Vec<T, N> lost =
      where(like(x, 0) < sum && sum < like(x, 1e15), divide(x - (sum - like(x, 1)), sum), like(x, 0));
  return where(sum == like(x, 1), x, log(sum) + lost);
}

TW_MATH(expm1) {
  const Vec<T, N> small{hn::Expm1(Tag<T, N>(), x.raw)};
  return where(x == like(x, 0), x, where(absolute(x) < like(x, 1), small, exp(x) - like(x, 1)));
}

#define TW_BINARY_MATH(name)                                \
  template <class T, int N>                                 \
  TW_INLINE Vec<T, N> name(Vec<T, N> a, Vec<T, N> b);       \
  template <class T>                                        \
  TW_INLINE T name(T a, T b) {                              \
    return hn::GetLane(name(splat<1>(a), splat<1>(b)).raw); \
  }                                                         \
  template <class T, int N>                                 \
  TW_INLINE Vec<T, N> name(Vec<T, N> a, Vec<T, N> b)

// The angle is found in the first octant, and mirrored from there.
TW_BINARY_MATH(atan2) {
  constexpr double kPi = 3.14159265358979323846;
  const Vec<T, N> low = minimum(absolute(a), absolute(b));
  const Vec<T, N> high = maximum(absolute(a), absolute(b));
  const Vec<T, N> slope = where(low == like(a, 0), low, where(low == high, like(a, 1), divide(low, high)));
  Vec<T, N> angle = keeping_nan(slope, hn::Atan(Tag<T, N>(), slope.raw));
  angle = where(absolute(b) < absolute(a), like(a, kPi / 2) - angle, angle);
  angle = where(Vec<T, N>{hn::CopySign(like(a, 1).raw, b.raw)} < like(a, 0), like(a, kPi) - angle, angle);
  return {hn::CopySign(angle.raw, a.raw)};
}

// The logarithm needs more digits than the result. Doubles have them for floats, and go to the C library
// themselves.
TW_BINARY_MATH(pow) {
  if constexpr (sizeof(T) == 8) {
    return generate<T, N>([&](int n) { return __builtin_pow(lane_of(a, n), lane_of(b, n)); });
  } else if constexpr (N * sizeof(double) > HWY_MAX_BYTES) {
    const Tag<T, N / 2> half;
    using Half = Vec<T, N / 2>;
    return {hn::Combine(Tag<T, N>(),
                        pow(Half{hn::UpperHalf(half, a.raw)}, Half{hn::UpperHalf(half, b.raw)}).raw,
                        pow(Half{hn::LowerHalf(half, a.raw)}, Half{hn::LowerHalf(half, b.raw)}).raw)};
  } else {
    const Vec<T, N> size = cast<T>(exp(cast<double>(b) * log(cast<double>(absolute(a)))));
    const Mask<N> is_whole = trunc(b) == b;
    const Mask<N> is_odd = is_whole && trunc(b * like(b, 0.5)) != b * like(b, 0.5);
    Vec<T, N> power = where(absolute(a) == like(a, 1) && b == b, like(a, 1), size);
    power = where(is_odd, Vec<T, N>{hn::CopySign(power.raw, a.raw)}, power);
    power =
        where(!is_whole && splat<N>(lowest<T>()) < a && a < like(a, 0), like(a, __builtin_nan("")), power);
    return where(b == like(b, 0) || a == like(a, 1), like(a, 1), power);
  }
}
#undef TW_BINARY_MATH

// Highway subtracts multiples of pi with too few digits for a large angle, so those go to the C library.
template <class T, int N>
TW_INLINE Vec<T, N> periodic(Vec<T, N> x, hn::Vec<Tag<T, N>> ordinary, double (*exact)(double)) {
  const Mask<N> is_small = absolute(x) <= like(x, 39000);
  if (HWY_LIKELY(hn::AllTrue(MaskTag<N>(), is_small.raw))) return {ordinary};
  return where(is_small, Vec<T, N>{ordinary}, generate<T, N>([&](int n) { return exact(lane_of(x, n)); }));
}

TW_MATH(sin) {
  const Vec<T, N> sine =
      periodic(x, hn::Sin(Tag<T, N>(), x.raw), [](double angle) { return __builtin_sin(angle); });
  return where(x == like(x, 0), x, sine);  // keeps -0.0
}
TW_MATH(cos) {
  return periodic(x, hn::Cos(Tag<T, N>(), x.raw), [](double angle) { return __builtin_cos(angle); });
}

// The highest power comes first.
template <class T, int N, class... Coefficients>
TW_INLINE Vec<T, N> polynomial(Vec<T, N> x, double first, Coefficients... rest) {
  Vec<T, N> sum = like(x, first);
  ((sum.raw = hn::MulAdd(sum.raw, x.raw, like(x, rest).raw)), ...);
  return sum;
}

// Below 1, erf(x) = x + x P(x^2). From there, erf(x) = 1 - exp(-x^2) Q((x - 2) / (x + 2)), until that rounds
// to 1. P and Q interpolate at Chebyshev nodes.
TW_MATH(erf) {
  const Vec<T, N> size{hn::Min(absolute(x).raw, like(x, sizeof(T) == 4 ? 4 : 6).raw)};
  const Vec<T, N> square = size * size;
  const Vec<T, N> ratio = divide(size - like(x, 2), size + like(x, 2));
  Vec<T, N> p;
  Vec<T, N> q;
  if constexpr (sizeof(T) == 4) {
    p = polynomial(square, 7.875875e-05, -0.00080168643, 0.0051890872, -0.026854211, 0.11283594, -0.37612626,
                   0.12837917);
    q = polynomial(ratio, -0.0008379754, 0.00681114, 0.0037323718, -0.07896831, 0.2416582, -0.42718598,
                   0.25539568);
  } else {
    p = polynomial(square, -7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
                   1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707,
                   -0.0008548325975389692, 0.0052239776071164225, -0.02686617064323777, 0.11283791670945006,
                   -0.37612638903183543, 0.12837916709551256);
    q = polynomial(ratio, -1.1352571477273627e-06, 1.272567661840228e-06, 4.011749647325067e-06,
                   1.3058577122278017e-06, -1.3998283772784976e-05, -2.7562209161129353e-05,
                   2.7527175557227246e-05, 0.00017435947400205157, 4.355558686575482e-05,
                   -0.0009819769411038642, -0.00084714325299195, 0.006997461736971578, 0.0037328924043978336,
                   -0.07897858101570611, 0.24165819424246585, -0.4271858474139585, 0.25539567631050575);
  }
  const Vec<T, N> result = where(size < like(x, 1), size + size * p, like(x, 1) - exp(-square) * q);
  return keeping_nan(x, hn::CopySign(result.raw, x.raw));
}

#undef TW_MATH

}  // namespace tw
