#include "kernels/support/seeds.hpp"

#include <map>
#include <mutex>
#include <random>

#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

void count_replay(tl::Ptr<int64_t> counter, tl::Ptr<int64_t> offset) {
  tl::store(offset, tl::atomic_add(counter, 1, tl::relaxed));
}

// One for each GPU, for good. Any first value will do, so it is never cleared.
const Tensor& replay_counter(const Stream& stream) {
  static std::mutex mutex;
  static auto* const counters = new std::map<int, Tensor>;
  const std::lock_guard lock(mutex);
  const int gpu = stream.device().index();
  if (!counters->contains(gpu))
    counters->emplace(gpu, Tensor::empty<int64_t>({1}, stream.with_allocator(nullptr)));
  return counters->at(gpu);
}

}  // namespace

Seed take_seed(const Call& call, std::optional<uint64_t> value, const std::optional<Tensor>& offset) {
  static const Kernel kernel{"count_replay", count_replay};
  if (value) return {*value, offset};
  std::random_device source;
  Seed seed{std::uniform_int_distribution<uint64_t>()(source), offset};
  if (offset || !call.on_gpu()) return seed;
  if (call.stream().is_capturing()) {
    kernel.launch(call.stream(), 1, replay_counter(call.stream()),
                  seed.offset.emplace(call.empty(DType::I64, {1})));
  } else if (call.target().is_shape_generic) {
    // No sample is captured.
    kernel.compile(call.stream(), call.empty(DType::I64, {1}), call.empty(DType::I64, {1}));
  }
  return seed;
}

}  // namespace tilewright::detail
