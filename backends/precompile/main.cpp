// The program that tilewright_add_kernels builds from a user's samples, and then runs.
#include <algorithm>
#include <cstdio>

#include "backends/cuda/architecture.hpp"
#include "backends/precompile/library_writer.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright {
namespace detail {
namespace {

struct Sample {
  std::function<void(Device)> launches;
  Coverage coverage;
};

std::vector<Sample>& all_samples() {
  static std::vector<Sample> samples;
  return samples;
}

const cpu::Target& find_target(std::string_view name) {
  std::vector<std::string> names;
  for (const cpu::Target& target : cpu::targets()) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  fail(ErrorKind::Value, "CPU_TARGETS has '{}', but this kind of CPU has only {}", name, join(names));
}

void record(Recorder& recorder) {
  for (const Sample& sample : all_samples()) sample.launches(Device(recorder));
}

// FOLDER NAME SHARDS TARGET..., where a target is a CPU's by name or a GPU's by number.
void write_library(std::span<const char* const> arguments) {
  std::vector<const cpu::Target*> targets;
  std::vector<int> architectures;
  for (const char* target : arguments.subspan(3)) {
    if (std::isdigit(target[0]) == 0) {
      targets.push_back(&find_target(target));
    } else if (architectures.emplace_back(std::stoi(target)) < cuda::kOldestArchitecture) {
      fail(ErrorKind::Value, "CUDA_ARCHITECTURES has {}, but Tilewright needs {} or later", target,
           cuda::kOldestArchitecture);
    }
  }
  set_jit_enabled(true);
  Coverage coverage = Coverage::Exact;
  for (const Sample& sample : all_samples()) coverage = std::max(coverage, sample.coverage);
  // Tensors in users' statics may outlive this function.
  static CpuRecorder& cpu = *new CpuRecorder(targets, coverage);
  static GpuRecorder& gpu = *new GpuRecorder(architectures, coverage);
  if (!targets.empty()) record(cpu);
  if (!architectures.empty()) record(gpu);
  if (all_samples().empty() || (!targets.empty() && cpu.sources().empty()))
    fail(ErrorKind::Value,
         "no kernel was launched: SOURCES must define a tw::Samples that launches on the device it is given");

  LibraryWriter library(arguments[0], arguments[1]);
  for (const cpu::Target* target : targets)
    library.add_cpu_target(*target, cpu.sources().at(target->name), std::stoi(arguments[2]));
  for (const int architecture : architectures)
    library.add_architecture(architecture, gpu.sources().at(cuda::target_name(architecture)));
  library.finish(coverage);
}

}  // namespace

void add_samples(Coverage coverage, std::function<void(Device)> launches) {
  all_samples().push_back({std::move(launches), coverage});
}

int precompile_main(int argc, const char* const* argv) {
  try {
    if (argc < 5) fail(ErrorKind::Value, "this program takes FOLDER NAME SHARDS TARGET...");
    write_library({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilewright_add_kernels: %s\n", error.what());
    return 1;
  }
}

}  // namespace detail

Samples::Samples(std::function<void(Device)> launches) {
  detail::add_samples(detail::Coverage::Sampled, std::move(launches));
}

}  // namespace tilewright
