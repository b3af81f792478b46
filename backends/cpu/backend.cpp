#include "backends/cpu/backend.hpp"

#include <cstring>
#include <fstream>

#include "backends/cpu/compiler.hpp"
#include "backends/cpu/emit.hpp"
#include "backends/cpu/executable.hpp"
#include "backends/cpu/headers.hpp"
#include "backends/cpu/threads.hpp"
#include "backends/runtime/precompiled.hpp"
#include "tilewright/detail/dump.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace cpu {

namespace {

constexpr const char* kExport = "tilewright_module";

std::string library_of(const Source& source) { return library_source({{{kExport, source.text}}}); }

// They go from `best` down. A CPU that runs one target runs those after it.
std::vector<const Target*> precompiled_from(const Target& best) {
  std::vector<const Target*> found;
  for (const Target& target : targets()) {
    if (&target >= &best && has_precompiled_for(target.name)) found.push_back(&target);
  }
  return found;
}

}  // namespace

std::string CpuBackend::description() const {
  std::string model = "CPU";
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && model == "CPU";) {
    if (line.starts_with("model name")) model = line.substr(line.find(':') + 2);
  }
  return format("{}, {}, {} threads", model, target_.name, get_num_threads());
}

void CpuBackend::zero(void* data, size_t bytes, void* /*stream*/) {
  constexpr int64_t kBlock = 1 << 18;
  const int64_t blocks = cdiv(bytes, kBlock);
  const auto threads = static_cast<int>(std::min<int64_t>(blocks, get_num_threads()));
  std::vector<Schedule::Share> shares(threads);
  const Schedule schedule(blocks, shares);
  Team team(threads);
  team.run([&](int thread) {
    schedule.work(thread, [&](int64_t begin, int64_t end) {
      // Long stretches let memset pass the caches by.
      constexpr int64_t kBlocksBetweenPolls = 256;
      for (int64_t first = begin; first < end && !team.poll(); first += kBlocksBetweenPolls) {
        const int64_t last = std::min(first + kBlocksBetweenPolls, end);
        std::memset(static_cast<char*>(data) + first * kBlock, 0,
                    std::min<size_t>(last * kBlock, bytes) - first * kBlock);
      }
    });
  });
}

std::unique_ptr<Executable> CpuBackend::compile(const Specialization& kernel) {
  Listing listing;
  const Source source = generate(kernel, target_, dump_is_on() ? &listing : nullptr);
  const std::string library = library_of(source);
  dump(kernel.function.name, "cpp", library, listing);
  const void* module = find_exact_code(target_.name, source.text);
  if (module == nullptr) module = load_symbol(cpu::compile(kernel.function.name, library, target_), kExport);
  return make_executable(kernel.function, source, *static_cast<const tw::abi::Module*>(module));
}

void CpuBackend::await_compiles() { await_precompiled_header(); }

std::vector<std::string> CpuBackend::precompiled_targets() const {
  std::vector<std::string> names;
  for (const Target* target : precompiled_from(target_)) names.push_back(target->name);
  return names;
}

std::unique_ptr<Executable> CpuBackend::find_precompiled(const Specialization& kernel) {
  for (const Target* target : precompiled_from(target_)) {
    const Source source = generate(kernel, *target);
    if (const void* module = find_precompiled_code(target->name, source.text))
      return make_executable(kernel.function, source, *static_cast<const tw::abi::Module*>(module));
  }
  return nullptr;
}

}  // namespace cpu

KernelReport inspect_for_cpu(const Specialization& kernel, std::string_view target) {
  std::vector<std::string> names;
  for (const cpu::Target& own : cpu::targets()) {
    if (names.emplace_back(own.name) != target) continue;
    Listing listing;
    const cpu::Source source = generate(kernel, own, &listing);
    return {cpu::library_of(source), listing.passes, listing.plan, source.stack_bytes};
  }
  fail(ErrorKind::Value, "inspect: the target is '{}', but must be a GPU's, as in sm_90, or one of {}",
       target, join(names));
}

Backend& cpu_backend() {
  static auto* const backend = new cpu::CpuBackend(cpu::default_target());
  return *backend;
}

}  // namespace tilewright::detail
