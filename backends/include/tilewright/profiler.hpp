// Where the time goes, by kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewright {

namespace detail {
class KernelState;
}

struct KernelTime {
  std::string name;
  int64_t launches = 0;
  double seconds = 0;  // on the device, in all, without compiling
};

// While it lives, each launch by this thread is timed, which waits for it. Of several, the newest counts.
class Profiler {
 public:
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // In order of first launch. Kernels of one name are added up.
  const std::vector<KernelTime>& kernels() const { return kernels_; }

 private:
  friend class detail::KernelState;

  static Profiler* current();
  void record(const std::string& kernel, double seconds);

  mutable std::vector<KernelTime> kernels_;  // launches also add to a const Profiler
};

}  // namespace tilewright
