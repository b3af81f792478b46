// Cooperative cancellation. A host such as Python gives its thread a check, which throws to end the call.
// Compiles and CPU launches poll it at safepoints, and let its exception through.
#pragma once

#include <span>

#include "tilewright/tensor.hpp"

namespace tilewright::detail {

// While one lives, the calls of this thread can be interrupted. The newest counts.
class InterruptScope {
 public:
  // It may call the library itself. Where `is_deferred`, only the end of the process is a reason to throw.
  using Check = void (*)(bool is_deferred);

  explicit InterruptScope(Check check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend class DeferInterrupts;
  friend void check_interrupt();
  friend void poll_interrupt(std::span<const ByteRange> touched);

  void run_check(bool is_deferred) const;

  Check check_;
  InterruptScope* outer_;
  ByteRange whole_ = {};
  int64_t next_check_ = 0;  // in milliseconds; 0 before the first poll
};

// While one lives, a launch by this thread that touches these bytes runs to its end. They do not nest.
class DeferInterrupts {
 public:
  explicit DeferInterrupts(ByteRange whole);
  DeferInterrupts(const DeferInterrupts&) = delete;
  DeferInterrupts& operator=(const DeferInterrupts&) = delete;
  ~DeferInterrupts();
};

bool is_interruptible();

// Runs this thread's check, if it has one.
void check_interrupt();

// Does the same at most ten times a second, and otherwise costs a few nanoseconds. A launch passes its
// buffers.
void poll_interrupt(std::span<const ByteRange> touched = {});

}  // namespace tilewright::detail
