// One thread's own totals for a buffer that is small enough for the cache. Scattered updates go there in the
// order in which they come, with no sorting and no locks, and the totals reach the buffer once, at the end.
#pragma once

#include <memory>

#include "backends/cpu/prelude/abi.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright::detail::cpu {

namespace abi = tw::abi;

class PrivateCopy {
 public:
  // Forgets the last launch, but keeps its memory.
  void start(const abi::Site& site, ByteRange buffer, int threads);

  // Replays a scattered batch into the copy, unless that would not pay or cannot be done. `progress` is the
  // part of its share of the programs that the thread has started.
  bool take(char* records, int64_t count, double progress);

  // Threads start at different places, so that they seldom want one lock.
  void merge(const abi::Locks& locks, int thread) const;

 private:
  int64_t bytes() const { return static_cast<int64_t>(buffer_.end - buffer_.begin); }
  bool set_up();

  const abi::Site* site_ = nullptr;
  ByteRange buffer_{};
  int threads_ = 0;
  int64_t scattered_bytes_ = 0;
  char* totals_ = nullptr;  // within the memory, once it is set up
  std::unique_ptr<char[]> memory_;
  int64_t capacity_ = 0;
};

}  // namespace tilewright::detail::cpu
