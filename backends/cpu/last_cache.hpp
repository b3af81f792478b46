// The last level of cache, as Linux describes it. On AMD's processors sysconf adds up all those of a socket,
// though a core reaches only one.
#pragma once

#include <filesystem>

namespace tilewright::detail::cpu {

struct LastCache {
  // `folder` is one CPU's `cache` in sysfs. What it does not say has a usual value.
  static LastCache read(const std::filesystem::path& folder);

  // What that many threads have together, at least.
  size_t bytes_for(int threads) const { return bytes * ((threads + cpus - 1) / cpus); }

  size_t bytes = size_t{32} << 20;
  int cpus = 16;  // that share it
};

}  // namespace tilewright::detail::cpu
