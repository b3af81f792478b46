// All that generated CUDA code includes. It is plain C++ over the functions of ptx.hpp.
#pragma once

// Each builds on those before it.
#include "backends/cuda/prelude/ptx.hpp"
//
#include "backends/codegen/scalar_prelude.hpp"
#include "backends/cuda/prelude/abi.hpp"

// A loop over registers. It must unroll, or they would become an array in memory.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is a name.
#define TW_EACH_BY(index, count, step) TW_UNROLL for (int index = 0; index < (count); index += (step))
#define TW_EACH(index, count) TW_EACH_BY(index, count, 1)

namespace tw {

using gpu_abi::Launch;

TW_INLINE int32_t program_id(const Launch& launch, int axis) {
  return block_index(axis) + (axis == 0 ? 0 : launch.first_program[axis]);
}

// For the types that have no instruction.
template <class T>
TW_INLINE T atomic_add(T* address, T value) {
  // The smallest compare-and-swap has two bytes. A byte's neighbour is written back as it was.
  uint16_t* const pair = reinterpret_cast<uint16_t*>(uint64_t(address) & ~uint64_t(1));
  const int shift = 8 * int(uint64_t(address) & 1);
  const int own_bits = (sizeof(T) == 1 ? 0xff : 0xffff) << shift;
  for (uint16_t expected = 0;;) {
    const T old = T(expected >> shift);
    const T sum = cast<T>(cast<Sum<T>>(old) + cast<Sum<T>>(value));
    const uint16_t seen =
        compare_and_swap(pair, expected, (expected & ~own_bits) | ((int(sum) << shift) & own_bits));
    if (seen == expected) return old;
    expected = seen;
  }
}

// For the types and GPUs that have no vector form.
template <class T, int N>
TW_INLINE void add_packet(T* address, Packet<T, N> packet) {
  TW_EACH(n, N) atomic_add(address + n, packet.elements[n]);
}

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

template <int N, class T>
TW_INLINE void add(T* address, const T* values, bool mask = true) {
  if (mask) add_packet(address, pack<N>(values));
}

template <int N, class T>
TW_INLINE void add(T* address, const T* values, const bool* masks) {
  if (all_of<N>(masks)) return add<N>(address, values);
  TW_EACH(n, N) if (masks[n]) atomic_add(address + n, values[n]);
}

// Adds up a thread's consecutive updates of one row in registers, and updates memory once, atomically.
// Rows lie `Stride` elements apart.
template <class T, int N, int64_t Stride>
class Run {
 public:
  TW_INLINE void start(T* origin) { origin_ = origin; }

  // Without branches, except around the atomic: the threads of a warp end their runs at different times.
  TW_INLINE void add(int64_t row, const T* values, bool mask = true) {
    const bool is_new = mask & (!is_open_ | (row != row_));
    if (is_new) flush();
    is_open_ |= mask;
    row_ = is_new ? row : row_;
    TW_EACH(n, N) {
      if (is_new) sums_[n] = kEmptySum<T>;
      if (mask) sums_[n] += cast<Sum<T>>(values[n]);
    }
  }

  TW_INLINE void add(int64_t row, const T* values, const bool* masks) {
    all_of<N>(masks) ? add(row, values) : tw::add<N>(origin_ + row * Stride, values, masks);
  }

  TW_INLINE void flush() const {
    Packet<T, N> packet;
    TW_EACH(n, N) packet.elements[n] = cast<T>(sums_[n]);
    if (is_open_) add_packet(origin_ + row_ * Stride, packet);
  }

 private:
  T* origin_;
  bool is_open_ = false;
  int64_t row_ = 0;
  Sum<T> sums_[N] = {};
};

// Combines each of a thread's `Count` totals with those of the threads whose numbers differ only in `Bits`:
// by shuffles within a warp, then through `exchange`. All of those threads get the results.
template <int Count, int Bits, int Threads, class T, class Combine>
TW_INLINE void reduce_across_threads(T* totals, T* exchange, Combine combine) {
  TW_EACH(bit, 5) {
    if ((Bits >> bit & 1) != 0)
      TW_EACH(n, Count) totals[n] = combine(totals[n], shuffle_xor(totals[n], 1 << bit));
  }
  constexpr int kWarpBits = Bits & ~31;
  if constexpr (kWarpBits != 0) {
    barrier();  // an earlier reduction may still be reading
    TW_EACH(n, Count) exchange[n * Threads + thread_index()] = totals[n];
    barrier();
    const int first = thread_index() & ~kWarpBits;
    TW_EACH(n, Count) {
      totals[n] = exchange[n * Threads + first];
      TW_EACH_BY(other, Threads, 32) {
        if (other != 0 && (other & ~kWarpBits) == 0)
          totals[n] = combine(totals[n], exchange[n * Threads + first + other]);
      }
    }
  }
}

template <class... Values>
TW_COLD void report(gpu_abi::Failure* failure, int check, Values... values) {
  using gpu_abi::Failure;
  volatile Failure& record = *failure;
  if (record.state != Failure::kNone) return;  // cheaper than the atomic, which every bad lane would try
  if (compare_and_swap(&failure->state, Failure::kNone, Failure::kBeingWritten) != Failure::kNone) return;
  record.check = check;
  [[maybe_unused]] int n = 0;
  ((record.values[n++] = raw(values)), ...);
  fence_for_host();
  record.state = Failure::kReady;
}

}  // namespace tw
