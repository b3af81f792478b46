#include "backends/cpu/updates.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilewright::detail::cpu {
namespace {

using abi::target_of;

constexpr int64_t kBatchRecords = 512;
// Over the boxes that a thread is filling. Fewer would start each replay with cold prefetches too often.
constexpr int64_t kBoxedRecords = 8192;
constexpr int64_t kLeastBoxRecords = 64;
constexpr int kMostPartitions = 512;
constexpr int kLeastPartitionBits = 10;

int64_t box_bytes(const abi::Site& site, const Team& team) {
  return std::max<int64_t>(kLeastBoxRecords, kBoxedRecords / std::ssize(team.locks)) * site.record_bytes;
}

abi::Locks partition_buffer(ByteRange buffer, std::span<abi::Locks::Lock> table) {
  const auto bits = static_cast<int>(std::bit_width((buffer.end - buffer.begin) / table.size()));
  return {table.data(), static_cast<int>(table.size()), buffer.begin, std::max(bits, kLeastPartitionBits)};
}

}  // namespace

void Inbox::post(Box& box) {
  box.is_posted.store(true, std::memory_order_relaxed);
  box.next = first_.load(std::memory_order_relaxed);
  while (
      !first_.compare_exchange_weak(box.next, &box, std::memory_order_release, std::memory_order_relaxed)) {
  }
}

void Inbox::replay() {
  if (!has_mail()) return;
  for (Box* box = first_.exchange(nullptr, std::memory_order_acquire); box != nullptr;) {
    box->sender->replay_locked(box->begin, box->end);
    std::exchange(box, box->next)->is_posted.store(false, std::memory_order_release);
  }
}

int Team::partition_count(int threads) {
  return std::min(kMostPartitions, static_cast<int>(std::bit_ceil(16U * threads)));
}

// The batch, then the boxes' records, the boxes and the slots, with room to look ahead and to align.
size_t PendingUpdates::bytes_needed(const abi::Site& site, const Team& team) {
  const size_t each_partition = 2 * (box_bytes(site, team) + sizeof(Box)) + sizeof(Slot);
  const size_t boxes = team.inboxes.size() > 1 ? team.locks.size() * each_partition + alignof(Box) : 0;
  return (kBatchRecords + abi::kLookAhead) * site.record_bytes + boxes;
}

PendingUpdates::PendingUpdates(const abi::Site& site, ByteRange buffer, const Team& team, int thread,
                               std::byte* memory, PrivateCopy& copy)
    : site_(&site),
      team_(team),
      thread_(thread),
      locks_(partition_buffer(buffer, team.locks)),
      partitions_(locks_.partition(buffer.end - 1) + 1),
      batch_(reinterpret_cast<char*>(memory)),
      copy_(&copy) {
  copy.start(site, buffer, static_cast<int>(team.inboxes.size()));
}

abi::Queue PendingUpdates::empty_queue() const {
  return {batch_, batch_ + kBatchRecords * site_->record_bytes};
}

void PendingUpdates::drain(const char* end, double progress) {
  const int64_t count = (end - batch_) / site_->record_bytes;
  if (count == 0) return;
  if (team_.inboxes.size() == 1) return site_->replay(batch_, count, nullptr);
  team_.inboxes[thread_].replay();
  if (has_long_runs(count)) return site_->replay(batch_, count, &locks_);
  if (is_local(count)) return replay_locked(batch_, end);
  if (copy_->take(batch_, count, progress)) return;
  if (!site_->outlives_nest) return site_->replay(batch_, count, &locks_);

  if (slots_ == nullptr) set_up_boxes();
  switch (site_->record_bytes) {
    case 16: return sort_into_boxes<16>(end);
    case 24: return sort_into_boxes<24>(end);
    case 32: return sort_into_boxes<32>(end);
    default: return sort_into_boxes<0>(end);
  }
}

void PendingUpdates::finish() {
  for (int partition = 0; slots_ != nullptr && partition < std::ssize(team_.locks); ++partition)
    empty_box(partition, true);
  copy_->merge(locks_, thread_);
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
  return std::ranges::all_of(std::array{count / 4, count / 2, 3 * count / 4, count - 1}, [&](int64_t n) {
    return std::abs(locks_.partition(target_of(batch_ + n * site_->record_bytes)) - first) <= 1;
  });
}

void PendingUpdates::replay_locked(const char* begin, const char* end) const {
  uintptr_t low = target_of(begin);
  uintptr_t high = low;
  for (const char* record = begin; record != end; record += site_->record_bytes) {
    low = std::min(low, target_of(record));
    high = std::max(high, target_of(record));
  }
  const abi::Locks::Guard guard(&locks_, low, high + site_->row_bytes);
  site_->replay(begin, (end - begin) / site_->record_bytes, nullptr);
}

void PendingUpdates::set_up_boxes() {
  const int64_t count = std::ssize(team_.locks);
  const int64_t bytes = box_bytes(*site_, team_);
  char* const records = empty_queue().end;
  const auto after =
      reinterpret_cast<uintptr_t>(records + 2 * count * bytes + abi::kLookAhead * site_->record_bytes);
  Box* const boxes = reinterpret_cast<Box*>(cdiv(after, alignof(Box)) * alignof(Box));
  slots_ = reinterpret_cast<Slot*>(boxes + 2 * count);
  for (int64_t n = 0; n < 2 * count; ++n) new (boxes + n) Box{this, records + n * bytes, nullptr};
  for (int64_t n = 0; n < count; ++n)
    new (slots_ + n) Slot{boxes[n].begin, boxes[n].begin + bytes, boxes + n, boxes + count + n};
}

// A RecordBytes of 0 stands for any size.
template <size_t RecordBytes>
void PendingUpdates::sort_into_boxes(const char* end) {
  const size_t bytes = RecordBytes != 0 ? RecordBytes : site_->record_bytes;
  // Copies, because a store through char* could change any member.
  const abi::Locks locks = locks_;
  Slot* const slots = slots_;
  for (const char* record = batch_; record != end; record += bytes) {
    const int partition = locks.partition(target_of(record));
    char* const place = slots[partition].next;
    std::memcpy(place, record, bytes);
    slots[partition].next = place + bytes;
    if (place + bytes == slots[partition].limit) empty_box(partition, false);
  }
}

void PendingUpdates::empty_box(int partition, bool is_last) {
  Slot& slot = slots_[partition];
  if (slot.next == slot.box->begin) return;
  // Contiguous shares, like those of the programs that cleared the buffer.
  const int64_t owner = std::min(partition, partitions_ - 1) * std::ssize(team_.inboxes) / partitions_;
  if (owner != thread_ && (is_last || !slot.spare->is_posted.load(std::memory_order_acquire))) {
    slot.box->end = slot.next;
    team_.inboxes[owner].post(*slot.box);
    std::swap(slot.box, slot.spare);
  } else {
    replay_locked(slot.box->begin, slot.next);
  }
  slot.next = slot.box->begin;
  slot.limit = slot.next + box_bytes(*site_, team_);
}

}  // namespace tilewright::detail::cpu
