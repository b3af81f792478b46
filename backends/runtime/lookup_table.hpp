// A map from short lists of words to values that only grows. Finding a value takes no lock and allocates
// nothing.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "backends/runtime/build_lock.hpp"
#include "tilewright/detail/word.hpp"

namespace tilewright::detail {

template <class T>
class LookupTable {
 public:
  ~LookupTable() {
    for (Entry* entry : buckets_) {
      while (entry != nullptr) delete std::exchange(entry, entry->next);
    }
  }

  T* find(std::span<const Word> key) const { return find(buckets_[bucket_of(key)], key); }

  // Threads that miss are serialised, so `make` runs once for each key, unless it throws.
  template <class Make>
  T& find_or_make(std::span<const Word> key, const Make& make) {
    std::atomic<Entry*>& bucket = buckets_[bucket_of(key)];
    if (T* value = find(bucket, key)) return *value;

    const std::lock_guard lock(lock_);
    if (T* value = find(bucket, key)) return *value;
    auto* const added = new Entry{{key.begin(), key.end()}, make(), bucket.load()};
    bucket.store(added, std::memory_order_release);
    return *added->value;
  }

 private:
  struct Entry {
    std::vector<Word> key;
    std::unique_ptr<T> value;
    Entry* next;
  };

  static constexpr int kBucketBits = 5;

  static size_t bucket_of(std::span<const Word> key) {
    uint64_t hash = 0;
    for (const Word word : key) hash = (hash ^ static_cast<uint64_t>(word)) * 0x9e3779b97f4a7c15;
    return hash >> (64 - kBucketBits);
  }

  static T* find(const std::atomic<Entry*>& bucket, std::span<const Word> key) {
    for (Entry* entry = bucket.load(std::memory_order_acquire); entry != nullptr; entry = entry->next) {
      if (std::ranges::equal(entry->key, key)) return entry->value.get();
    }
    return nullptr;
  }

  std::array<std::atomic<Entry*>, 1 << kBucketBits> buckets_{};  // each owns its list
  BuildLock lock_;
};

}  // namespace tilewright::detail
