// A GPU's memory, taken and given back in the order of a stream.
//
// The driver's pool does that where there is one. Cached blocks take its place on a GPU that has none, and
// under capture: the pool would put an allocation into the graph, which then could not be replayed while the
// tensor lives.
#pragma once

#include "backends/cuda/lifetimes.hpp"

namespace tilewright::detail::cuda {

// The GPU's context must be current in each call.
class Memory {
 public:
  Memory(int index, int device, bool has_pools, Lifetimes& lifetimes);

  void* allocate(size_t bytes, Handle stream);
  void deallocate(void* data, Handle stream);

 private:
  struct Block {
    void* data;
    size_t bytes;
    Event last_use;
  };
  // The last owner returns it to the cache.
  using SharedBlock = std::shared_ptr<const Block>;

  // The blocks of one capture that it has freed, and may use again on the same stream.
  using Spares = std::multimap<std::pair<Handle, size_t>, SharedBlock>;

  struct Loan {
    SharedBlock block;
    std::weak_ptr<Capture> origin;
  };

  SharedBlock take_block(size_t bytes, Handle stream, bool is_capturing);
  SharedBlock take_for_capture(size_t bytes, Handle stream, const std::shared_ptr<Capture>& capture);
  void cache(Block block);
  // Calls `allocate` again, if it fails, once the cache is empty.
  void* allocate_or_throw(size_t bytes, const std::function<Status(void**)>& allocate);
  // Gives the memory back on the default stream, once the last owner is gone and nothing forbids that.
  std::shared_ptr<const void> release_later(void* data, const SharedBlock& block);
  void release(void* data, const SharedBlock& block, Handle stream) const;

  const Driver& api_ = driver();
  int index_;
  Lifetimes& lifetimes_;
  Handle pool_ = nullptr;
  std::recursive_mutex mutex_;  // a block that is dropped under it returns to the cache
  std::multimap<size_t, Block> cached_;
  size_t cached_bytes_ = 0;
  std::map<void*, Loan> lent_;
  std::map<std::weak_ptr<Capture>, std::weak_ptr<Spares>, std::owner_less<>> spares_;
};

}  // namespace tilewright::detail::cuda
