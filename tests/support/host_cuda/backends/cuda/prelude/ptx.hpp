// Stands in for the library's file of this name, so that generated CUDA source compiles and runs on the host.
// Threads are fibres, so nothing here needs to be atomic. A misaligned wide access traps, as on a GPU.
#pragma once

#include "thread_state.hpp"

#define TW_INLINE inline
#define TW_COLD static
#define TW_KERNEL(...) static
#define TW_CONSTANT const
#define TW_UNROLL
#define TW_NO_UNROLL

namespace tw {

enum class f8e4m3 : uint8_t {};
enum class f8e5m2 : uint8_t {};
enum class f16 : uint16_t {};
enum class bf16 : uint16_t {};

static thread_local HostBlock* host;

inline int thread_index() { return host->thread; }
inline int block_index(int axis) { return host->block[axis]; }
inline void barrier() { host->wait_for_block(host); }
inline void regroup_warp() {}
inline void fence() {}
inline void prefetch(const void* /*address*/) {}
inline void publish_to_host(uint32_t* address, uint32_t value) { *address = value; }
inline void trap() { __builtin_trap(); }

template <class T>
T* shared_memory(int offset) {
  return reinterpret_cast<T*>(host->shared + offset);
}

template <class T>
T shuffle_from(T value, int lane) {
  __builtin_memcpy(&host->exchanged[host->thread], &value, sizeof value);
  host->wait_for_warp(host);
  __builtin_memcpy(&value, &host->exchanged[host->thread / 32 * 32 + lane % 32], sizeof value);
  host->wait_for_warp(host);
  return value;
}

template <class T>
T shuffle_xor(T value, int bits) {
  return shuffle_from(value, host->thread ^ bits);
}

template <class T>
T shuffle_up(T value, int distance) {
  return shuffle_from(value, host->thread - (host->thread % 32 >= distance ? distance : 0));
}

template <class T>
T known_uniform(T value) {
  return value;
}

template <class To, class From>
To from_bits(From bits) {
  return __builtin_bit_cast(To, bits);
}

inline float to_float(f16 x) { return static_cast<float>(from_bits<_Float16>(x)); }
inline f16 to_f16(float x) { return from_bits<f16>(static_cast<_Float16>(x)); }
inline float to_float(bf16 x) { return from_bits<float>(static_cast<uint32_t>(x) << 16); }

inline bf16 to_bf16(float x) {
  if (x != x) return bf16{0x7fff};
  const uint32_t high = from_bits<uint32_t>(x) >> 16;
  const uint32_t low = from_bits<uint32_t>(x) & 0xffff;
  return static_cast<bf16>(high + (low > 0x8000 || (low == 0x8000 && high % 2 == 1) ? 1 : 0));
}

inline float float_remainder(float a, float b) { return __builtin_fmodf(a, b); }
inline double float_remainder(double a, double b) { return __builtin_fmod(a, b); }

inline uint32_t umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t umulhi(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

#define TW_MATH(name)                           \
  template <class T>                            \
  T name(T x) {                                 \
    return static_cast<T>(__builtin_##name(x)); \
  }
TW_MATH(floor)
TW_MATH(ceil)
TW_MATH(trunc)
TW_MATH(rint)
TW_MATH(round)
TW_MATH(expm1)
TW_MATH(log1p)
TW_MATH(sqrt)
TW_MATH(exp)
TW_MATH(exp2)
TW_MATH(log)
TW_MATH(log2)
TW_MATH(sin)
TW_MATH(cos)
TW_MATH(tanh)
TW_MATH(erf)
#undef TW_MATH

template <class T>
T pow(T a, T b) {
  return static_cast<T>(__builtin_pow(a, b));
}

template <class T>
T atan2(T y, T x) {
  return static_cast<T>(__builtin_atan2(y, x));
}

inline float reciprocal(float x) { return 1 / x; }

template <class T>
T rsqrt(T x) {
  return 1 / sqrt(x);
}

inline uint32_t round_pair(f16 /*type*/, float low, float high) {
  return from_bits<uint16_t>(to_f16(low)) | uint32_t{from_bits<uint16_t>(to_f16(high))} << 16;
}

inline uint32_t round_pair(bf16 /*type*/, float low, float high) {
  return from_bits<uint16_t>(to_bf16(low)) | uint32_t{from_bits<uint16_t>(to_bf16(high))} << 16;
}

template <class T, int N>
struct Packet {
  T elements[N];
};

template <int N, class T>
Packet<T, N>* aligned(const T* address) {
  if (N * sizeof(T) > 16 || reinterpret_cast<uintptr_t>(address) % (N * sizeof(T)) != 0) __builtin_trap();
  return reinterpret_cast<Packet<T, N>*>(const_cast<T*>(address));
}

template <int N, class T>
Packet<T, N> load_packet(const T* address) {
  return *aligned<N>(address);
}

template <int N, class T>
void store_packet(T* address, Packet<T, N> packet) {
  *aligned<N>(address) = packet;
}

template <int N, class T>
Packet<T, N> load_streaming(const T* address) {
  return load_packet<N>(address);
}

template <int N, class T>
void store_streaming(T* address, Packet<T, N> packet) {
  store_packet<N>(address, packet);
}

template <class T>
T atomic_exchange(T* address, T value) {
  const T old = *address;
  *address = value;
  return old;
}

template <class T>
T compare_and_swap(T* address, T expected, T desired) {
  return atomic_exchange(address, *address == expected ? desired : *address);
}

#define TW_WORD_ATOMIC(name, result)            \
  template <class T>                            \
  T name(T* address, T value) {                 \
    static_assert(sizeof(T) >= 4);              \
    const T old = *address;                     \
    return atomic_exchange(address, T(result)); \
  }
// clang-format off
TW_WORD_ATOMIC(atomic_min, old < value ? old : value)
TW_WORD_ATOMIC(atomic_max, old > value ? old : value)
TW_WORD_ATOMIC(atomic_and, old & value)
TW_WORD_ATOMIC(atomic_or, old | value)
TW_WORD_ATOMIC(atomic_xor, old ^ value)
TW_WORD_ATOMIC(add_in_place, old + value)
// clang-format on
#undef TW_WORD_ATOMIC

// The types for which sm_80 has an instruction; the others go through the prelude's compare-and-swap.
inline int32_t atomic_add(int32_t* address, int32_t value) { return add_in_place(address, value); }
inline uint32_t atomic_add(uint32_t* address, uint32_t value) { return add_in_place(address, value); }
inline int64_t atomic_add(int64_t* address, int64_t value) { return add_in_place(address, value); }
inline uint64_t atomic_add(uint64_t* address, uint64_t value) { return add_in_place(address, value); }
inline float atomic_add(float* address, float value) { return add_in_place(address, value); }
inline double atomic_add(double* address, double value) { return add_in_place(address, value); }

template <int N>
void add_packet(float* address, Packet<float, N> packet) {
  for (int n = 0; n < N; ++n) aligned<N>(address)->elements[n] += packet.elements[n];
}

template <class... Parameters>
void run_thread(void (*kernel)(Parameters...), HostBlock* block, void** parameters) {
  host = block;
  // Braces evaluate in order.
  struct Call {
    Call(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  Call{kernel, *static_cast<Parameters*>(*parameters++)...};
}

}  // namespace tw
