// Merged atomics without a compare-and-swap for each element.
//
// A kernel enqueues a small record for each row that it updates: the target, and the addresses and scalars
// from which the values follow. Records are flushed in batches, with plain vector adds under a lock for the
// target's partition. What is done with a full batch depends on how it looks:
//  - Long runs of one target, as sorted edges give, are added up in registers and take one lock a run.
//  - A batch that stays within a partition or two takes their locks once.
//  - A scattered batch for a small buffer goes to the thread's private copy: private_copy.hpp.
//  - Any other is sorted into bins, and flushed later: bins.hpp.
#pragma once

#include "backends/cpu/bins.hpp"
#include "backends/cpu/private_copy.hpp"

namespace tilewright::detail::cpu {

// One thread's records for one site.
class PendingUpdates {
 public:
  // Forgets the last launch, but keeps its memory.
  void start(const UpdateSite& site, std::span<Bin, Sorter::kMostBins> bins, int thread);

  abi::Queue empty_queue();

  // Takes the records that were enqueued up to `end`. `progress` is as for a PrivateCopy.
  void hand_over(const char* end, double progress);
  // Flushes or posts what is left.
  void finish();

  int bins_in_use() const { return sorter_.bins_in_use(); }
  // Once all threads have finished.
  void flush_bin(int bin) { sorter_.flush(bin); }

 private:
  bool has_long_runs(int64_t count) const;
  bool is_local(int64_t count) const;

  const UpdateSite* site_ = nullptr;
  int thread_ = 0;
  std::vector<char> batch_;
  PrivateCopy copy_;
  Sorter sorter_;
};

}  // namespace tilewright::detail::cpu
