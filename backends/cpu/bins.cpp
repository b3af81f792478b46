#include "backends/cpu/bins.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <new>
#include <utility>

#include "backends/cpu/tuning.hpp"

namespace tilewright::detail::cpu {
namespace {

// How a buffer is cut into bins. The first and the last also take the targets beyond their end of it: a
// masked row may overhang the buffer, and a pointer may have chosen another argument.
class BinMap {
 public:
  explicit BinMap(const UpdateSite& site) : start_(site.buffer.begin), row_bytes_(site.row_bytes) {
    const int64_t bytes = std::max<int64_t>(site.bytes(), 1);
    const int64_t wanted = std::min<int64_t>(std::max(cdiv(bytes, kBinBytes), kBinsForAThread * site.threads),
                                             Sorter::kMostBins);
    bits_ = static_cast<int>(std::bit_width(static_cast<uint64_t>((bytes - 1) / wanted)));
    last_ = (bytes - 1) >> bits_;
  }

  int count() const { return static_cast<int>(last_) + 1; }

  int bin_of(const char* record) const {
    const auto offset = static_cast<int64_t>(abi::target_of(record) - start_);
    return static_cast<int>(std::min(std::max<int64_t>(offset >> bits_, 0), last_));
  }

  BinSpan span_of(int64_t bin) const {
    const int64_t end =
        bin == last_ ? std::numeric_limits<int64_t>::max() : ((bin + 1) << bits_) + row_bytes_;
    return {bits_, {start_ + (bin << bits_), start_ + end}};
  }

 private:
  uintptr_t start_;
  int64_t row_bytes_;
  int bits_;
  int64_t last_;
};

}  // namespace

void Bin::post(Box* box) {
  box->next = last_.load(std::memory_order_relaxed);
  while (!last_.compare_exchange_weak(box->next, box, std::memory_order_release, std::memory_order_relaxed)) {
  }
}

Box* Bin::take() {
  if (last_.load(std::memory_order_relaxed) == nullptr) return nullptr;
  Box* first = nullptr;
  for (Box* box = last_.exchange(nullptr, std::memory_order_acquire); box != nullptr;) {
    Box* const earlier = std::exchange(box->next, first);
    first = box;
    box = earlier;
  }
  return first;
}

void Sorter::start(const UpdateSite& site, std::span<Bin, kMostBins> bins, int thread) {
  site_ = &site;
  bins_ = bins.data();
  thread_ = thread;
  slots_ = nullptr;
}

bool Sorter::take(const char* begin, const char* end) {
  if (!site_->outlives_nest || (slots_ == nullptr && !set_up())) return false;
  site_->with_record_bytes([&](auto bytes) { sort(begin, end, bytes); });
  return true;
}

void Sorter::finish() {
  for (int bin = 0; bin < bins_in_use(); ++bin) {
    Box* const box = box_of(slots_[bin]);
    box->end = slots_[bin].next;
    if (box->end != box->begin()) bins_[bin].post(box);
  }
}

Box* Sorter::flush(int bin) {
  Box* const boxes = bins_[bin].take();
  if (boxes != nullptr) order_.flush(*site_, boxes, BinMap(*site_).span_of(bin));
  return boxes;
}

// The memory holds the slots, then the boxes, then room for a flush to look ahead.
bool Sorter::set_up() {
  count_ = BinMap(*site_).count();
  const int64_t rows = cdiv(site_->bytes(), std::max(site_->row_bytes, kCacheLine));
  const int64_t records =
      std::min(kRecordsForARow * rows, kMostBytesOfBoxes / site_->record_bytes) / site_->threads;
  room_ = std::clamp<int64_t>(records / count_ / 8, kLeastRecords, kMostRecords) * site_->record_bytes;
  // An odd number of lines, so that the places being written do not share a set of the cache.
  box_bytes_ = (cdiv(sizeof(Box) + room_, kCacheLine) | 1) * kCacheLine;
  const int64_t boxes = std::max<int64_t>(records * site_->record_bytes / box_bytes_, int64_t{2} * count_);

  constexpr int64_t kSlotBytes = kMostBins * sizeof(Slot);
  char* const memory =
      memory_.reserve(kSlotBytes + boxes * box_bytes_ + abi::kLookAhead * site_->record_bytes);
  if (memory == nullptr) return false;
  unused_ = std::span(memory + kSlotBytes, boxes * box_bytes_);
  empty_ = nullptr;
  next_bin_ = 0;
  slots_ = reinterpret_cast<Slot*>(memory);
  for (int bin = 0; bin < count_; ++bin) new (slots_ + bin) Slot(open(find_empty_box()));
  return true;
}

template <class Bytes>
void Sorter::sort(const char* begin, const char* end, Bytes bytes) {
  // Copies, because a store through char* could change any member.
  const BinMap map(*site_);
  Slot* const slots = slots_;
  for (const char* record = begin; record != end; record += bytes) {
    const int bin = map.bin_of(record);
    char* const place = slots[bin].next;
    // The hardware cannot follow this many streams.
    __builtin_prefetch(place + kCacheLine, 1);
    std::memcpy(place, record, bytes);
    slots[bin].next = place + bytes;
    if (place + bytes == slots[bin].limit) replace_box(bin);
  }
}

void Sorter::replace_box(int bin) {
  Box* const full = box_of(slots_[bin]);
  full->end = slots_[bin].limit;
  Box* const empty = find_empty_box();
  if (empty != nullptr) {
    bins_[bin].post(full);
  } else {
    site_->flush_within(BinMap(*site_).span_of(bin).cells, full->begin(), full->end);
  }
  slots_[bin] = open(empty != nullptr ? empty : full);
}

Box* Sorter::find_empty_box() {
  if (!unused_.empty()) {
    char* const place = unused_.data();
    unused_ = unused_.subspan(box_bytes_);
    return new (place) Box;
  }
  const int first = count_ * thread_ / site_->threads;
  const int own = count_ * (thread_ + 1) / site_->threads - first;
  for (int tried = 0; empty_ == nullptr && tried < own; ++tried) {
    empty_ = flush(first + next_bin_);
    next_bin_ = (next_bin_ + 1) % own;
  }
  return empty_ != nullptr ? std::exchange(empty_, empty_->next) : nullptr;
}

Box* Sorter::box_of(const Slot& slot) const { return reinterpret_cast<Box*>(slot.limit - room_) - 1; }

Sorter::Slot Sorter::open(Box* box) const { return {box->begin(), box->begin() + room_}; }

}  // namespace tilewright::detail::cpu
