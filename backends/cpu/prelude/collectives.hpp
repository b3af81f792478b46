// Reductions, scans and sorting.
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

// Running totals along the middle axis of tiles of [Outer, Length, Inner], in place.
template <int Outer, int Length, int Inner, class Combine, class... T>
TW_INLINE void scan(Combine combine, T*... tiles) {
  // From the total before `begin`.
  const auto run = [&](int begin, int end, T... total) TW_INLINE_LAMBDA {
    for (int at = begin; at < end; ++at) {
      combine(total..., tiles[at]...);
      ((tiles[at] = total), ...);
    }
  };
  for (int first = 0; first < Outer * Length * Inner; first += Length * Inner) {
    if constexpr (Inner == 1) run(first + 1, first + Length, tiles[first]...);
    for (int row = first + Inner; Inner > 1 && row < first + Length * Inner; row += Inner) {
#pragma omp simd
      for (int at = row; at < row + Inner; ++at) run(at, at + 1, tiles[at - Inner]...);
    }
  }
}

// The steps of a bitonic network that stay within a vector. Each lane meets the one whose number differs in
// `Bits`, and keeps the larger if its own number has the bit `Half`.
template <int Half, int Bits = Half, class D, class V>
TW_INLINE V merge_lanes(D tag, V keys) {
  if constexpr (Half == 0) {
    return keys;
  } else {
    const V lane = hn::Iota(tag, 0);
    const V other = hn::TableLookupLanes(keys, hn::IndicesFromVec(tag, hn::Xor(lane, hn::Set(tag, Bits))));
    return merge_lanes<Half / 2>(tag, hn::IfThenElse(hn::TestBit(lane, hn::Set(tag, Half)),
                                                     hn::Max(keys, other), hn::Min(keys, other)));
  }
}

// Each block of `Size` lanes. A merge starts by comparing a block with its mirror image, so every comparator
// points upwards.
template <int Size, class D, class V>
TW_INLINE V sort_lanes(D tag, V keys) {
  if constexpr (Size > 2) keys = sort_lanes<Size / 2>(tag, keys);
  return merge_lanes<Size / 2, Size - 1>(tag, keys);
}

// The lines of a tile of [Lines, Length], by the same network.
template <int Lines, int Length, class T>
void sort(T* tile) {
  constexpr int N = HWY_MIN(Length, HWY_MAX_BYTES / sizeof(T));
  const Tag<T, N> tag;
  const auto order = [&](T* low, T* high, auto arrange) TW_INLINE_LAMBDA {
    const auto a = hn::LoadU(tag, low);
    const auto b = arrange(hn::LoadU(tag, high));
    hn::StoreU(hn::Min(a, b), tag, low);
    hn::StoreU(arrange(hn::Max(a, b)), tag, high);
  };
  T* const end = tile + int64_t{Lines} * Length;
  for (T* at = tile; at != end; at += N) hn::StoreU(sort_lanes<N>(tag, hn::LoadU(tag, at)), tag, at);
  for (int size = 2 * N; size <= Length; size *= 2) {
    for (T* block = tile; block != end; block += size) {
      for (int n = 0; n < size / 2; n += N)
        order(block + n, block + size - N - n, [&](auto keys) { return hn::Reverse(tag, keys); });
      for (int half = size / 4; half >= N; half /= 2) {
        for (int n = 0; n < size / 2; n += N)
          order(block + n + (n & -half), block + n + (n & -half) + half, [](auto keys) { return keys; });
      }
      for (T* at = block; at != block + size; at += N)
        hn::StoreU(merge_lanes<N / 2>(tag, hn::LoadU(tag, at)), tag, at);
    }
  }
}

}  // namespace tw
