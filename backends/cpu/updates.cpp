#include "backends/cpu/updates.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/tuning.hpp"

namespace tilewright::detail::cpu {
namespace {

using abi::target_of;

}  // namespace

void PendingUpdates::start(const UpdateSite& site, std::span<Bin, Sorter::kMostBins> bins, int thread) {
  site_ = &site;
  thread_ = thread;
  const size_t bytes = (kBatchRecords + abi::kLookAhead) * site.record_bytes;
  if (batch_.size() < bytes) batch_.resize(bytes);
  copy_.start(site);
  sorter_.start(site, bins, thread);
}

abi::Queue PendingUpdates::empty_queue() {
  return {batch_.data(), batch_.data() + kBatchRecords * site_->record_bytes};
}

void PendingUpdates::hand_over(const char* end, double progress) {
  char* const begin = batch_.data();
  const int64_t count = (end - begin) / site_->record_bytes;
  if (count == 0) return;
  if (site_->threads == 1) return site_->flush(begin, count, nullptr);
  if (has_long_runs(count)) return site_->flush(begin, count, &site_->locks);
  if (is_local(count)) return site_->flush_together(begin, end);
  if (copy_.take(begin, count, progress) || sorter_.take(begin, end)) return;
  site_->flush(begin, count, &site_->locks);
}

void PendingUpdates::finish() {
  sorter_.finish();
  copy_.merge(thread_);
}

// From a sample of neighbours. Either answer gives the right result.
bool PendingUpdates::has_long_runs(int64_t count) const {
  constexpr int64_t kStride = 13;
  int64_t pairs = 0;
  int64_t breaks = 0;
  for (int64_t n = 1; n < count; n += kStride, ++pairs) {
    const char* record = &batch_[n * site_->record_bytes];
    breaks += target_of(record) != target_of(record - site_->record_bytes) ? 1 : 0;
  }
  return 4 * breaks <= pairs;
}

bool PendingUpdates::is_local(int64_t count) const {
  const auto partition = [&](int64_t n) {
    return site_->locks.partition(target_of(&batch_[n * site_->record_bytes]));
  };
  return std::ranges::all_of(std::array{count / 4, count / 2, 3 * count / 4, count - 1},
                             [&](int64_t n) { return std::abs(partition(n) - partition(0)) <= 1; });
}

}  // namespace tilewright::detail::cpu
