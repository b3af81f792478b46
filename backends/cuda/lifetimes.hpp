// Memory that outlives its owner on the host: until work on other streams has ended, or until a CUDA graph
// that reads it is destroyed.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "backends/cuda/driver.hpp"
#include "tilewright/device.hpp"

namespace tilewright::detail::cuda {

// What one captured graph keeps alive, with all its clones and instantiations.
class Capture {
 public:
  void keep(std::shared_ptr<const void> memory);

 private:
  std::mutex mutex_;
  std::set<std::shared_ptr<const void>> kept_;
};

// Those of one GPU. Its context must be current for `capture_on` and `latest_capture`.
class Lifetimes {
 public:
  explicit Lifetimes(Handle context) : context_(context) {}

  // Null unless this very stream is being captured.
  std::shared_ptr<Capture> capture_on(Handle stream);
  // The one that was seen last, if its graph still exists.
  std::shared_ptr<Capture> latest_capture();

  std::shared_ptr<UseTracker> track_uses(const Stream& home, const std::shared_ptr<const void>& memory);

  // Has later calls to the GPU try `release` until it returns true, and then drop it. This calls no driver.
  void defer(std::function<bool()> release);
  void collect() {
    if (has_deferred_.load(std::memory_order_relaxed)) try_deferred();
  }
  // Whether this thread is dropping deferred memory. Its stream may be gone by then, and its work has ended.
  static bool is_collecting();

 private:
  class Tracker;

  void try_deferred();

  const Driver& api_ = driver();
  Handle context_;
  std::mutex captures_mutex_;
  std::map<uint64_t, std::weak_ptr<Capture>> captures_;  // by the driver's id, which rises
  // The driver's thread takes this lock, so no driver call is made under it.
  std::mutex deferred_mutex_;
  std::vector<std::function<bool()>> deferred_;
  std::atomic<bool> has_deferred_ = false;
};

}  // namespace tilewright::detail::cuda
