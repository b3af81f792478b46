// Relaxed atomics of every operation and type, and runs of merged updates.
#pragma once

namespace tw {

// For what has no instruction: replaces a cell by `next(cell)`, and returns the old value. It compares bits,
// so it does not spin on a NaN, and an update that changes nothing is only a read.
template <class T, class Next>
TW_INLINE T swap_until_done(T* address, Next next) {
  // The smallest compare-and-swap has two bytes. A byte's neighbour is written back as it was.
  using Word = typename Choice<sizeof(T) == 1, uint16_t, Bits<T>>::Type;
  const int bytes_in = sizeof(T) == 1 ? int(uint64_t(address) & 1) : 0;
  Word* const word = reinterpret_cast<Word*>(reinterpret_cast<char*>(address) - bytes_in);
  for (Word expected = *static_cast<volatile Word*>(word);;) {
    const T old = from_bits<T>(Bits<T>(expected >> 8 * bytes_in));
    const Word desired = expected ^ Word((raw(old) ^ raw(next(old))) << 8 * bytes_in);
    const Word seen = desired == expected ? expected : compare_and_swap(word, expected, desired);
    if (seen == expected) return old;
    expected = seen;
  }
}

template <class T>
TW_INLINE T atomic_add(T* address, T value) {
  return swap_until_done(address, [=](T old) { return updated<Add>(old, value); });
}

template <class Fold, class T>
TW_INLINE T atomic(T* address, T value) {
  auto* const bits = reinterpret_cast<Bits<T>*>(address);
  if constexpr (kSame<Fold, Add>) {
    return atomic_add(address, value);
  } else if constexpr (sizeof(T) >= 4 && kSame<Fold, Replace>) {
    return from_bits<T>(atomic_exchange(bits, from_bits<Bits<T>>(value)));
  } else if constexpr (sizeof(T) < 4 || kIsReal<T>) {
    return swap_until_done(address, [=](T old) { return updated<Fold>(old, value); });
  } else if constexpr (kSame<Fold, Minimum> || kSame<Fold, Maximum>) {
    return kSame<Fold, Minimum> ? atomic_min(address, value) : atomic_max(address, value);
  } else if constexpr (kSame<Fold, And> || kSame<Fold, Or>) {
    return T(kSame<Fold, And> ? atomic_and(bits, Bits<T>(value)) : atomic_or(bits, Bits<T>(value)));
  } else {
    return T(atomic_xor(bits, Bits<T>(value)));
  }
}

template <class T>
TW_INLINE T atomic_swap_if(T* address, T expected, T value) {
  if constexpr (sizeof(T) == 1) {
    return swap_until_done(address, [=](T old) { return old == expected ? value : old; });
  } else {
    return from_bits<T>(compare_and_swap(reinterpret_cast<Bits<T>*>(address), from_bits<Bits<T>>(expected),
                                         from_bits<Bits<T>>(value)));
  }
}

// For the types and GPUs that have no vector form.
template <class T, int N>
TW_INLINE void add_packet(T* address, Packet<T, N> packet) {
  TW_EACH(n, N) atomic_add(address + n, packet.elements[n]);
}

// Updates of N consecutive elements in global memory, at an aligned address. Only adds have a vector form.
template <class Fold, int N, class T>
TW_INLINE void update(T* address, const T* values, bool mask = true) {
  if constexpr (kSame<Fold, Add>) {
    if (mask) add_packet(address, pack<N>(values));
  } else {
    TW_EACH(n, N) if (mask) atomic<Fold>(address + n, values[n]);
  }
}

template <class Fold, int N, class T>
TW_INLINE void update(T* address, const T* values, const bool* masks) {
  if (all_of<N>(masks)) return update<Fold, N>(address, values);
  TW_EACH(n, N) if (masks[n]) atomic<Fold>(address + n, values[n]);
}

// Combines a thread's consecutive updates of one row in registers, and updates memory once, atomically.
// Rows lie `Stride` elements apart.
template <class Fold, class T, int N, int64_t Stride>
class Run {
 public:
  TW_INLINE void start(T* origin) { origin_ = origin; }

  // Without branches, except around the atomic: the threads of a warp end their runs at different times.
  TW_INLINE void take(int64_t row, const T* values, bool mask = true) {
    const bool is_new = mask & (!is_open_ | (row != row_));
    if (is_new) flush();
    is_open_ |= mask;
    row_ = is_new ? row : row_;
    TW_EACH(n, N) {
      if (is_new) totals_[n] = Fold::template identity<Total<T>>();
      if (mask) totals_[n] = Fold::apply(totals_[n], cast<Total<T>>(values[n]));
    }
  }

  TW_INLINE void take(int64_t row, const T* values, const bool* masks) {
    all_of<N>(masks) ? take(row, values) : update<Fold, N>(origin_ + row * Stride, values, masks);
  }

  TW_INLINE void flush() const {
    T values[N];
    TW_EACH(n, N) values[n] = cast<T>(totals_[n]);
    update<Fold, N>(origin_ + row_ * Stride, values, is_open_);
  }

 private:
  T* origin_;
  bool is_open_ = false;
  int64_t row_ = 0;
  Total<T> totals_[N] = {};
};

}  // namespace tw
