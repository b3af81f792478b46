// Merged atomics without a compare-and-swap for each element.
//
// A kernel files a small record for each row that it updates: the target, and the addresses and scalars from
// which the values follow. Records are replayed in batches, with plain vector adds under a lock for the
// target's partition. What is done with a full batch depends on how it looks:
//  - Long runs of one target, as sorted edges give, are added up in registers and take one lock a run.
//  - A batch that stays within a partition or two takes their locks once.
//  - A scattered batch is sorted into a box for each partition, and a full box takes its lock once.
// No thread waits at a barrier, or looks at another's updates, and the memory for all this is fixed.
#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/prelude/abi.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright::detail::cpu {

namespace abi = tw::abi;

// How many partitions keep `threads` from meeting often.
int partition_count(int threads);

// `table` must have partition_count entries.
abi::Locks partition_buffer(ByteRange buffer, std::span<abi::Locks::Lock> table);

// One thread's records for one site.
class PendingUpdates {
 public:
  static size_t bytes_needed(const abi::Site& site, int threads);

  // With one thread, `locks` is not used.
  PendingUpdates(const abi::Site& site, int threads, const abi::Locks& locks, std::byte* memory);

  abi::Queue empty_queue() const;

  // Takes the records that were filed up to `end`.
  void drain(const char* end);
  // Replays the boxes. Threads start at different ones, by `turn`.
  void finish(int turn);

 private:
  uintptr_t target_of(const char* record) const;
  bool has_long_runs(int64_t count) const;
  bool is_local(int64_t count) const;
  void replay_locked(const char* records, int64_t count) const;
  template <size_t RecordBytes>
  void sort_into_boxes(const char* end);
  void empty_box(int partition);
  char* box_start(int partition) const { return box_records_ + partition * box_bytes_; }

  const abi::Site* site_;
  abi::Locks locks_;
  int partitions_;  // 0 for one thread
  int64_t box_bytes_;
  char* batch_;
  char** box_ends_;  // by partition; set up by the first scattered batch
  char* box_records_;
  bool uses_boxes_ = false;
};

}  // namespace tilewright::detail::cpu
