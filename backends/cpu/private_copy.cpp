#include "backends/cpu/private_copy.hpp"

#include <algorithm>
#include <cstring>
#include <new>

namespace tilewright::detail::cpu {
namespace {

// Of all threads' copies of one buffer.
constexpr int64_t kMostBytes = int64_t{64} << 20;
// Clearing and merging a copy costs about as much as it saves on this many updates of each row.
constexpr double kPassesThatPay = 3;
constexpr int64_t kCacheLine = 64;
// Merged under one lock.
constexpr int64_t kPieceBytes = 1 << 14;

using abi::target_of;

}  // namespace

void PrivateCopy::start(const abi::Site& site, ByteRange buffer, int threads) {
  site_ = &site;
  buffer_ = buffer;
  threads_ = threads;
  scattered_bytes_ = 0;
  totals_ = nullptr;
}

bool PrivateCopy::take(char* records, int64_t count, double progress) {
  scattered_bytes_ += count * std::max(site_->row_bytes, kCacheLine);
  // A few long programs show no progress, so at least as much again is expected.
  const double to_come = static_cast<double>(scattered_bytes_) * std::max(1 / progress - 1, 1.0);
  const bool pays =
      bytes() <= kMostBytes / threads_ && to_come >= kPassesThatPay * static_cast<double>(bytes());
  if ((totals_ == nullptr && !pays) || site_->row_bytes > bytes()) return false;

  // A masked row may overhang the buffer, and a pointer may have chosen another argument.
  char* const end = records + count * site_->record_bytes;
  const auto last_row = static_cast<uintptr_t>(bytes() - site_->row_bytes);
  for (const char* record = records; record != end; record += site_->record_bytes) {
    if (target_of(record) - buffer_.begin > last_row) return false;
  }
  if (totals_ == nullptr && !set_up()) return false;

  for (char* record = records; record != end; record += site_->record_bytes) {
    const char* const target = totals_ + (target_of(record) - buffer_.begin);
    std::memcpy(record, &target, sizeof target);
  }
  site_->replay(records, count, nullptr);
  return true;
}

bool PrivateCopy::set_up() {
  if (capacity_ < bytes() + kCacheLine) {
    memory_.reset(new (std::nothrow) char[bytes() + kCacheLine]);
    capacity_ = memory_ ? bytes() + kCacheLine : 0;
    if (!memory_) return false;
  }
  totals_ = memory_.get() + -reinterpret_cast<uintptr_t>(memory_.get()) % kCacheLine;
  site_->clear(totals_, bytes());
  return true;
}

void PrivateCopy::merge(const abi::Locks& locks, int thread) const {
  const int64_t pieces = totals_ != nullptr ? cdiv(bytes(), kPieceBytes) : 0;
  for (int64_t n = 0; n < pieces; ++n) {
    const int64_t first = (n + pieces * thread / threads_) % pieces * kPieceBytes;
    const int64_t size = std::min(kPieceBytes, bytes() - first);
    const abi::Locks::Guard guard(&locks, buffer_.begin + first, buffer_.begin + first + size);
    site_->merge(buffer_.begin + first, totals_ + first, size);
  }
}

}  // namespace tilewright::detail::cpu
