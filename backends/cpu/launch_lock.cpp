#include "backends/cpu/launch_lock.hpp"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace tilewright::detail::cpu {
namespace {

struct Running {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<const LaunchLock*> launches;
};

// Not a function's static, whose initialisation a handler of fork() must not wait for.
constinit std::atomic<Running*> instance = nullptr;

Running* running() {
  if (Running* known = instance) return known;
  Running* none = nullptr;
  auto fresh = std::make_unique<Running>();
  return instance.compare_exchange_strong(none, fresh.get()) ? fresh.release() : none;
}

// The launches of other threads do not go on in a forked child.
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { instance = nullptr; });

}  // namespace

LaunchLock::LaunchLock(std::span<const ByteRange> ranges, std::span<const int> updated, bool merges)
    : ranges_(ranges), updated_(updated), merges_(merges) {
  if (updated_.empty()) return;
  Running& state = *running();
  std::unique_lock lock(state.mutex);
  state.changed.wait(lock, [&] {
    return std::ranges::none_of(state.launches,
                                [&](const LaunchLock* other) { return conflicts_with(*other); });
  });
  state.launches.push_back(this);
}

LaunchLock::~LaunchLock() {
  if (updated_.empty()) return;
  Running& state = *running();
  const std::lock_guard lock(state.mutex);
  std::erase(state.launches, this);
  state.changed.notify_all();
}

bool LaunchLock::conflicts_with(const LaunchLock& other) const {
  return (merges_ || other.merges_) && std::ranges::any_of(updated_, [&](int mine) {
           return std::ranges::any_of(
               other.updated_, [&](int theirs) { return ranges_[mine].overlaps(other.ranges_[theirs]); });
         });
}

}  // namespace tilewright::detail::cpu
