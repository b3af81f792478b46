// Everything in generated CUDA code that only a GPU can do, as named functions. The tests have a host version
// of this file, under which the same generated source runs without a GPU. No toolkit header is needed.
#pragma once

#define TW_INLINE __device__ __forceinline__
#define TW_COLD __device__ __noinline__
#define TW_KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__)
#define TW_CONSTANT const __grid_constant__
#define TW_UNROLL _Pragma("unroll")
#define TW_NO_UNROLL _Pragma("unroll 1")

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;

namespace tw {

enum class f8e4m3 : uint8_t {};
enum class f8e5m2 : uint8_t {};
enum class f16 : uint16_t {};
enum class bf16 : uint16_t {};

TW_INLINE int thread_index() { return threadIdx.x; }
TW_INLINE int block_index(int axis) { return axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z; }
TW_INLINE void barrier() { __syncthreads(); }
// The threads of a warp may leave a compare-and-swap loop apart. If they then enter a branch that has a
// barrier in it, CUDA 13.0's assembler does not bring them together for the barriers after that. This costs
// nothing where they are together.
TW_INLINE void regroup_warp() { __syncwarp(); }
TW_INLINE int64_t cycles() { return clock64(); }
TW_INLINE void fence() { __threadfence(); }
TW_INLINE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// The host sees this thread's earlier writes first. A fence would do that too, but then the assembler makes
// every atomic of the kernel wait for its result.
TW_INLINE void publish_to_host(uint32_t* address, uint32_t value) {
  asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

// Ends all work in the context, for good.
TW_INLINE void trap() { asm volatile("trap;" ::: "memory"); }

template <class T>
TW_INLINE T* shared_memory(int offset) {
  extern __shared__ __align__(1024) char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes + offset);
}

// The value of the lane whose number differs from this one's in `bits`.
template <class T>
TW_INLINE T shuffle_xor(T value, int bits) {
  return __shfl_xor_sync(0xffffffff, value, bits);
}

// That of the lane `distance` below, or its own if there is none.
template <class T>
TW_INLINE T shuffle_up(T value, int distance) {
  return __shfl_up_sync(0xffffffff, value, distance);
}

template <class T>
TW_INLINE T shuffle_from(T value, int lane) {
  return __shfl_sync(0xffffffff, value, lane);
}

// Of a value that all lanes of the warp have already. The compiler then knows that they branch alike on it.
template <class T>
TW_INLINE T known_uniform(T value) {
  return __shfl_sync(0xffffffff, value, 0);
}

template <class To, class From>
TW_INLINE To from_bits(From bits) {
  To value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

TW_INLINE float to_float(bf16 x) { return from_bits<float>(uint32_t(x) << 16); }

TW_INLINE float to_float(f16 x) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(uint16_t(x)));
  return value;
}

TW_INLINE f16 to_f16(float x) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return f16(bits);
}

TW_INLINE bf16 to_bf16(float x) {
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bf16(bits);
}

// Two at once, with `low` in the low half. The instruction for one runs on the slow unit.
TW_INLINE uint32_t round_pair(f16 /*type*/, float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

TW_INLINE uint32_t round_pair(bf16 /*type*/, float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

#if __CUDA_ARCH__ >= 890
#define TW_CONVERTS_FP8
#define TW_ROUND_TO_FP8(T, name)                                              \
  TW_INLINE T round_to_fp8(T /*type*/, float x) {                             \
    uint16_t pair;                                                            \
    asm("cvt.rn.satfinite." name "x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x)); \
    return T(pair & 0xff);                                                    \
  }
TW_ROUND_TO_FP8(f8e4m3, "e4m3")
TW_ROUND_TO_FP8(f8e5m2, "e5m2")
#undef TW_ROUND_TO_FP8
#endif

TW_INLINE float float_remainder(float a, float b) { return fmodf(a, b); }
TW_INLINE double float_remainder(double a, double b) { return fmod(a, b); }

// One instruction each, where the prelude's own take three.
TW_INLINE float absolute(float a) { return fabsf(a); }

TW_INLINE float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TW_INLINE float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TW_INLINE uint32_t umulhi(uint32_t a, uint32_t b) { return __umulhi(a, b); }
TW_INLINE uint64_t umulhi(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
TW_INLINE float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
TW_INLINE double fma(double a, double b, double c) { return ::fma(a, b, c); }

#define TW_MATH(name, of_floats)                      \
  TW_INLINE float name(float x) { return of_floats; } \
  TW_INLINE double name(double x) { return ::name(x); }
TW_MATH(floor, floorf(x))
TW_MATH(ceil, ceilf(x))
TW_MATH(trunc, truncf(x))
TW_MATH(rint, rintf(x))
TW_MATH(round, roundf(x))
TW_MATH(expm1, expm1f(x))
TW_MATH(log1p, log1pf(x))
TW_MATH(erf, erff(x))

#define TW_APPROXIMATION(name, instruction)               \
  TW_INLINE float name(float x) {                         \
    asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x)); \
    return x;                                             \
  }
TW_APPROXIMATION(reciprocal, "rcp")
#ifdef TW_FAST_MATH
TW_APPROXIMATION(approximate_exp2, "ex2")
TW_APPROXIMATION(approximate_log2, "lg2")
TW_APPROXIMATION(approximate_sqrt, "sqrt")
TW_APPROXIMATION(approximate_rsqrt, "rsqrt")
TW_MATH(exp2, approximate_exp2(x))
TW_MATH(exp, approximate_exp2(x * 1.442695041F))
TW_MATH(log2, approximate_log2(x))
TW_MATH(log, approximate_log2(x) * 0.693147181F)
TW_MATH(sqrt, approximate_sqrt(x))
TW_MATH(rsqrt, approximate_rsqrt(x))

TW_INLINE float divide(float a, float b) {
  asm("div.full.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
TW_MATH(exp2, exp2f(x))
TW_MATH(exp, expf(x))
TW_MATH(log2, log2f(x))
TW_MATH(log, logf(x))
TW_MATH(sqrt, sqrtf(x))
TW_MATH(rsqrt, rsqrtf(x))
#endif
TW_MATH(sin, sinf(x))
TW_MATH(cos, cosf(x))
TW_MATH(tanh, tanhf(x))
#undef TW_APPROXIMATION
#undef TW_MATH

TW_INLINE float pow(float a, float b) { return powf(a, b); }
TW_INLINE double pow(double a, double b) { return ::pow(a, b); }
TW_INLINE float atan2(float y, float x) { return atan2f(y, x); }
TW_INLINE double atan2(double y, double x) { return ::atan2(y, x); }

// One access of N elements, at an address aligned to all of them.
template <class T, int N>
struct alignas(N * sizeof(T)) Packet {
  T elements[N];
};

template <int N, class T>
TW_INLINE Packet<T, N> load_packet(const T* address) {
  return *reinterpret_cast<const Packet<T, N>*>(address);
}

template <int N, class T>
TW_INLINE void store_packet(T* address, Packet<T, N> packet) {
  // The compiler would split the store of a struct, and often that of a uint4.
  if constexpr (sizeof packet == 16) {
    *reinterpret_cast<unsigned __int128*>(address) = from_bits<unsigned __int128>(packet);
  } else if constexpr (sizeof packet == 8) {
    *reinterpret_cast<uint64_t*>(address) = from_bits<uint64_t>(packet);
  } else if constexpr (sizeof packet == 4) {
    *reinterpret_cast<uint32_t*>(address) = from_bits<uint32_t>(packet);
  } else {
    *reinterpret_cast<Packet<T, N>*>(address) = packet;
  }
}

// The same for 16 bytes in global memory that are to be the first to leave the caches.
template <int N, class T>
TW_INLINE Packet<T, N> load_streaming(const T* address) {
  return from_bits<Packet<T, N>>(__ldcs(reinterpret_cast<const uint4*>(address)));
}

template <int N, class T>
TW_INLINE void store_streaming(T* address, Packet<T, N> packet) {
  __stcs(reinterpret_cast<uint4*>(address), from_bits<uint4>(packet));
}

// Relaxed atomics. Each returns the old value; where that is unused, the assembler makes it a `red`.
TW_INLINE uint16_t compare_and_swap(uint16_t* address, uint16_t expected, uint16_t desired) {
  uint16_t old;
  asm volatile("atom.cas.b16 %0, [%1], %2, %3;"
               : "=h"(old)
               : "l"(address), "h"(expected), "h"(desired)
               : "memory");
  return old;
}

// CUDA's functions know 64-bit integers as `long long`.
TW_INLINE int* native(int32_t* address) { return address; }
TW_INLINE unsigned* native(uint32_t* address) { return address; }
TW_INLINE long long* native(int64_t* address) { return reinterpret_cast<long long*>(address); }
TW_INLINE unsigned long long* native(uint64_t* address) {
  return reinterpret_cast<unsigned long long*>(address);
}

template <class T>
TW_INLINE T compare_and_swap(T* address, T expected, T desired) {
  return atomicCAS(native(address), expected, desired);
}

// On integers of 32 and 64 bits.
#define TW_WORD_ATOMIC(name, function)       \
  template <class T>                         \
  TW_INLINE T name(T* address, T value) {    \
    return function(native(address), value); \
  }
TW_WORD_ATOMIC(atomic_min, atomicMin)
TW_WORD_ATOMIC(atomic_max, atomicMax)
TW_WORD_ATOMIC(atomic_and, atomicAnd)
TW_WORD_ATOMIC(atomic_or, atomicOr)
TW_WORD_ATOMIC(atomic_xor, atomicXor)
TW_WORD_ATOMIC(atomic_exchange, atomicExch)
#undef TW_WORD_ATOMIC

TW_INLINE float atomic_add(float* address, float value) { return atomicAdd(address, value); }
TW_INLINE double atomic_add(double* address, double value) { return atomicAdd(address, value); }
TW_INLINE int32_t atomic_add(int32_t* address, int32_t value) { return atomicAdd(address, value); }
TW_INLINE uint32_t atomic_add(uint32_t* address, uint32_t value) { return atomicAdd(address, value); }

TW_INLINE uint64_t atomic_add(uint64_t* address, uint64_t value) { return atomicAdd(native(address), value); }

TW_INLINE int64_t atomic_add(int64_t* address, int64_t value) {
  return atomic_add(reinterpret_cast<uint64_t*>(address), uint64_t(value));
}

TW_INLINE f16 atomic_add(f16* address, f16 value) {
  uint16_t old;
  asm volatile("atom.add.noftz.f16 %0, [%1], %2;" : "=h"(old) : "l"(address), "h"(uint16_t(value)));
  return f16(old);
}

#if __CUDA_ARCH__ >= 900

TW_INLINE bf16 atomic_add(bf16* address, bf16 value) {
  uint16_t old;
  asm volatile("atom.add.noftz.bf16 %0, [%1], %2;" : "=h"(old) : "l"(address), "h"(uint16_t(value)));
  return bf16(old);
}

TW_INLINE void add_packet(float* address, Packet<float, 2> p) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),
               "f"(p.elements[0]), "f"(p.elements[1]));
}

TW_INLINE void add_packet(float* address, Packet<float, 4> p) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)),
               "f"(p.elements[0]), "f"(p.elements[1]), "f"(p.elements[2]), "f"(p.elements[3]));
}

#define TW_ADD_HALF_PACKETS(T)                                                                               \
  TW_INLINE void add_packet(T* address, Packet<T, 2> p) {                                                    \
    asm volatile("red.global.add.noftz." #T "x2 [%0], %1;" ::"l"(__cvta_generic_to_global(address)),         \
                 "r"(from_bits<uint32_t>(p)));                                                               \
  }                                                                                                          \
  TW_INLINE void add_packet(T* address, Packet<T, 4> p) {                                                    \
    const auto pairs = from_bits<Packet<uint32_t, 2>>(p);                                                    \
    asm volatile("red.global.add.noftz.v2." #T                                                               \
                 "x2 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),                              \
                 "r"(pairs.elements[0]), "r"(pairs.elements[1]));                                            \
  }                                                                                                          \
  TW_INLINE void add_packet(T* address, Packet<T, 8> p) {                                                    \
    const auto pairs = from_bits<Packet<uint32_t, 4>>(p);                                                    \
    asm volatile(                                                                                            \
        "red.global.add.noftz.v4." #T "x2 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)), \
        "r"(pairs.elements[0]), "r"(pairs.elements[1]), "r"(pairs.elements[2]), "r"(pairs.elements[3]));     \
  }
TW_ADD_HALF_PACKETS(f16)
TW_ADD_HALF_PACKETS(bf16)
#undef TW_ADD_HALF_PACKETS

#endif

}  // namespace tw
