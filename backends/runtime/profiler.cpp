#include "tilewright/profiler.hpp"

#include <algorithm>

namespace tilewright {
namespace {

thread_local std::vector<Profiler*> profilers;
// A launch asks for this, and a plain pointer has no guard and no destructor.
thread_local Profiler* innermost_profiler = nullptr;

}  // namespace

Profiler::Profiler() { innermost_profiler = profilers.emplace_back(this); }

Profiler::~Profiler() {
  std::erase(profilers, this);
  innermost_profiler = profilers.empty() ? nullptr : profilers.back();
}

Profiler* Profiler::current() { return innermost_profiler; }

void Profiler::record(const std::string& kernel, double seconds) {
  const auto found = std::ranges::find(kernels_, kernel, &KernelTime::name);
  KernelTime& time = found != kernels_.end() ? *found : kernels_.emplace_back(KernelTime{kernel});
  time.launches += 1;
  time.seconds += seconds;
}

}  // namespace tilewright
