// Layouts: how a nest's positions are spread over a block's threads, registers and loops.
#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "backends/cuda/tuning.hpp"
#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

inline constexpr int kWarp = 32;

// An axis is padded, and its index split into four digits. From the least significant:
enum class Order : uint8_t {
  Cyclic,    // vector, thread, repeat, step
  Blocked,   // vector, step, thread; so a thread has consecutive indices, and there are no repeats
  Fragment,  // 8 threads, 2 repeats, the other threads, the other repeats: the rows of a tensor core's sums
};

// `vector` and `repeats` count registers, and `steps` iterations of a loop. Only `threads` need be a power of
// two.
struct AxisLayout {
  int64_t extent = 1;
  int vector = 1;
  int threads = 1;
  int repeats = 1;
  int64_t steps = 1;
  Order order = Order::Cyclic;
  int thread_stride = 1;  // the thread digit is thread_index / thread_stride % threads
  // The columns of a dot may have a fifth digit, the most significant: thread_index / warp_stride % warps.
  int warps = 1;
  int warp_stride = kWarp;

  bool is_blocked() const { return order == Order::Blocked; }
  // Whether a thread's and a register's part of an index have no bit in common.
  bool has_bit_fields() const {
    return !is_blocked() && (warps == 1 || std::has_single_bit(static_cast<uint64_t>(per_thread())));
  }
  int registers() const { return vector * repeats; }
  int64_t per_thread() const { return registers() * steps; }
  int64_t padded() const { return per_thread() * threads * warps; }
  int thread_bits() const { return (threads - 1) * thread_stride | (warps - 1) * warp_stride; }

  friend bool operator==(const AxisLayout&, const AxisLayout&) = default;
};

// The layout under which a nest's accesses would coalesce best.
struct LayoutPreference {
  std::optional<int> main_axis = {};  // neighbouring threads take neighbouring indices along it
  int vector = 1;                     // the widest access along it
  std::optional<int> run_axis = {};   // along which equal targets of an atomic are merged
  bool scatters = false;              // its stores then keep `vector` at 1, whatever other nests prefer
  std::optional<int> scan_axis = {};
};

struct Layout {
  std::vector<AxisLayout> axes;
  LayoutPreference preference;

  // Threads whose numbers differ only in these bits hold the same elements.
  int duplicate_bits(int threads) const;
  int64_t per_thread() const;
};

Layout choose_layout(const Shape& extents, const LayoutPreference& preference, int threads);

}  // namespace tilewright::detail::cuda
