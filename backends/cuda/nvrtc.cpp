#include "backends/cuda/nvrtc.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <memory>

#include "backends/cuda/shared_library.hpp"
#include "backends/runtime/cache.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/system.hpp"

namespace tilewright::detail::cuda {
namespace {

using Program = void*;

constexpr int kOldestVersion = 12;
constexpr int kNewestVersion = 13;
std::atomic<int> driver_major = std::numeric_limits<int>::max();

std::vector<std::string> library_names() {
  if (const std::optional<std::string> chosen = environment("TILEWRIGHT_NVRTC")) return {*chosen};
  std::vector<std::string> names;
  const std::string toolkit = environment("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/";
  const auto add = [&](const std::string& file) { names.insert(names.end(), {file, toolkit + file}); };
  for (int major = std::min(kNewestVersion, driver_major.load()); major >= kOldestVersion; --major)
    add(format("libnvrtc.so.{}", major));
  add("libnvrtc.so");
  return names;
}

struct Nvrtc {
  using SizeOf = int (*)(Program, size_t*);
  using CopyOf = int (*)(Program, char*);

  SharedLibrary library{
      library_names(),
      "GPU kernels need NVRTC: install the CUDA Toolkit, or set TILEWRIGHT_NVRTC to libnvrtc.so"};

  int (*version)(int*, int*) = library["nvrtcVersion"];
  int (*architecture_count)(int*) = library["nvrtcGetNumSupportedArchs"];
  int (*architectures)(int*) = library["nvrtcGetSupportedArchs"];
  const char* (*error_string)(int) = library["nvrtcGetErrorString"];
  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = library["nvrtcCreateProgram"];
  int (*destroy)(Program*) = library["nvrtcDestroyProgram"];
  int (*compile)(Program, int, const char* const*) = library["nvrtcCompileProgram"];
  SizeOf log_size = library["nvrtcGetProgramLogSize"];
  CopyOf log = library["nvrtcGetProgramLog"];
  SizeOf cubin_size = library["nvrtcGetCUBINSize"];
  CopyOf cubin = library["nvrtcGetCUBIN"];
  SizeOf ptx_size = library["nvrtcGetPTXSize"];
  CopyOf ptx = library["nvrtcGetPTX"];

  static void check(int status) {
    if (status != 0) fail(ErrorKind::System, "NVRTC failed with error {}", status);
  }

  static std::string fetch(Program program, SizeOf size_of, CopyOf copy_of) {
    size_t size = 0;
    check(size_of(program, &size));
    std::string content(size, '\0');
    if (size > 0) check(copy_of(program, content.data()));
    return content;
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc instance = [] {
    const Nvrtc loaded;
    int major = 0;
    int minor = 0;
    Nvrtc::check(loaded.version(&major, &minor));
    if (major > driver_major) {
      fail(ErrorKind::System,
           "NVRTC is from CUDA {}, but the driver runs only CUDA {}: update the driver, or set "
           "TILEWRIGHT_NVRTC to a libnvrtc.so.{}",
           major, driver_major.load(), driver_major.load());
    }
    return loaded;
  }();
  return instance;
}

// The newest that NVRTC knows and that the GPU can run.
int closest_architecture(int architecture) {
  int count = 0;
  Nvrtc::check(nvrtc().architecture_count(&count));
  std::vector<int> known(count);
  Nvrtc::check(nvrtc().architectures(known.data()));
  std::erase_if(known, [&](int other) { return other > architecture; });
  if (known.empty()) fail(ErrorKind::System, "this NVRTC cannot compile for sm_{}", architecture);
  return std::ranges::max(known);
}

std::pair<int, int> nvrtc_version() {
  std::pair version(0, 0);
  Nvrtc::check(nvrtc().version(&version.first, &version.second));
  return version;
}

std::vector<std::string> options_for(int architecture, bool as_cubin) {
  std::vector<std::string> options{
      "--std=c++17", "--device-as-default-execution-space", "--device-int128",
      format("--gpu-architecture={}_{}", as_cubin ? "sm" : "compute", architecture)};
  if (as_cubin && architecture == 90) options.back() += 'a';  // which has wgmma
  // NVRTC would otherwise raise the whole process's stack limit.
  if (nvrtc_version() >= std::pair(12, 4)) options.emplace_back("--modify-stack-limit=false");
  return options;
}

struct Output {
  std::string cubin;  // empty unless the architecture was a real one
  std::string ptx;
  std::string log;
};

Output run_nvrtc(std::string_view name, const std::string& source, const std::vector<std::string>& options) {
  std::vector<const char*> header_names;
  std::vector<const char*> headers;
  for (const auto [file, content] : embedded_files()) {
    if (!std::string_view(file).starts_with("backends/")) continue;
    header_names.push_back(file);
    headers.push_back(content.data());
  }
  std::vector<const char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), &std::string::c_str);

  const Nvrtc& api = nvrtc();
  Program program = nullptr;
  Nvrtc::check(api.create(&program, source.c_str(), "kernel.cu", static_cast<int>(headers.size()),
                          headers.data(), header_names.data()));
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, api.destroy);
  if (const int status = api.compile(program, static_cast<int>(arguments.size()), arguments.data());
      status != 0) {
    fail(ErrorKind::System, "kernel {}: {}:\n{}", name, api.error_string(status),
         Nvrtc::fetch(program, api.log_size, api.log).substr(0, 4000));
  }
  return {Nvrtc::fetch(program, api.cubin_size, api.cubin), Nvrtc::fetch(program, api.ptx_size, api.ptx),
          Nvrtc::fetch(program, api.log_size, api.log)};
}

}  // namespace

void choose_nvrtc_for(int driver_version) { driver_major = driver_version; }

void require_nvrtc() { nvrtc(); }

std::string compile(std::string_view name, const std::string& source, int architecture) {
  const auto [major, minor] = nvrtc_version();
  const int closest = closest_architecture(architecture);
  const bool as_cubin = closest == architecture;
  const std::vector<std::string> options = options_for(closest, as_cubin);
  const std::string key = format("NVRTC {}.{} {}\n{}\n{}", major, minor, join(options, " "),
                                 embedded_digest(), without_comments(source));
  return find_or_compile(name, key,
                         [&] {
                           const Output output = run_nvrtc(name, source, options);
                           return as_cubin ? output.cubin : output.ptx;
                         })
      .code;
}

Assembly assemble(std::string_view name, const std::string& source, std::string_view function,
                  int architecture) {
  if (closest_architecture(architecture) != architecture)
    fail(ErrorKind::Value, "this NVRTC cannot compile for sm_{}", architecture);
  std::vector<std::string> options = options_for(architecture, true);
  options.emplace_back("--ptxas-options=-v");
  // NVRTC's own cache would skip ptxas, and so its report.
  if (nvrtc_version() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  const Output output = run_nvrtc(name, source, options);

  Assembly assembly{output.ptx.substr(0, output.ptx.find('\0'))};
  const size_t report = output.log.find(format("Function properties for {}\n", function));
  if (report == std::string::npos ||
      std::sscanf(output.log.c_str() + report,
                  "%*[^\n]%*[^0-9]%d bytes stack frame, %d bytes spill stores%*[^U]Used %d registers",
                  &assembly.stack_bytes, &assembly.spill_bytes, &assembly.registers) != 3)
    fail(ErrorKind::System, "kernel {}: the report of ptxas cannot be read:\n{}", name, output.log);
  return assembly;
}

}  // namespace tilewright::detail::cuda
