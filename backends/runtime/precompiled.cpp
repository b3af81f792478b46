#include "backends/runtime/precompiled.hpp"

#include <atomic>
#include <map>
#include <set>

#include "backends/runtime/backend.hpp"
#include "backends/runtime/cache.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/zlib.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright {
namespace detail {
namespace {

using Code =
    std::map<std::string_view, std::map<std::string_view, const void*>>;  // by target, then fingerprint

struct Libraries {
  ForkSafeMutex mutex;
  Code code;
  Code exact_code;
  std::set<std::string_view> shape_generic_targets;
};

Libraries& loaded_libraries() {
  // It is usable from the constructors and destructors of other statics.
  static auto* const instance = new Libraries;
  return *instance;
}

const void* find_in(const Code& code, std::string_view target, std::string_view source) {
  const std::string print = fingerprint(source);
  const std::lock_guard lock(loaded_libraries().mutex);
  const auto kernels = code.find(target);
  return kernels != code.end() && kernels->second.contains(print) ? kernels->second.at(print) : nullptr;
}

constinit std::atomic<int> shape_generic_libraries = 0;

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
  const std::string code = std::string(embedded_digest()) + without_comments(source);
  return format("{}-{}", short_hash(code), zlib::crc32(code));
}

void add_precompiled(std::span<const PrecompiledKernel> kernels, Coverage coverage) {
  Libraries& loaded = loaded_libraries();
  const std::lock_guard lock(loaded.mutex);
  for (const auto& [target, print, code] : kernels) {
    (coverage == Coverage::Exact ? loaded.exact_code : loaded.code)[target][print] = code;
    if (coverage == Coverage::ShapeGeneric) loaded.shape_generic_targets.insert(target);
  }
  if (coverage == Coverage::ShapeGeneric) ++shape_generic_libraries;
}

bool has_precompiled_for(std::string_view target) {
  const std::lock_guard lock(loaded_libraries().mutex);
  return loaded_libraries().code.contains(target);
}

const void* find_precompiled_code(std::string_view target, std::string_view source) {
  return find_in(loaded_libraries().code, target, source);
}

const void* find_exact_code(std::string_view target, std::string_view source) {
  return find_in(loaded_libraries().exact_code, target, source);
}

bool Backend::is_shape_generic() const {
  const int libraries = shape_generic_libraries;
  if (!is_shape_generic_ && libraries != libraries_seen_) {
    const std::vector<std::string> targets = precompiled_targets();
    const std::lock_guard lock(loaded_libraries().mutex);
    for (const std::string& target : targets) {
      if (loaded_libraries().shape_generic_targets.contains(target)) is_shape_generic_ = true;
    }
    libraries_seen_ = libraries;
  }
  return is_shape_generic_;
}

bool is_shape_generic(Device device) { return device.backend().is_shape_generic(); }

}  // namespace detail

bool is_jit_enabled() { return detail::jit_flag(); }
void set_jit_enabled(bool on) { detail::jit_flag() = on; }

}  // namespace tilewright
