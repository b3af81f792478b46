// Reductions and scans.
#pragma once

namespace tw {

// Folds `value(column, lanes)` into `total` for a row. Several `Totals` hide the latency of the operation.
template <class Fold, int Totals, class T, int N, class Value>
TW_INLINE void accumulate(Vec<T, N>& total, int32_t begin, int32_t clear_end, int32_t end, Value value) {
  const Vec<T, N> identity = splat<N>(Fold::template identity<T>());
  if constexpr (Totals > 1) {
    Vec<T, N> totals[Totals];
#pragma GCC unroll 8
    for (int n = 0; n < Totals; ++n) totals[n] = identity;
    for (; begin + Totals * N <= clear_end; begin += Totals * N) {
#pragma GCC unroll 8
      for (int n = 0; n < Totals; ++n) totals[n] = Fold::apply(totals[n], value(begin + n * N, All<N>()));
    }
#pragma GCC unroll 8
    for (int n = 0; n < Totals; ++n) total = Fold::apply(total, totals[n]);
  }
  for_vectors<N>(begin, clear_end, end, [&](int32_t column, auto lanes) TW_INLINE_LAMBDA {
    total = Fold::apply(total, where(lanes, value(column, lanes), identity));
  });
}

template <class Fold, class T, int N>
TW_INLINE T reduce_lanes(Vec<T, N> vector) {
  if constexpr (N == 1) {
    return hn::GetLane(vector.raw);
  } else {
    const Tag<T, N / 2> half;
    using Half = Vec<T, N / 2>;
    return reduce_lanes<Fold>(
        Fold::apply(Half{hn::LowerHalf(half, vector.raw)}, Half{hn::UpperHalf(half, vector.raw)}));
  }
}

// Running totals along the middle axis of a tile of [Outer, Length, Inner], in place.
template <class Fold, int Outer, int Length, int Inner, class T>
TW_INLINE void scan(T* tile) {
  for (T* first = tile; first != tile + Outer * Length * Inner; first += Length * Inner) {
    if constexpr (Inner == 1) {
      T total = first[0];
      for (int n = 1; n < Length; ++n) first[n] = total = Fold::apply(total, first[n]);
    } else {
      for (T* row = first + Inner; row != first + Length * Inner; row += Inner) {
        for_vectors<HWY_MAX_BYTES / sizeof(T)>(
            0, Inner, Inner, [&](int32_t column, auto lanes) TW_INLINE_LAMBDA {
              store(row + column, Fold::apply(load(row - Inner + column, lanes), load(row + column, lanes)),
                    lanes);
            });
      }
    }
  }
}

}  // namespace tw
