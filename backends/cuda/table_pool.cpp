#include "backends/cuda/table_pool.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tilewright::detail::cuda {

void TablePool::carry(std::span<const int64_t> words, Handle stream, Capture* capture,
                      const std::function<void(const int64_t*)>& use) {
  constexpr size_t kLeastBytes = 4096;
  const size_t capacity = std::max(std::bit_ceil(words.size_bytes()), kLeastBytes);
  Carrier carrier = take(capacity);
  carrier.stream = stream;
  const bool is_captured = capture != nullptr;
  const std::shared_ptr<const void> loan(carrier.pinned, [=, this](const void* /*pinned*/) {
    if (!is_captured && api_.record_event(carrier.finished, stream) != 0) return;
    const std::lock_guard lock(mutex_);
    used_[capacity].push_back(carrier);
  });
  if (is_captured) capture->keep(loan);
  std::memcpy(carrier.pinned, words.data(), words.size_bytes());
  api_.check(api_.upload(carrier.on_device, carrier.pinned, words.size_bytes(), stream),
             "cannot copy a list to the GPU");
  use(static_cast<const int64_t*>(carrier.on_device));
}

TablePool::Carrier TablePool::take(size_t capacity) {
  const RelaxedCapture relaxed;
  {
    const std::lock_guard lock(mutex_);
    std::deque<Carrier>& used = used_[capacity];
    // A stream finishes its launches in order, so only its oldest is asked about.
    std::vector<Handle> busy_streams;
    const auto is_ready = [&](const Carrier& carrier) {
      if (std::ranges::count(busy_streams, carrier.stream) > 0) return false;
      if (api_.query_event(carrier.finished) == 0) return true;
      busy_streams.push_back(carrier.stream);
      return false;
    };
    const auto ready = std::ranges::find_if(used, is_ready);
    if (ready != used.end()) {
      const Carrier carrier = *ready;
      used.erase(ready);
      return carrier;
    }
  }
  Carrier carrier;
  Status status = api_.allocate_now(&carrier.on_device, capacity);
  if (status == 0) status = api_.allocate_host(&carrier.pinned, capacity, 0);
  if (status == 0) status = api_.create_event(&carrier.finished, kEventWithoutTiming);
  if (status != 0 && carrier.pinned != nullptr) api_.free_host(carrier.pinned);
  if (status != 0 && carrier.on_device != nullptr) api_.free_now(carrier.on_device);
  api_.check(status, "cannot allocate the table of a list");
  return carrier;
}

}  // namespace tilewright::detail::cuda
