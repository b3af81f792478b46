#include "backends/cpu/threads.hpp"

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "backends/cpu/tuning.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/interrupt.hpp"
#include "tilewright/device.hpp"

namespace tilewright {
namespace {

constexpr int kMaxThreads = 1024;

std::atomic<int> chosen_threads{0};

// Linux keeps this fact among the flags of a process, which are the seventh field after its name.
bool is_forked_without_exec() {
  constexpr uint64_t kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
  const std::string status = detail::read_file("/proc/self/stat").value_or("");
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < 6; ++field) fields >> skipped;
  uint64_t flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0;
}

// A forked child inherits libgomp's pool without its threads, and would wait for them for ever. So the pool
// is given up before each fork, whoever has used it. That is too late if the library is first loaded in a
// child, whose main thread must then keep away from OpenMP.
const bool was_loaded_after_fork = is_forked_without_exec();

bool may_have_lost_pool() { return was_loaded_after_fork && gettid() == getpid(); }

void give_up_pool() {
  if (!may_have_lost_pool()) omp_pause_resource_all(omp_pause_soft);
}

[[maybe_unused]] const int registered = pthread_atfork(give_up_pool, nullptr, nullptr);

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

bool Team::poll() noexcept {
  if (is_stopped()) return true;
  try {
    poll_interrupt(touched_);
    return false;
  } catch (...) {
    interrupt_ = std::current_exception();
    is_stopped_ = true;
    return true;
  }
}

void Team::run_in_parallel(const std::function<void(int)>& body) {
  // At OpenMP's barrier the caller would see no interrupt, however long another thread's last program takes.
  const bool caller_polls = is_interruptible();
  alignas(64) std::atomic<int> finished = 0;
  const auto member = [&](int thread, int count) {
    body(thread);
    if (!caller_polls) return;
    thread == 0 ? poll_until(finished, count - 1) : void(finished.fetch_add(1, std::memory_order_relaxed));
  };
  if (may_have_lost_pool()) {
    std::vector<std::jthread> others(threads_ - 1);
    for (int thread = 1; thread < threads_; ++thread)
      others[thread - 1] = std::jthread(member, thread, threads_);
    return member(0, threads_);
  }
#pragma omp parallel num_threads(threads_)
  member(omp_get_thread_num(), omp_get_num_threads());
}

// It spins, then yields, and sleeps only once that adds little to the wait.
void Team::poll_until(const std::atomic<int>& finished, int count) {
  using namespace std::chrono_literals;
  constexpr int kSpins = 1 << 14;
  const auto is_done = [&] { return finished.load(std::memory_order_relaxed) == count; };
  for (int spins = 0; spins < kSpins; ++spins) {
    if (is_done()) return;
  }
  const auto start = std::chrono::steady_clock::now();
  while (!is_done() && !poll())
    std::chrono::steady_clock::now() - start < 5ms ? std::this_thread::yield()
                                                   : std::this_thread::sleep_for(100us);
}

Schedule::Schedule(int64_t count, std::span<Share> shares) : shares_(shares) {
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
