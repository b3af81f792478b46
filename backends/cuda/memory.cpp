#include "backends/cuda/memory.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilewright::detail::cuda {
namespace {

// The pool keeps this much freed memory, and so does the cache, so that repeated calls do not go back to the
// operating system.
constexpr uint64_t kBytesKept = uint64_t{2} << 30;

// There are eight sizes between two powers of two.
size_t size_class(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, 512);
  return (bytes + step - 1) / step * step;
}

}  // namespace

Memory::Memory(int index, int device, bool has_pools, Lifetimes& lifetimes)
    : index_(index), lifetimes_(lifetimes) {
  if (!has_pools) return;
  const PoolProperties properties{.device = device};
  uint64_t kept = kBytesKept;
  api_.check(api_.create_pool(&pool_, &properties), "cannot create a memory pool on the GPU");
  api_.check(api_.set_pool_attribute(pool_, kPoolReleaseThreshold, &kept),
             "cannot set up the GPU's memory pool");
}

void* Memory::allocate(size_t bytes, Handle stream) {
  const RelaxedCapture relaxed;
  const std::shared_ptr<Capture> capture = lifetimes_.capture_on(stream);
  if (!capture && pool_ != nullptr) {
    // An atomic on a byte also touches its neighbour.
    return allocate_or_throw(
        bytes, [&](void** data) { return api_.allocate(data, bytes + bytes % 2, pool_, stream); });
  }
  const std::lock_guard lock(mutex_);
  const SharedBlock block =
      capture ? take_for_capture(bytes, stream, capture) : take_block(bytes, stream, false);
  lent_[block->data] = {block, capture};
  return block->data;
}

void Memory::deallocate(void* data, Handle stream) {
  const RelaxedCapture relaxed;
  const std::lock_guard lock(mutex_);
  const auto lent = lent_.extract(data);
  const Loan loan = lent ? lent.mapped() : Loan{};
  if (Lifetimes::is_collecting()) {
    release_later(data, loan.block);
    return;
  }
  if (!api_.is_capturing(stream)) return release(data, loan.block, stream);

  // The graph that is being captured may read this memory in each replay.
  std::shared_ptr<Capture> capture = lifetimes_.capture_on(stream);
  if (capture && capture == loan.origin.lock()) {
    spares_.at(capture).lock()->emplace(std::pair(stream, loan.block->bytes), loan.block);
    return;
  }
  if (!capture) capture = lifetimes_.latest_capture();
  const std::shared_ptr<const void> memory = release_later(data, loan.block);
  if (capture) capture->keep(memory);
}

void Memory::release(void* data, const SharedBlock& block, Handle stream) const {
  block ? api_.record_event(block->last_use.get(), stream) : api_.free(data, stream);
}

std::shared_ptr<const void> Memory::release_later(void* data, const SharedBlock& block) {
  const auto attempt = [=, this] {
    if (api_.is_capturing(nullptr)) return false;
    release(data, block, nullptr);
    return true;
  };
  return {data, [=, this](const void* /*data*/) { lifetimes_.defer(attempt); }};
}

Memory::SharedBlock Memory::take_for_capture(size_t bytes, Handle stream,
                                             const std::shared_ptr<Capture>& capture) {
  std::erase_if(spares_, [](const auto& entry) { return entry.first.expired(); });
  std::shared_ptr<Spares> spares = spares_[capture].lock();
  if (!spares) {
    spares_[capture] = spares = std::make_shared<Spares>();
    capture->keep(spares);
  }
  const auto fitting = spares->lower_bound({stream, bytes});
  if (fitting != spares->end() && fitting->first.first == stream) return spares->extract(fitting).mapped();
  SharedBlock block = take_block(bytes, stream, true);
  capture->keep(block);
  return block;
}

Memory::SharedBlock Memory::take_block(size_t bytes, Handle stream, bool is_capturing) {
  const auto share = [this](Block block) {
    return SharedBlock(new Block(std::move(block)), [this](const Block* own) {
      cache(*own);
      delete own;
    });
  };
  const size_t size = size_class(bytes);
  // A graph cannot wait for earlier work, so it takes only a block whose work has ended.
  for (auto [next, end] = cached_.equal_range(size); next != end; ++next) {
    const Handle last_use = next->second.last_use.get();
    if ((is_capturing ? api_.query_event(last_use) : api_.wait_for_event(stream, last_use, 0)) != 0) continue;
    cached_bytes_ -= size;
    return share(cached_.extract(next).mapped());
  }
  Event last_use = api_.new_event(kEventWithoutTiming, "cannot allocate GPU memory");
  return share({allocate_or_throw(bytes, [&](void** data) { return api_.allocate_now(data, size); }), size,
                std::move(last_use)});
}

void Memory::cache(Block block) {
  const std::lock_guard lock(mutex_);
  if (cached_bytes_ + block.bytes > kBytesKept) {
    api_.free_now(block.data);  // which waits for the device
    return;
  }
  cached_bytes_ += block.bytes;
  cached_.emplace(block.bytes, std::move(block));
}

void* Memory::allocate_or_throw(size_t bytes, const std::function<Status(void**)>& allocate) {
  void* data = nullptr;
  if (allocate(&data) == 0) return data;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [size, block] : std::exchange(cached_, {})) api_.free_now(block.data);
    cached_bytes_ = 0;
  }
  if (const Status status = allocate(&data); status != 0)
    fail(ErrorKind::System, "cannot allocate {} bytes on cuda:{}: {}", bytes, index_, api_.explain(status));
  return data;
}

}  // namespace tilewright::detail::cuda
