#include "backends/cpu/last_cache.hpp"

#include <bit>
#include <fstream>

namespace tilewright::detail::cpu {
namespace {

// The file has a bit for each CPU, as in "000000ff,0000ff00".
int count_cpus(const std::filesystem::path& map) {
  std::ifstream file(map);
  int cpus = 0;
  for (uint32_t word = 0; file >> std::hex >> word; file.ignore()) cpus += std::popcount(word);
  return cpus;
}

}  // namespace

LastCache LastCache::read(const std::filesystem::path& folder) {
  LastCache last;
  for (int index = 0;; ++index) {  // the levels come in order
    const std::filesystem::path cache = folder / ("index" + std::to_string(index));
    size_t kibibytes = 0;
    std::ifstream(cache / "size") >> kibibytes;
    const int cpus = count_cpus(cache / "shared_cpu_map");
    if (kibibytes == 0 || cpus == 0) return last;
    last = {kibibytes << 10, cpus};
  }
}

}  // namespace tilewright::detail::cpu
