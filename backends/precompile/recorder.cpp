#include "backends/precompile/recorder.hpp"

#include "backends/cpu/generate.hpp"
#include "backends/cuda/architecture.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/runtime/precompiled.hpp"
#include "tilewright/error.hpp"

namespace tilewright::detail {

std::unique_ptr<Executable> Recorder::find_precompiled(const Specialization& kernel) {
  record(kernel);
  return coverage_ == Coverage::Exact ? compile(kernel) : nullptr;
}

std::unique_ptr<Executable> Recorder::compile(const Specialization& kernel) {
  return interpreter_backend().compile(kernel);
}

void Recorder::keep(const std::string& target, const std::string& kernel, const std::string& source) {
  sources_[target].try_emplace(fingerprint(source), Kept{kernel, source});
}

void CpuRecorder::record(const Specialization& kernel) {
  for (const cpu::Target* target : targets_)
    keep(target->name, kernel.function.name, cpu::generate(kernel, *target).text);
}

GpuRecorder::GpuRecorder(std::vector<int> architectures, Coverage coverage)
    : Recorder(DeviceKind::Cuda, coverage, cuda::kSmallestGpu), architectures_(std::move(architectures)) {
  for (const int architecture : architectures_)
    keep(cuda::target_name(architecture), "pause", cuda::pause_source().text);
}

void GpuRecorder::record(const Specialization& kernel) {
  for (const int architecture : architectures_) {
    const std::string target = cuda::target_name(architecture);
    const cuda::Source source = cuda::generate(kernel, cuda::target_of(architecture));
    keep(target, kernel.function.name, source.text);
    // A later GPU of the generation runs this cubin too, but may have less shared memory, and so other
    // source.
    const int64_t least = cuda::shared_limit_of(architecture / 10 * 10 + 9);
    if (source.shared_bytes <= least) continue;
    try {
      keep(target, kernel.function.name, cuda::generate(kernel, {architecture, least}).text);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Kernel) throw;  // else that GPU would refuse it too
    }
  }
}

}  // namespace tilewright::detail
