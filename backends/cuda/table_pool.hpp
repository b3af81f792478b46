// Carries the tables of launches to a GPU, each in one asynchronous copy.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "backends/cuda/lifetimes.hpp"

namespace tilewright::detail::cuda {

// A carrier is used again only once its launch has finished, so there are as many as have ever been in
// flight. One that a captured graph has taken stays with it until the graph is destroyed.
class TablePool {
 public:
  // The GPU's context must be current. `capture` is the stream's, or null.
  void carry(std::span<const int64_t> words, Handle stream, Capture* capture,
             const std::function<void(const int64_t*)>& use);

 private:
  struct Carrier {
    void* pinned = nullptr;
    void* on_device = nullptr;
    Handle finished = nullptr;  // an event
    Handle stream = nullptr;
  };

  Carrier take(size_t capacity);

  const Driver& api_ = driver();
  std::mutex mutex_;
  std::map<size_t, std::deque<Carrier>> used_;  // by capacity, the oldest first
};

}  // namespace tilewright::detail::cuda
