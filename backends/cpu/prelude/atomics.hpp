// Updates of one element that are not merged. Each is relaxed, and returns the old value. Comparisons are of
// bits, so nothing spins on a NaN.
#pragma once

namespace tw {

template <class Fold, class T>
TW_INLINE T atomic(T* address, T value) {
  constexpr bool kIsInteger = !kIsReal<Total<T>>;
  if constexpr (kIsInteger && kSame<Fold, Add>) return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  while (true) {
    T next = updated<Fold>(old, value);
    if (raw(next) == raw(old) ||
        __atomic_compare_exchange(address, &old, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      return old;
  }
}

template <class T>
TW_INLINE T atomic_swap_if(T* address, T expected, T value) {
  __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

// The same on scratch memory, which one thread has to itself.
template <class Fold, class T>
TW_INLINE T plain(T* address, T value) {
  const T old = *address;
  *address = updated<Fold>(old, value);
  return old;
}

template <class T>
TW_INLINE T plain_swap_if(T* address, T expected, T value) {
  return raw(*address) == raw(expected) ? plain<Replace>(address, value) : *address;
}

}  // namespace tw
