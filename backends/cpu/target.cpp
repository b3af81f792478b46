#include "backends/cpu/target.hpp"

#include <sys/auxv.h>

#include <algorithm>

#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cpu {
namespace {

std::vector<Target> detect_targets() {
  std::vector<Target> found;
#ifdef __x86_64__
  __builtin_cpu_init();
  // Without AES and CLMUL, Highway falls back to SSSE3 at every level.
  const bool sse4 =
      __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq");
  // Ahead of time, these flags follow those of the user's build, and a ceiling undoes what that has turned
  // on.
  const auto add = [&](const char* name, int bytes, const char* level, const char* highway,
                       const char* ceiling, bool supported) {
    found.push_back({name,
                     bytes,
                     {format("-march=x86-64-{}", level), "-maes", "-mpclmul", "-mprfchw", ceiling,
                      format("-DTW_HIGHWAY_TARGET={}", highway)},
                     supported});
  };
  add("avx512", 64, "v4", "HWY_AVX3", "-mno-avx512vnni", avx512);
  add("avx2", 32, "v3", "HWY_AVX2", "-mno-avx512f", avx2);
  add("sse4", 16, "v2", "HWY_SSE4", "-mno-avx", sse4);
  found.push_back({"baseline", 16, {"-march=x86-64", "-mno-sse3"}, true});
#elif defined(__aarch64__)
  // The baseline has NEON too, but reaches atomics through calls. Highway's HWY_NEON also wants AES.
  constexpr uint64_t kFeatures = HWCAP_ATOMICS | HWCAP_AES | HWCAP_PMULL | HWCAP_SHA2;
  found.push_back({"neon",
                   16,
                   {"-march=armv8-a+lse+crypto", "-DTW_HIGHWAY_TARGET=HWY_NEON"},
                   (getauxval(AT_HWCAP) & kFeatures) == kFeatures});
  found.push_back({"baseline", 16, {"-march=armv8-a"}, true});
#else
  found.push_back({"baseline", 16, {}, true});
#endif
  return found;
}

}  // namespace

std::span<const Target> targets() {
  static const auto* const all = new std::vector<Target>(detect_targets());
  return *all;
}

const Target& default_target() {
  const std::optional<std::string> name = environment("TILEWRIGHT_CPU_TARGET");
  std::vector<std::string> choices;
  for (const Target& target : targets()) {
    if (!target.supported) continue;
    if (!name || target.name == *name) return target;
    choices.push_back(target.name);
  }
  fail(ErrorKind::Value, "TILEWRIGHT_CPU_TARGET is '{}', but this CPU runs {}", name.value_or(""),
       join(choices));
}

}  // namespace tilewright::detail::cpu
