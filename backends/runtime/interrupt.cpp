#include "tilewright/detail/interrupt.hpp"

#include <ctime>
#include <utility>

namespace tilewright::detail {
namespace {

// Python's check takes the GIL, for which it may have to wait 5 ms.
constexpr int64_t kMillisecondsBetweenChecks = 100;

thread_local InterruptScope* newest = nullptr;

int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

InterruptScope::InterruptScope(Check check) : check_(check), outer_(std::exchange(newest, this)) {}
InterruptScope::~InterruptScope() { newest = outer_; }

DeferInterrupts::DeferInterrupts(ByteRange whole) {
  if (newest != nullptr) newest->whole_ = whole;
}

DeferInterrupts::~DeferInterrupts() {
  if (newest != nullptr) newest->whole_ = {};
}

bool is_interruptible() { return newest != nullptr; }

// What the check itself launches is not checked again.
void InterruptScope::run_check(bool is_deferred) const {
  const InterruptScope inside([](bool /*is_deferred*/) {});
  check_(is_deferred);
}

void check_interrupt() {
  if (newest != nullptr) newest->run_check(false);
}

void poll_interrupt(std::span<const ByteRange> touched) {
  InterruptScope* const scope = newest;
  if (scope == nullptr || coarse_milliseconds() < scope->next_check_) return;
  // The first poll only starts the clock, so a short call never runs the check.
  if (scope->next_check_ != 0)
    scope->run_check(
        std::ranges::any_of(touched, [&](ByteRange range) { return range.overlaps(scope->whole_); }));
  scope->next_check_ = coarse_milliseconds() + kMillisecondsBetweenChecks;
}

}  // namespace tilewright::detail
