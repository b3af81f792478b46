// Tells a person at a terminal, once, why the program is silent.
#pragma once

#include <chrono>
#include <future>
#include <string>

namespace tilewright::detail {

// One lives during each compile. A first call may compile many quick kernels, so their times add up, and the
// message appears when they reach two seconds.
class WaitNotice {
 public:
  explicit WaitNotice(std::string message);
  WaitNotice(const WaitNotice&) = delete;
  WaitNotice& operator=(const WaitNotice&) = delete;
  ~WaitNotice();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::promise<void> end_;
  std::future<void> timer_;  // It has a thread of its own, since NVRTC blocks the caller's.
};

}  // namespace tilewright::detail
