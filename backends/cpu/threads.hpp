// The OpenMP team. The parallel region lives here, so generated code links no OpenMP runtime.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>

namespace tilewright::detail::cpu {

// Calls `body(context, thread)` on up to `threads` threads. One thread is the caller's, with no OpenMP
// involved.
void run_team(int threads, void (*body)(void* context, int thread), void* context);

template <class Body>
void run_team(int threads, Body body) {
  run_team(
      threads, [](void* context, int thread) { (*static_cast<Body*>(context))(thread); }, &body);
}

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
