// Wide loads and stores.
#pragma once

namespace tw {

template <int N, class T>
TW_INLINE Packet<T, N> pack(const T* values) {
  Packet<T, N> packet;
  TW_EACH(n, N) packet.elements[n] = values[n];
  return packet;
}

template <int N>
TW_INLINE bool all_of(const bool* masks) {
  bool all = true;
  TW_EACH(n, N) all &= masks[n];
  return all;
}

// Accesses of N consecutive elements, at an aligned address. Each has one mask for all, or one for each.
template <int N, class T>
TW_INLINE void load(T* values, const T* address, bool mask = true, T other = T()) {
  Packet<T, N> packet;
  TW_EACH(n, N) packet.elements[n] = other;
  if (mask) packet = load_packet<N>(address);
  TW_EACH(n, N) values[n] = packet.elements[n];
}

template <int N, class T>
TW_INLINE void load(T* values, const T* address, const bool* masks, T other = T()) {
  if (all_of<N>(masks)) return load<N>(values, address);
  TW_EACH(n, N) values[n] = masks[n] ? address[n] : other;
}

template <int N, class T>
TW_INLINE void store(T* address, const T* values, bool mask = true) {
  if (mask) store_packet<N>(address, pack<N>(values));
}

template <int N, class T>
TW_INLINE void store(T* address, const T* values, const bool* masks) {
  if (all_of<N>(masks)) return store<N>(address, values);
  TW_EACH(n, N) if (masks[n]) address[n] = values[n];
}

}  // namespace tw
