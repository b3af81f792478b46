// One thread's own totals for a buffer that is small enough for the cache. Scattered updates go there in the
// order in which they come, with no sorting and no locks, and the totals reach the buffer once, at the end.
#pragma once

#include "backends/cpu/update_site.hpp"
#include "backends/runtime/host_memory.hpp"

namespace tilewright::detail::cpu {

class PrivateCopy {
 public:
  // Forgets the last launch, but keeps its memory.
  void start(const UpdateSite& site);

  // Flushes a scattered batch into the copy, unless that would not pay or cannot be done. `progress` is the
  // part of its share of the programs that the thread has started.
  bool take(char* records, int64_t count, double progress);

  // Threads start at different places, so that they seldom want one lock.
  void merge(int thread) const;

 private:
  bool set_up();

  const UpdateSite* site_ = nullptr;
  int64_t scattered_bytes_ = 0;
  char* totals_ = nullptr;  // the memory, once it is set up
  KeptMemory memory_;
};

}  // namespace tilewright::detail::cpu
