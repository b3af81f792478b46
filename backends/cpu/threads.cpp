#include "backends/cpu/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include "tilewright/detail/format.hpp"
#include "tilewright/device.hpp"

namespace tilewright {
namespace {

constexpr int kMaxThreads = 1024;

std::atomic<int> chosen_threads{0};

}  // namespace

int get_num_threads() {
  const int chosen = chosen_threads.load(std::memory_order_relaxed);
  return chosen > 0 ? chosen : omp_get_max_threads();
}

void set_num_threads(int count) {
  if (count < 0 || count > kMaxThreads) {
    detail::fail(ErrorKind::Value, "set_num_threads: count is {}, but must be from 0 to {}", count,
                 kMaxThreads);
  }
  chosen_threads = count;
}

namespace detail::cpu {

void run_team(int threads, void (*body)(void* context, int thread), void* context) {
  if (threads == 1) return body(context, 0);
  // A forked child inherits libgomp's pool without its threads, and would wait for them for ever.
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#pragma omp parallel num_threads(threads)
  body(context, omp_get_thread_num());
}

Schedule::Schedule(int64_t count, std::span<Share> shares) : shares_(shares) {
  constexpr int64_t kChunksInShare = 32;
  const int64_t threads = std::ssize(shares);
  chunk_ = threads == 1 ? count : std::max<int64_t>(1, count / threads / kChunksInShare);
  int64_t begin = 0;
  for (int64_t n = 0; n < threads; ++n) {
    shares[n].next.store(begin, std::memory_order_relaxed);
    begin = shares[n].end = begin + count / threads + (n < count % threads ? 1 : 0);
  }
}

}  // namespace detail::cpu
}  // namespace tilewright
