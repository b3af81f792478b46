// Scattered updates of a large buffer, sorted by target so that they meet in the cache.
//
// The buffer is cut into bins that fit a core's cache. A thread fills a box of records for each, and posts a
// full one to its bin. Boxes wait there as long as they can: the more are flushed together, the fewer times
// a row comes from memory. A thread that runs out of boxes flushes one of its own bins, and keeps the boxes.
// If those are all empty, it flushes the box in hand. So no thread waits for another to make progress, and
// the memory is bounded.
#pragma once

#include <atomic>
#include <span>

#include "backends/cpu/row_order.hpp"

namespace tilewright::detail::cpu {

// The full boxes of all threads for one range of addresses.
class alignas(64) Bin {
 public:
  void post(Box* box);
  // All of them, in the order in which they came.
  Box* take();

 private:
  std::atomic<Box*> last_ = nullptr;
};

// One thread's boxes for one site.
class Sorter {
 public:
  static constexpr int kMostBins = 512;

  // Forgets the last launch, but keeps its memory.
  void start(const UpdateSite& site, std::span<Bin, kMostBins> bins, int thread);

  // Sorts a batch, unless that cannot be done.
  bool take(const char* begin, const char* end);

  // Posts what is left. The bins must be flushed once all threads have done so.
  void finish();

  // Empties a bin, and returns the boxes that it held.
  Box* flush(int bin);

  // Those that it may have posted to.
  int bins_in_use() const { return slots_ != nullptr ? count_ : 0; }

 private:
  // The box that is being filled for a bin.
  struct Slot {
    char* next;
    char* limit;
  };

  bool set_up();
  template <class Bytes>
  void sort(const char* begin, const char* end, Bytes bytes);
  void replace_box(int bin);
  Box* find_empty_box();
  Box* box_of(const Slot& slot) const;
  Slot open(Box* box) const;

  const UpdateSite* site_ = nullptr;
  Bin* bins_ = nullptr;
  int thread_ = 0;
  KeptMemory memory_;
  RowOrder order_;

  // The first batch sets these up.
  Slot* slots_ = nullptr;  // by bin
  int count_ = 0;          // of bins
  int64_t room_ = 0;       // for records in a box, in bytes
  int64_t box_bytes_ = 0;
  std::span<char> unused_;
  Box* empty_ = nullptr;
  int next_bin_ = 0;  // among this thread's bins
};

}  // namespace tilewright::detail::cpu
