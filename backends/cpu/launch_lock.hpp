// Merged updates are atomic only under their own launch's locks. So a launch that merges does not run beside
// another host thread's launch that updates the same bytes.
#pragma once

#include <span>

#include "tilewright/tensor.hpp"

namespace tilewright::detail::cpu {

// While it lives, the launch may run.
class LaunchLock {
 public:
  // `updated` lists the entries of `ranges` that the kernel updates atomically.
  LaunchLock(std::span<const ByteRange> ranges, std::span<const int> updated, bool merges);
  LaunchLock(const LaunchLock&) = delete;
  LaunchLock& operator=(const LaunchLock&) = delete;
  ~LaunchLock();

 private:
  bool conflicts_with(const LaunchLock& other) const;

  std::span<const ByteRange> ranges_;
  std::span<const int> updated_;
  bool merges_;
};

}  // namespace tilewright::detail::cpu
