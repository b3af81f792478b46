// Vector loops and memory access for generated code.
//
// Each access says which lanes are active, as one of three types: All, First or Mask. Inactive lanes touch no
// memory, so a tail uses LoadN and StoreN: MaskedLoad may fault, and BlendedStore may race.
#pragma once

namespace tw {

template <int N>
struct All {
  TW_INLINE Mask<N> mask() const { return splat<N>(true); }
};

template <int N>
struct First {
  TW_INLINE Mask<N> mask() const { return {hn::FirstN(MaskTag<N>(), count)}; }

  size_t count;  // at most N
};

template <int N>
TW_INLINE First<N> first(int64_t count) {
  return {static_cast<size_t>(count >= N ? N : count < 0 ? 0 : count)};
}

template <int N, class Lanes>
TW_INLINE Lanes operator&(All<N> /*all*/, Lanes lanes) {
  return lanes;
}

template <int N>
TW_INLINE First<N> operator&(First<N> a, First<N> b) {
  return {minimum(a.count, b.count)};
}

template <int N>
TW_INLINE Mask<N> operator&(First<N> a, Mask<N> b) {
  return a.mask() && b;
}

template <int N>
TW_INLINE Mask<N> operator&(Mask<N> a, Mask<N> b) {
  return a && b;
}

template <class T, int N>
TW_INLINE Vec<T, N> where(All<N> /*all*/, Vec<T, N> a, Vec<T, N> /*b*/) {
  return a;
}

template <class T, int N>
TW_INLINE Vec<T, N> where(First<N> lanes, Vec<T, N> a, Vec<T, N> b) {
  return where(lanes.mask(), a, b);
}

// A bit for each active lane.
template <int N>
TW_INLINE uint64_t bits_of(Mask<N> lanes) {
  return hn::BitsFromMask(MaskTag<N>(), lanes.raw);
}

template <int N>
TW_INLINE uint64_t bits_of(First<N> lanes) {
  return bits_of(lanes.mask());
}

template <int N>
TW_INLINE uint64_t bits_of(All<N> /*all*/) {
  return ~uint64_t{0} >> (64 - N);
}

// The first active lane, or -1.
template <int N>
TW_INLINE int first_lane(Mask<N> lanes) {
  return static_cast<int>(hn::FindFirstTrue(MaskTag<N>(), lanes.raw));
}

// Calls `body(column, lanes)` for whole vectors up to `clear_end`, then for masked ones: usually one, the
// tail.
template <int N, class Body>
TW_INLINE void for_vectors(int32_t begin, int32_t clear_end, int32_t end, Body body) {
  int32_t column = begin;
  for (; column + N <= clear_end; column += N) body(column, All<N>());
  for (; column < end; column += N) body(column, first<N>(end - column));
}

// The same for a short row of constant length. Once unrolled, its totals stay in registers.
template <int N, class Body>
TW_INLINE void for_vectors_unrolled(int32_t begin, int32_t clear_end, int32_t end, Body body) {
  const int32_t whole = (clear_end - begin) / N;
#pragma GCC unroll 16
  for (int32_t n = 0; n < whole; ++n) body(begin + n * N, All<N>());
  if (begin + whole * N < end) body(begin + whole * N, first<N>(end - begin - whole * N));
}

// A copy of a tile, which is written back at the end of its scope. With only constant indices, it stays in
// registers.
template <class T, int Count, int N>
struct Promoted {
  TW_INLINE explicit Promoted(T* tile) : home(tile) { copy(elements, home); }
  Promoted(const Promoted&) = delete;
  Promoted& operator=(const Promoted&) = delete;
  TW_INLINE ~Promoted() { copy(home, elements); }

  static TW_INLINE void copy(T* to, const T* from) {
#pragma GCC unroll 16
    for (int n = 0; n < Count; n += N) store(to + n, load(from + n, All<N>()), All<N>());
  }

  alignas(64) T elements[Count];
  T* home;
};

// The lanes of an access that ends `count` columns from here. In such a loop that is never within a whole
// vector.
template <int N>
TW_INLINE All<N> at_most(int64_t /*count*/, All<N> all) {
  return all;
}

template <int N>
TW_INLINE First<N> at_most(int64_t count, First<N> lanes) {
  return lanes & first<N>(count);
}

template <class T>
TW_INLINE auto lanes_at(const T* address) {
  return reinterpret_cast<hn::TFromD<Tag<T, 1>>*>(const_cast<T*>(address));
}

template <class T, class Offset, int N, class Lanes>
TW_INLINE Vec<T, N> gather(const T* base, Vec<Offset, N> offsets, Lanes lanes, Vec<T, N> other) {
  // The instruction takes negative offsets, but the loop that Highway has in its place does not.
  constexpr bool kIsNative = sizeof(T) == sizeof(Offset) && TW_VECTOR_BYTES > 16;
  if constexpr (kIsNative && kSame<Lanes, All<N>>) {
    return {hn::GatherIndex(Tag<T, N>(), base, offsets.raw)};
  } else if constexpr (kIsNative) {
    const auto active = resize_mask(Tag<T, N>(), MaskTag<N>(), (lanes & splat<N>(true)).raw);
    return {hn::MaskedGatherIndexOr(other.raw, active, Tag<T, N>(), base, offsets.raw)};
  } else {
    const Elements<Offset, N> places(offsets);
    const Elements<T, N> others(other);
    const uint64_t active = bits_of(lanes);
    return generate<T, N>(
        [&](int lane) { return (active >> lane & 1) != 0 ? base[places[lane]] : others[lane]; });
  }
}

template <class T, class Offset, int N, class Lanes>
TW_INLINE void scatter(T* base, Vec<Offset, N> offsets, Vec<T, N> value, Lanes lanes) {
  const Elements<Offset, N> places(offsets);
  const Elements<T, N> values(value);
  const uint64_t active = bits_of(lanes);
  for (int lane = 0; lane < N; ++lane) {
    if ((active >> lane & 1) != 0) base[places[lane]] = values[lane];
  }
}

template <class T, int N>
TW_INLINE Vec<T, N> load(const T* address, All<N> /*all*/, Vec<T, N> /*other*/ = splat<N>(T())) {
  return {hn::LoadU(Tag<T, N>(), lanes_at(address))};
}

template <class T, int N>
TW_INLINE Vec<T, N> load(const T* address, First<N> lanes, Vec<T, N> other = splat<N>(T())) {
  if (HWY_LIKELY(lanes.count == N)) return load(address, All<N>());
  // On AMD, even inactive lanes fetch their cache line.
  if constexpr (N * sizeof(T) > 16) {
    if (__builtin_constant_p(lanes.count) && lanes.count <= N / 2)
      return where(lanes,
                   Vec<T, N>{hn::ZeroExtendVector(Tag<T, N>(), load(address, First<N / 2>{lanes.count}).raw)},
                   other);
  }
  return where(lanes, Vec<T, N>{hn::LoadN(Tag<T, N>(), lanes_at(address), lanes.count)}, other);
}

template <class T, int N>
TW_INLINE Vec<T, N> load(const T* address, Mask<N> lanes, Vec<T, N> other = splat<N>(T())) {
  if (hn::AllTrue(MaskTag<N>(), lanes.raw)) return load(address, All<N>());
  return hn::AllFalse(MaskTag<N>(), lanes.raw) ? other : gather(address, iota<N>(0), lanes, other);
}

template <class T, int N>
TW_INLINE void store(T* address, Vec<T, N> value, All<N> /*all*/) {
  hn::StoreU(value.raw, Tag<T, N>(), lanes_at(address));
}

// The first `count` lanes, by a plain store for each bit of that number.
template <class D>
TW_INLINE void store_in_pieces(hn::Vec<D> value, D tag, hn::TFromD<D>* address, size_t count) {
  constexpr size_t kLanes = hn::MaxLanes(D());
  if (count == kLanes) return hn::StoreU(value, tag, address);
  if constexpr (kLanes > 1) {
    const hn::Half<D> half;
    const bool fills_half = count >= kLanes / 2;
    const size_t done = fills_half ? kLanes / 2 : 0;
    if (fills_half) hn::StoreU(hn::LowerHalf(half, value), half, address);
    store_in_pieces(fills_half ? hn::UpperHalf(half, value) : hn::LowerHalf(half, value), half,
                    address + done, count - done);
  }
}

template <class T, int N>
TW_INLINE void store(T* address, Vec<T, N> value, First<N> lanes) {
  // AVX2's masked store is slow on AMD's cores. The pieces of a known count take no branches.
  if constexpr (TW_VECTOR_BYTES == 32) {
    if (__builtin_constant_p(lanes.count))
      return store_in_pieces(value.raw, Tag<T, N>(), lanes_at(address), lanes.count);
  }
  hn::StoreN(value.raw, Tag<T, N>(), lanes_at(address), lanes.count);
}

template <class T, int N>
TW_INLINE void store(T* address, Vec<T, N> value, Mask<N> lanes) {
  hn::AllTrue(MaskTag<N>(), lanes.raw) ? store(address, value, All<N>())
                                       : scatter(address, iota<N>(0), value, lanes);
}

// A store that bypasses the caches saves reading each line before it is overwritten, but only if it fills the
// line. Rows that end within a line are slower with it, even in their whole lines.
template <class T>
TW_INLINE bool streams_row(const Worker& worker, int position, const T* row, int32_t count) {
  constexpr int32_t kLine = 64;
  return (worker.large_buffers >> position & 1) != 0 && reinterpret_cast<uintptr_t>(row) % kLine == 0 &&
         count * sizeof(T) % kLine == 0;
}

template <class T, int N, class Lanes>
TW_INLINE void store(T* address, Vec<T, N> value, Lanes lanes, bool streams) {
  if constexpr (kSame<Lanes, All<N>>) {
    if (streams) return hn::Stream(value.raw, Tag<T, N>(), lanes_at(address));
  }
  store(address, value, lanes);
}

// On x86, other threads may see such stores late, until this.
TW_INLINE void finish_streaming([[maybe_unused]] const Worker& worker) {
#ifdef __x86_64__
  if (worker.large_buffers != 0) __builtin_ia32_sfence();
#endif
}

// The cache lines of `Count` elements. The address need not be valid.
template <int64_t Count, bool ForWriting = false, class T>
TW_INLINE void prefetch(const T* address) {
  constexpr int64_t kBytes = Count * sizeof(T);
  // Into the second cache. On Zen 4, kernels whose rows come from memory run up to twice as fast as with the
  // first, and those whose rows are cached already up to a sixth slower.
  constexpr int kLocality = 2;
  const char* bytes = reinterpret_cast<const char*>(address);
#pragma GCC unroll 16
  for (int64_t offset = 0; offset < kBytes; offset += 64)
    __builtin_prefetch(bytes + offset, ForWriting, kLocality);
  // Rows whose size is no power of two start anywhere in a line.
  if constexpr ((kBytes & (kBytes - 1)) != 0) __builtin_prefetch(bytes + kBytes - 1, ForWriting, kLocality);
}

}  // namespace tw
