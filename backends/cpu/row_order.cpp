#include "backends/cpu/row_order.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "backends/cpu/tuning.hpp"

namespace tilewright::detail::cpu {
namespace {

// There is a place for each row, there are no more rows than records, and a record holds an address.
constexpr int64_t kPlaceBytes = kMostSortedBytes / sizeof(void*) * sizeof(uint32_t);

// Rows of one bin that do not overlap have different numbers. A stray record has some number too.
class Rows {
 public:
  Rows(int64_t row_bytes, int bin_bits)
      : shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(row_bytes))) - 1),
        count_(int64_t{1} << std::max(bin_bits - shift_, 0)) {}

  int64_t count() const { return count_; }
  uintptr_t of(const char* record) const { return (abi::target_of(record) >> shift_) & (count_ - 1); }

 private:
  int shift_;
  int64_t count_;
};

// The boxes from `first` up to `end`.
struct Stretch {
  // As many as can be ordered at a time, and at least one.
  explicit Stretch(Box* boxes) : first(boxes), end(boxes) {
    for (; end != nullptr; end = end->next) {
      const int64_t more = end->end - end->begin();
      if (end != first && bytes + more > kMostSortedBytes) break;
      bytes += more;
    }
  }

  Box* first;
  Box* end;
  int64_t bytes = 0;  // of their records
};

template <class Bytes>
void order(const Stretch& boxes, Bytes bytes, Rows rows, uint32_t* places, char* ordered) {
  const auto for_each_record = [&](const auto& visit) {
    for (Box* box = boxes.first; box != boxes.end; box = box->next) {
      const char* const end = box->end;
      for (const char* record = box->begin(); record != end; record += bytes) visit(record);
    }
  };
  std::fill_n(places, rows.count(), 0);
  for_each_record([=](const char* record) { ++places[rows.of(record)]; });
  std::exclusive_scan(places, places + rows.count(), places, uint32_t{0});
  for_each_record(
      [=](const char* record) { std::memcpy(ordered + places[rows.of(record)]++ * bytes, record, bytes); });
}

}  // namespace

void RowOrder::flush(const UpdateSite& site, Box* boxes, const BinSpan& span) {
  const Rows rows(site.row_bytes, span.bits);
  while (boxes != nullptr) {
    const Stretch some(boxes);
    boxes = some.end;
    const bool pays = site.row_bytes >= kLeastSortedRowBytes && some.bytes <= kMostSortedBytes &&
                      some.bytes / site.record_bytes >= rows.count();
    char* const memory =
        pays ? memory_.reserve(kPlaceBytes + kMostSortedBytes + abi::kLookAhead * site.record_bytes)
             : nullptr;
    if (memory == nullptr) {
      for (Box* box = some.first; box != some.end; box = box->next)
        site.flush_within(span.cells, box->begin(), box->end);
      continue;
    }
    char* const ordered = memory + kPlaceBytes;
    site.with_record_bytes(
        [&](auto bytes) { order(some, bytes, rows, reinterpret_cast<uint32_t*>(memory), ordered); });
    site.flush_within(span.cells, ordered, ordered + some.bytes);
  }
}

}  // namespace tilewright::detail::cpu
