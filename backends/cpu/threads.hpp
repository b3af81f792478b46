// The OpenMP team. The parallel region lives here, so generated code links no OpenMP runtime.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>

#include "tilewright/tensor.hpp"

namespace tilewright::detail::cpu {

// The threads of one launch. The caller is thread 0. It alone can see an interrupt, and passes it on to the
// others.
class Team {
 public:
  // `touched` is as for poll_interrupt.
  explicit Team(int threads, std::span<const ByteRange> touched = {})
      : threads_(threads), touched_(touched) {}

  // Calls `body(thread)` on up to that many threads, and then throws if there was an interrupt. A team of one
  // involves no OpenMP.
  template <class Body>
  void run(const Body& body) {
    threads_ == 1 ? body(0) : run_in_parallel(std::cref(body));
    if (is_stopped()) std::rethrow_exception(interrupt_);
  }

  // This is a safepoint, for any thread of the team. It returns whether the thread should drop its work.
  bool poll() noexcept;
  bool is_stopped() const { return is_stopped_.load(std::memory_order_relaxed); }

 private:
  void run_in_parallel(const std::function<void(int)>& body);
  void poll_until(const std::atomic<int>& finished, int count);

  int threads_;
  std::span<const ByteRange> touched_;
  std::atomic<bool> is_stopped_ = false;
  std::exception_ptr interrupt_;
};

// Hands out a range of work in chunks. Each thread starts on a contiguous share of its own, which keeps
// threads apart in memory, and then helps with the others' shares, which evens out skew.
class Schedule {
 public:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  Schedule(int64_t count, std::span<Share> shares);

  // Calls `body(begin, end)` until no work is left.
  template <class Body>
  void work(int thread, const Body& body) const {
    for (size_t n = 0; n < shares_.size(); ++n) {
      Share& share = shares_[(thread + n) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t begin = share.next.fetch_add(chunk_, std::memory_order_relaxed);
        if (begin < share.end) body(begin, std::min(begin + chunk_, share.end));
      }
    }
  }

 private:
  std::span<Share> shares_;
  int64_t chunk_;
};

}  // namespace tilewright::detail::cpu
