// How the failed checks of a GPU's kernels reach the host: from a later call, or else at the process's exit.
#pragma once

#include <sys/types.h>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/launch.hpp"

namespace tilewright::detail::cuda {

// It lives as long as the process. The GPU's context must be current when it is made.
class Failures {
 public:
  explicit Failures(Handle context);
  Failures(const Failures&) = delete;
  Failures& operator=(const Failures&) = delete;
  ~Failures() = default;

  Reports* reports() const { return reports_; }

  // Waits for the whole device, and throws if anything has failed.
  void await() const;
  // The same if a kernel has reported, unless the stream is being captured; the report then stays.
  void poll(Handle stream) const;

 private:
  static void report_at_exit(int status, void* self);

  const Driver& api_ = driver();
  Handle context_;
  pid_t process_;
  Reports* reports_ = nullptr;
};

}  // namespace tilewright::detail::cuda
