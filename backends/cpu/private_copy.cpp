#include "backends/cpu/private_copy.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/tuning.hpp"

namespace tilewright::detail::cpu {
namespace {

constexpr int64_t kMiB = 1 << 20;

// A larger copy leaves the cache, and sorting the updates is faster: the sooner, the more of a row each of
// them stands for.
int64_t most_bytes_of_one(int64_t row_bytes) {
  return std::clamp(12 * kCacheLine * kMiB / row_bytes, kMiB, 8 * kMiB);
}

// Makes the records update the memory at `to`, not at `from`. Returns the largest offset of a target.
template <class Bytes>
uintptr_t move_targets(char* records, int64_t count, Bytes bytes, uintptr_t from, uintptr_t to) {
  uintptr_t largest = 0;
#pragma GCC unroll 4
  for (int64_t n = 0; n < count; ++n) {
    char* const record = records + n * bytes;
    const uintptr_t offset = abi::target_of(record) - from;
    const uintptr_t target = to + offset;
    std::memcpy(record, &target, sizeof target);
    largest = std::max(largest, offset);
  }
  return largest;
}

}  // namespace

void PrivateCopy::start(const UpdateSite& site) {
  site_ = &site;
  scattered_bytes_ = 0;
  totals_ = nullptr;
}

bool PrivateCopy::take(char* records, int64_t count, double progress) {
  scattered_bytes_ += count * std::max(site_->row_bytes, kCacheLine);
  // A few long programs show no progress, so at least as much again is expected.
  const double to_come = static_cast<double>(scattered_bytes_) * std::max(1 / progress - 1, 1.0);
  const bool pays =
      site_->bytes() <= std::min(most_bytes_of_one(site_->row_bytes), kMostBytesOfCopies / site_->threads) &&
      to_come >= kPassesThatRepayACopy * static_cast<double>(site_->bytes());
  if ((totals_ == nullptr && !pays) || site_->row_bytes > site_->bytes()) return false;
  if (totals_ == nullptr && !set_up()) return false;

  const auto move = [&](uintptr_t from, uintptr_t to) {
    return site_->with_record_bytes(
        [&](auto bytes) { return move_targets(records, count, bytes, from, to); });
  };
  const auto totals = reinterpret_cast<uintptr_t>(totals_);
  // A masked row may overhang the buffer, and a pointer may have chosen another argument.
  if (move(site_->buffer.begin, totals) > static_cast<uintptr_t>(site_->bytes() - site_->row_bytes)) {
    move(totals, site_->buffer.begin);
    return false;
  }
  site_->flush(records, count, nullptr);
  return true;
}

bool PrivateCopy::set_up() {
  totals_ = memory_.reserve(site_->bytes());
  if (totals_ == nullptr) return false;
  site_->clear(totals_, site_->bytes());
  return true;
}

void PrivateCopy::merge(int thread) const {
  const int64_t pieces = totals_ != nullptr ? cdiv(site_->bytes(), kMergedBytes) : 0;
  for (int64_t n = 0; n < pieces; ++n) {
    const int64_t first = (n + pieces * thread / site_->threads) % pieces * kMergedBytes;
    const int64_t size = std::min(kMergedBytes, site_->bytes() - first);
    const abi::Locks::Guard guard(&site_->locks, site_->buffer.begin + first,
                                  site_->buffer.begin + first + size);
    site_->merge(site_->buffer.begin + first, totals_ + first, size);
  }
}

}  // namespace tilewright::detail::cpu
