// Wide loads and stores.
#pragma once

namespace tw {

template <int N, class T>
TW_INLINE Packet<T, N> pack(const T* values) {
  Packet<T, N> packet;
  TW_EACH(n, N) packet.elements[n] = values[n];
  return packet;
}

// Casts of two neighbours, which share a register.
TW_INLINE void cast_pair(float* to, const bf16* from) {
  const auto pair = from_bits<uint32_t>(pack<2>(from));
  to[0] = from_bits<float>(pair << 16);
  to[1] = from_bits<float>(pair & 0xffff0000);
}

template <class T>
TW_INLINE void cast_pair(T* to, const float* from) {
  const uint32_t pair = round_pair(T(), from[0], from[1]);
  TW_EACH(n, 2) to[n] = from_bits<T>(uint16_t(pair >> 16 * n));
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
  if constexpr (sizeof(T) == 2 && N > 1) {
    // The choice is between words, or the compiler would take each element out before it.
    auto words = from_bits<Packet<uint32_t, N / 2>>(packet);
    if (mask) words = load_packet<N / 2>(reinterpret_cast<const uint32_t*>(address));
    packet = from_bits<Packet<T, N>>(words);
  } else if (mask) {
    packet = load_packet<N>(address);
  }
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

// Whether a launch whose programs each read this much is too large for the L2 cache. If it fits, what it
// reads may be wanted by the next launch.
TW_INLINE bool overflows_cache(const gpu_abi::Launch& launch, int64_t bytes) {
  constexpr int64_t kCacheBytes = 32 << 20;
  return int64_t(launch.grid[0]) * launch.grid[1] * launch.grid[2] > kCacheBytes / bytes;
}

// Accesses of what is passed over once, and should not push gathered rows out of the caches.
template <int N, class T>
TW_INLINE void stream_in(bool is_long, T* values, const T* address, bool mask = true, T other = T()) {
  Packet<T, N> packet;
  TW_EACH(n, N) packet.elements[n] = other;
  if (mask && is_long) packet = load_streaming<N>(address);
  if (mask && !is_long) packet = load_packet<N>(address);
  TW_EACH(n, N) values[n] = packet.elements[n];
}

template <int N, class T>
TW_INLINE void stream_out(T* address, const T* values, bool mask = true) {
  if (mask) store_streaming<N>(address, pack<N>(values));
}

}  // namespace tw
