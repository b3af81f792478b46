// All that generated CPU code includes. It is precompiled once for each compiler and target.
#pragma once

// The C++ library would be a third of all that is parsed. Highway's emulated vectors need it for exact roots.
#if defined(__x86_64__) || defined(__aarch64__)
#define HWY_NO_LIBCXX
#endif
#include <stdlib.h>
//
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "backends/cpu/prelude/abi.hpp"

// Without the right flags Highway quietly picks an older target.
#ifdef TW_HIGHWAY_TARGET
static_assert(HWY_STATIC_TARGET == TW_HIGHWAY_TARGET, "the compiler's flags select another Highway target");
#endif
static_assert(HWY_MAX_BYTES == TW_VECTOR_BYTES && !HWY_HAVE_SCALABLE,
              "the target's vectors have another size");

#define TW_INLINE_LAMBDA __attribute__((always_inline))
#define TW_INLINE inline __attribute__((always_inline))

namespace tw {

namespace hn = hwy::HWY_NAMESPACE;
using abi::Worker;

enum class f8e4m3 : uint8_t {};
enum class f8e5m2 : uint8_t {};
enum class f16 : uint16_t {};
enum class bf16 : uint16_t {};

template <class To, class From>
TW_INLINE To from_bits(From bits) {
  return __builtin_bit_cast(To, bits);
}

TW_INLINE float to_float(bf16 x) { return from_bits<float>(static_cast<uint32_t>(x) << 16); }

TW_INLINE bf16 to_bf16(float x) {
  const auto bits = from_bits<uint32_t>(x);
  return static_cast<bf16>(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

TW_INLINE float to_float(f16 x) {
  return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(static_cast<uint16_t>(x)));
}
TW_INLINE f16 to_f16(float x) { return static_cast<f16>(hwy::BitCastScalar<uint16_t>(hwy::F16FromF32(x))); }

TW_INLINE float float_remainder(float a, float b) { return __builtin_fmodf(a, b); }
TW_INLINE double float_remainder(double a, double b) { return __builtin_fmod(a, b); }

TW_INLINE uint32_t umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
TW_INLINE uint64_t umulhi(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }

TW_INLINE void fence() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }

}  // namespace tw

// Each builds on those before it.
#include "backends/codegen/scalar_prelude.hpp"
//
#include "backends/cpu/prelude/vector.hpp"
//
#include "backends/cpu/prelude/math.hpp"
#include "backends/cpu/prelude/memory.hpp"
//
#include "backends/cpu/prelude/atomics.hpp"
#include "backends/cpu/prelude/collectives.hpp"
#include "backends/cpu/prelude/dot.hpp"
#include "backends/cpu/prelude/updates.hpp"

namespace tw {

struct ProgramId {
  int32_t x;
  int32_t y;
  int32_t z;
};

template <class T>
TW_INLINE T parameter(const Worker& worker, int number) {
  T value;
  __builtin_memcpy(&value, &worker.parameters[number], sizeof value);
  return value;
}

// Each program, and each iteration of a loop, pays for its work from a counter, and polls for an interrupt
// when that runs out. The counter is a local, so a safepoint is a subtraction and a branch.
class Safepoint {
 public:
  explicit Safepoint(Worker& worker) : worker_(worker), fuel_(worker.fuel) {}
  Safepoint(const Safepoint&) = delete;
  Safepoint& operator=(const Safepoint&) = delete;
  ~Safepoint() { worker_.fuel = fuel_; }

  // Once this is true, it stays so.
  TW_INLINE bool stops_before(int64_t work) {
    fuel_ -= work;
    if (__builtin_expect(fuel_ >= 0, 1)) return false;
    fuel_ = refuel(worker_);
    return fuel_ == 0;
  }

 private:
  [[gnu::cold, gnu::noinline]] static int64_t refuel(Worker& worker) {
    constexpr int64_t kElementsBetweenPolls = 1 << 18;
    return worker.poll(&worker) ? 0 : kElementsBetweenPolls;
  }

  Worker& worker_;
  int64_t fuel_;
};

// `work` is that of one program, with one iteration of each of its loops.
template <class Body>
TW_INLINE void for_programs(Worker& worker, int64_t first, int64_t end, int64_t work, Body body) {
  Safepoint safepoint(worker);
  const int64_t size_x = worker.grid[0];
  const int64_t size_y = worker.grid[1];
  ProgramId id{static_cast<int32_t>(first % size_x), static_cast<int32_t>(first / size_x % size_y),
               static_cast<int32_t>(first / size_x / size_y)};
  for (int64_t program = first; program < end && !safepoint.stops_before(work); ++program) {
    worker.program = program;
    body(id, safepoint);
    if (++id.x < size_x) continue;
    id = id.y + 1 < size_y ? ProgramId{0, id.y + 1, id.z} : ProgramId{0, 0, id.z + 1};
  }
}

template <class... Values>
[[gnu::cold, gnu::noinline]] void report(Worker& worker, int message, Values... values) {
  const uint64_t words[] = {raw(values)..., 0};
  worker.report(&worker, message, words, sizeof...(Values));
}

}  // namespace tw
