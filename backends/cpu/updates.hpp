// Merged atomics without a compare-and-swap for each element.
//
// A kernel files a small record for each row that it updates: the target, and the addresses and scalars from
// which the values follow. Records are replayed in batches, with plain vector adds under a lock for the
// target's partition. What is done with a full batch depends on how it looks:
//  - Long runs of one target, as sorted edges give, are added up in registers and take one lock a run.
//  - A batch that stays within a partition or two takes their locks once.
//  - A scattered batch for a small buffer goes to the thread's private copy.
//  - Any other is sorted into a box for each partition, and a full box takes its lock once.
// A full box is posted to the thread that owns its partition, so that a row stays in one core's cache. That
// is only a preference: if the owner has fallen behind, the sender replays the box itself. So no thread waits
// for another to make progress, and the memory for all this is bounded.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "backends/cpu/private_copy.hpp"

namespace tilewright::detail::cpu {

class PendingUpdates;

// Records for one partition.
struct alignas(64) Box {
  const PendingUpdates* sender;
  char* begin;
  char* end;
  std::atomic<bool> is_posted = false;  // and not yet replayed
  Box* next = nullptr;                  // in an inbox
};

class alignas(64) Inbox {
 public:
  void post(Box& box);
  bool has_mail() const { return first_.load(std::memory_order_relaxed) != nullptr; }
  // Any thread may do this.
  void replay();

 private:
  std::atomic<Box*> first_ = nullptr;
};

// What the threads of one launch share. A thread holds locks for one buffer at a time, so buffers share them
// too.
struct Team {
  // Enough that threads seldom want the same one.
  static int partition_count(int threads);

  std::span<Inbox> inboxes;           // by thread
  std::span<abi::Locks::Lock> locks;  // by partition
};

// One thread's records for one site.
class PendingUpdates {
 public:
  static size_t bytes_needed(const abi::Site& site, const Team& team);

  PendingUpdates(const abi::Site& site, ByteRange buffer, const Team& team, int thread, std::byte* memory,
                 PrivateCopy& copy);

  abi::Queue empty_queue() const;

  // Takes the records that were filed up to `end`. `progress` is as for a PrivateCopy.
  void drain(const char* end, double progress);
  // Replays or posts what is left. The launch ends when the inboxes are empty too.
  void finish();

  void replay_locked(const char* begin, const char* end) const;

 private:
  // Where the next record for a partition goes. Its two boxes take turns, so one can fill while the other is
  // away.
  struct Slot {
    char* next;
    char* limit;
    Box* box;
    Box* spare;
  };

  bool has_long_runs(int64_t count) const;
  bool is_local(int64_t count) const;
  void set_up_boxes();
  template <size_t RecordBytes>
  void sort_into_boxes(const char* end);
  void empty_box(int partition, bool is_last);

  const abi::Site* site_;
  Team team_;
  int thread_;
  abi::Locks locks_;
  int partitions_;  // that the buffer reaches
  char* batch_;
  PrivateCopy* copy_;
  Slot* slots_ = nullptr;  // by partition; set up by the first scattered batch
};

}  // namespace tilewright::detail::cpu
