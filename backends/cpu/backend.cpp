#include "backends/cpu/backend.hpp"

#include <cstring>
#include <fstream>

#include "backends/cpu/executable.hpp"
#include "backends/cpu/threads.hpp"
#include "tilewright/format.hpp"

namespace tilewright::detail {
namespace cpu {

std::string CpuBackend::description() const {
  std::string model = "CPU";
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && model == "CPU";) {
    if (line.starts_with("model name")) model = line.substr(line.find(':') + 2);
  }
  return format("{}, {}, {} threads", model, target_.name, num_threads());
}

void CpuBackend::zero(void* data, size_t bytes, void* /*stream*/) {
  constexpr int64_t kBlock = 1 << 18;
  const int64_t blocks = cdiv(bytes, kBlock);
  const auto threads = static_cast<int>(std::min<int64_t>(blocks, num_threads()));
  std::vector<Schedule::Share> shares(threads);
  const Schedule schedule(blocks, shares);
  run_team(threads, [&](int thread) {
    schedule.work(thread, [&](int64_t begin, int64_t end) {
      std::memset(static_cast<char*>(data) + begin * kBlock, 0,
                  std::min<size_t>(end * kBlock, bytes) - begin * kBlock);
    });
  });
}

std::unique_ptr<Executable> CpuBackend::compile(const Specialization& kernel) {
  return make_executable(kernel, target_);
}

}  // namespace cpu

Backend& cpu_backend() {
  static auto* const backend = new cpu::CpuBackend(cpu::default_target());
  return *backend;
}

}  // namespace tilewright::detail
