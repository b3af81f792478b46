// What the runtime and generated CPU code agree on. Both include this.
#pragma once

#include <sched.h>
#include <stdint.h>

namespace tw::abi {

// A buffer whose updates are merged is cut into partitions by address, each with a lock. Keying them by
// address keeps rows safe that overlap without starting at the same place.
class Locks {
 public:
  struct alignas(64) Lock {
    bool held = false;
  };

  Locks() = default;
  Locks(Lock* table, int count, uintptr_t begin, int shift)
      : table_(table), begin_(begin), shift_(shift), last_(count - 1) {}

  int partition(uintptr_t address) const {
    const int64_t number = static_cast<int64_t>(address - begin_) >> shift_;
    return static_cast<int>(number < 0 ? 0 : number > last_ ? last_ : number);
  }

  // Holds the partitions of the bytes from `low` up to `high`. Taking them in rising order rules out
  // deadlock.
  class Guard {
   public:
    // Without `locks` it does nothing.
    Guard(const Locks* locks, uintptr_t low, uintptr_t high) {
      if (locks == nullptr) return;
      begin_ = locks->table_ + locks->partition(low);
      end_ = locks->table_ + locks->partition(high - 1) + 1;
      for (Lock* lock = begin_; lock != end_; ++lock) {
        while (__atomic_exchange_n(&lock->held, true, __ATOMIC_ACQUIRE)) wait_for(lock);
      }
    }

    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

    ~Guard() {
      for (Lock* lock = begin_; lock != end_; ++lock) __atomic_store_n(&lock->held, false, __ATOMIC_RELEASE);
    }

   private:
    [[gnu::cold, gnu::noinline]] static void wait_for(const Lock* lock) {
      for (int spins = 0; __atomic_load_n(&lock->held, __ATOMIC_RELAXED); ++spins) {
        if (spins > 1 << 14) sched_yield();  // the holder has probably lost its core
      }
    }

    Lock* begin_ = nullptr;
    Lock* end_ = nullptr;
  };

 private:
  Lock* table_ = nullptr;
  uintptr_t begin_ = 0;
  int shift_ = 0;
  int last_ = 0;
};

// A flush may read this many records past the last, to prefetch from the addresses in them.
constexpr int kLookAhead = 32;

// An atomic whose updates are enqueued as records and flushed later. A record starts with its target's
// address.
struct Site {
  // Takes the lock of each run of one target, unless `locks` is null.
  void (*flush)(const void* records, int64_t count, const Locks* locks);
  // Fills memory with the operation's identity, and applies such totals to the cells at an address.
  void (*clear)(void* totals, int64_t bytes);
  void (*merge)(uintptr_t cells, const void* totals, int64_t bytes);
  int64_t record_bytes;
  int64_t row_bytes;   // the most that one record updates
  int parameter;       // the buffer that it updates
  bool outlives_nest;  // false if records point at memory that the program may change
};

inline uintptr_t target_of(const char* record) {
  uintptr_t target = 0;
  __builtin_memcpy(&target, record, sizeof target);
  return target;
}

// The free part of a thread's batch of records for one site.
struct Queue {
  char* next;
  char* end;
};

// One thread's part of a launch.
struct Worker {
  const uint64_t* parameters;
  int64_t grid[3];
  int64_t program;                              // the one that is running, counted with axis 0 fastest
  Queue* queues;                                // by site
  void (*hand_over)(Worker* worker, int site);  // empties the site's queue
  void (*report)(Worker* worker, int message, const uint64_t* values,
                 int count);     // a failed check, or a print
  uint64_t large_buffers;        // a bit for each position in the signature whose bytes would not stay cached
  bool (*poll)(Worker* worker);  // whether the launch has been interrupted
  int64_t fuel;  // the work that is left until the next poll; it lasts from one launch to the next
};

// What a compiled kernel exports, as `tilewright_module`.
struct Module {
  void (*run)(Worker& worker, int64_t first_program, int64_t end_program);
  int site_count;
  const Site* sites;
};

}  // namespace tw::abi
