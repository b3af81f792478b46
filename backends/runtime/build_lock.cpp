#include "backends/runtime/build_lock.hpp"

#include <unistd.h>

#include <thread>

#include "tilewright/detail/interrupt.hpp"

namespace tilewright::detail {

void BuildLock::lock() {
  constexpr int kThreadBits = 32;
  const auto process = static_cast<uint64_t>(getpid());
  const uint64_t self = process << kThreadBits | static_cast<uint64_t>(gettid());
  for (uint64_t owner = owner_; owner != self; owner = owner_) {
    if (owner >> kThreadBits == process) {
      back_off();
    } else if (owner_.compare_exchange_strong(owner, self)) {
      depth_ = 0;
    }
  }
  ++depth_;
}

void BuildLock::unlock() {
  if (--depth_ == 0) owner_ = 0;
}

void back_off() {
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  poll_interrupt();
}

}  // namespace tilewright::detail
