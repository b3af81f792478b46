#include "backends/runtime/precompiled.hpp"

#include <zlib.h>

#include <atomic>
#include <map>

#include "backends/runtime/cache.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright {
namespace detail {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::string_view, std::map<std::string_view, const void*>> code;  // by target, then fingerprint
};

Registry& registry() {
  static auto* const instance =
      new Registry;  // usable from the constructors and destructors of other statics
  return *instance;
}

constinit std::atomic<bool> general_tiles{false};

std::atomic<bool>& jit_flag() {
  static std::atomic<bool> flag = [] {
    const std::string value = environment("TILEWRIGHT_JIT").value_or("1");
    if (value != "0" && value != "1")
      fail(ErrorKind::Value, "TILEWRIGHT_JIT is '{}', but must be 0 or 1", value);
    return value == "1";
  }();
  return flag;
}

}  // namespace

std::string fingerprint(std::string_view source) {
  std::string code(embedded_digest());
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    code.append(line.substr(0, line.find("//"))) += '\n';
    source.remove_prefix(std::min(line.size() + 1, source.size()));
  }
  return format("{}-{}", short_hash(code),
                crc32_z(0, reinterpret_cast<const Bytef*>(code.data()), code.size()));
}

void add_precompiled(std::span<const PrecompiledKernel> kernels) {
  const std::lock_guard lock(registry().mutex);
  for (const auto& [target, print, code] : kernels) registry().code[target][print] = code;
}

bool has_precompiled_for(std::string_view target) {
  const std::lock_guard lock(registry().mutex);
  return registry().code.contains(target);
}

const void* find_precompiled_code(std::string_view target, std::string_view source) {
  const std::string print = fingerprint(source);
  const std::lock_guard lock(registry().mutex);
  const auto kernels = registry().code.find(target);
  return kernels != registry().code.end() && kernels->second.contains(print) ? kernels->second.at(print)
                                                                             : nullptr;
}

bool uses_general_tiles() { return general_tiles.load(std::memory_order_relaxed); }
void set_general_tiles(bool on) { general_tiles = on; }

}  // namespace detail

bool is_jit_enabled() { return detail::jit_flag(); }
void set_jit_enabled(bool on) { detail::jit_flag() = on; }

}  // namespace tilewright
