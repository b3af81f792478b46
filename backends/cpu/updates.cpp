#include "backends/cpu/updates.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilewright::detail::cpu {
namespace {

constexpr int64_t kBatchRecords = 512;
// Over all of a thread's boxes. Fewer would start each replay with cold prefetches too often.
constexpr int64_t kBoxedRecords = 8192;
constexpr int64_t kLeastBoxRecords = 64;
constexpr int kMostPartitions = 512;
constexpr int kLeastPartitionBits = 10;

int64_t box_records(int partitions) { return std::max(kLeastBoxRecords, kBoxedRecords / partitions); }

}  // namespace

int partition_count(int threads) {
  return std::min(kMostPartitions, static_cast<int>(std::bit_ceil(16U * threads)));
}

abi::Locks partition_buffer(ByteRange buffer, std::span<abi::Locks::Lock> table) {
  const auto bits = static_cast<int>(std::bit_width((buffer.end - buffer.begin) / table.size()));
  return {table.data(), static_cast<int>(table.size()), buffer.begin, std::max(bits, kLeastPartitionBits)};
}

size_t PendingUpdates::bytes_needed(const abi::Site& site, int threads) {
  const int partitions = threads > 1 ? partition_count(threads) : 0;
  const int64_t boxed = partitions > 0 ? partitions * box_records(partitions) : 0;
  return (kBatchRecords + boxed + abi::kLookAhead) * site.record_bytes + partitions * sizeof(char*);
}

PendingUpdates::PendingUpdates(const abi::Site& site, int threads, const abi::Locks& locks, std::byte* memory)
    : site_(&site),
      locks_(locks),
      partitions_(threads > 1 ? partition_count(threads) : 0),
      box_bytes_(threads > 1 ? box_records(partitions_) * site.record_bytes : 0),
      batch_(reinterpret_cast<char*>(memory) + partitions_ * sizeof(char*)),
      box_ends_(reinterpret_cast<char**>(memory)),
      box_records_(empty_queue().end) {}

abi::Queue PendingUpdates::empty_queue() const {
  return {batch_, batch_ + kBatchRecords * site_->record_bytes};
}

void PendingUpdates::drain(const char* end) {
  const int64_t count = (end - batch_) / site_->record_bytes;
  if (count == 0) return;
  if (partitions_ == 0) return site_->replay(batch_, count, nullptr);
  if (has_long_runs(count)) return site_->replay(batch_, count, &locks_);
  if (is_local(count)) return replay_locked(batch_, count);
  if (!site_->outlives_nest) return site_->replay(batch_, count, &locks_);

  if (!std::exchange(uses_boxes_, true)) {
    for (int partition = 0; partition < partitions_; ++partition) box_ends_[partition] = box_start(partition);
  }
  switch (site_->record_bytes) {
    case 16: return sort_into_boxes<16>(end);
    case 24: return sort_into_boxes<24>(end);
    case 32: return sort_into_boxes<32>(end);
    default: return sort_into_boxes<0>(end);
  }
}

void PendingUpdates::finish(int turn) {
  for (int n = 0; uses_boxes_ && n < partitions_; ++n) empty_box((n + 16 * turn) % partitions_);
}

uintptr_t PendingUpdates::target_of(const char* record) const {
  uintptr_t target = 0;
  std::memcpy(&target, record, sizeof target);
  return target;
}

// From a sample of neighbours. Either answer gives the right result.
bool PendingUpdates::has_long_runs(int64_t count) const {
  constexpr int64_t kStride = 13;
  int64_t pairs = 0;
  int64_t breaks = 0;
  for (int64_t n = 1; n < count; n += kStride, ++pairs) {
    const char* record = batch_ + n * site_->record_bytes;
    breaks += target_of(record) != target_of(record - site_->record_bytes) ? 1 : 0;
  }
  return 4 * breaks <= pairs;
}

bool PendingUpdates::is_local(int64_t count) const {
  const int first = locks_.partition(target_of(batch_));
  for (const int64_t n : {count / 4, count / 2, 3 * count / 4, count - 1}) {
    if (std::abs(locks_.partition(target_of(batch_ + n * site_->record_bytes)) - first) > 1) return false;
  }
  return true;
}

void PendingUpdates::replay_locked(const char* records, int64_t count) const {
  uintptr_t low = target_of(records);
  uintptr_t high = low;
  for (int64_t n = 1; n < count; ++n) {
    const uintptr_t target = target_of(records + n * site_->record_bytes);
    low = std::min(low, target);
    high = std::max(high, target);
  }
  const abi::Locks::Guard guard(&locks_, low, high + site_->row_bytes);
  site_->replay(records, count, nullptr);
}

// A RecordBytes of 0 stands for any size.
template <size_t RecordBytes>
void PendingUpdates::sort_into_boxes(const char* end) {
  const size_t bytes = RecordBytes != 0 ? RecordBytes : site_->record_bytes;
  // Copies, because a store through char* could change any member.
  const abi::Locks locks = locks_;
  char** const box_ends = box_ends_;
  const char* const first_limit = box_start(1);
  const int64_t box_bytes = box_bytes_;
  for (const char* record = batch_; record != end; record += bytes) {
    const int partition = locks.partition(target_of(record));
    char* const place = box_ends[partition];
    std::memcpy(place, record, bytes);
    box_ends[partition] = place + bytes;
    if (place + bytes == first_limit + partition * box_bytes) empty_box(partition);
  }
}

void PendingUpdates::empty_box(int partition) {
  char* const start = box_start(partition);
  const char* const end = std::exchange(box_ends_[partition], start);
  if (end != start) replay_locked(start, (end - start) / site_->record_bytes);
}

}  // namespace tilewright::detail::cpu
