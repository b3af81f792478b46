#include "backends/runtime/wait_notice.hpp"

#include <unistd.h>

#include <atomic>

#include "backends/runtime/system.hpp"

namespace tilewright::detail {
namespace {

constexpr std::chrono::nanoseconds kLongestSilence = std::chrono::seconds(2);

std::atomic<int64_t> nanoseconds_waited = 0;
std::atomic<bool> is_notice_given = false;

}  // namespace

WaitNotice::WaitNotice(std::string message) {
  if (is_notice_given || isatty(STDERR_FILENO) == 0) return;
  const auto deadline = start_ + kLongestSilence - std::chrono::nanoseconds(nanoseconds_waited);
  timer_ = std::async(std::launch::async, [end = end_.get_future(), deadline, message = std::move(message)] {
    if (end.wait_until(deadline) == std::future_status::timeout && !is_notice_given.exchange(true))
      warn(message);
  });
}

WaitNotice::~WaitNotice() {
  nanoseconds_waited += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count();
  if (timer_.valid()) end_.set_value();
}

}  // namespace tilewright::detail
