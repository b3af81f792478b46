#include "tilewright/ops/determinism.hpp"

#include <atomic>

namespace tilewright {
namespace {

std::atomic<bool> deterministic{false};

}  // namespace

bool is_deterministic() { return deterministic.load(std::memory_order_relaxed); }
void set_deterministic(bool on) { deterministic.store(on, std::memory_order_relaxed); }

}  // namespace tilewright
