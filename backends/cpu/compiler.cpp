#include "backends/cpu/compiler.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "backends/cpu/headers.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/process.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cpu {
namespace fs = std::filesystem;
namespace {

using Arguments = std::vector<std::string>;

class Toolchain {
 public:
  explicit Toolchain(const Target& target) : compiler_(find_compiler()), flags_(compiler_flags(target)) {
    identity_ = format("{}\n{}\n{}\n", identity_of(compiler_), join(flags_, " "), embedded_digest());
  }

  // All that compiled code depends on, besides its source.
  const std::string& identity() const { return identity_; }

  std::string build(std::string_view name, const std::string& source) const {
    const fs::path cache = cache_folder();
    Arguments command{compiler_};
    command.insert(command.end(), flags_.begin(), flags_.end());
    const Headers headers(cache / format("cpu-{}.headers", short_hash(identity_)), std::move(command));
    const RemoveOnExit work(temporary_beside(cache / "compile"));
    const fs::path input = work.path() / "kernel.cpp";
    const fs::path output = work.path() / "kernel.so";
    make_private_folder(work.path());
    replace_file(input, source);

    std::string log;
    const auto compile_with = [&](Arguments arguments) {
      // No C++ library is needed, and linking one would take a tenth of the time.
      arguments.insert(arguments.end(), {"-shared", "-nostdlib", input, "-o", output, "-lm", "-lc", "-lgcc"});
      const ProcessResult result = run(arguments);
      log = result.signal != 0 ? format("{}\n{}", strsignal(result.signal), result.output) : result.output;
      return result.failed ? std::nullopt : read_file(output);
    };
    const bool is_precompiled = headers.is_precompiled();
    if (auto library = is_precompiled ? compile_with(headers.precompiled_command()) : std::nullopt)
      return *library;
    headers.write();
    if (!is_precompiled) headers.start_precompiling();
    if (auto library = compile_with(headers.plain_command())) {
      // The precompiled header was damaged, or clang has refused it since its sources were touched.
      if (is_precompiled) headers.discard_precompiled();
      return *library;
    }
    const std::optional<uint64_t> limit = file_size_limit();
    fail(ErrorKind::System, "kernel {}: {} could not compile it{}:\n{}", name, compiler_.string(),
         limit ? format(", under a file size limit of {} bytes", *limit) : "", log.substr(0, 4000));
  }

 private:
  // It throws if someone has stopped the compiler, who would not want it started again.
  ProcessResult run(const Arguments& arguments) const {
    ProcessResult result = run_process(arguments);
    if (const int signal = result.signal;
        signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT)
      fail(ErrorKind::System, "{} was stopped by a signal: {}", compiler_.string(), strsignal(signal));
    return result;
  }

  fs::path compiler_;
  Arguments flags_;
  std::string identity_;
};

// For an entry that is not on disk, or lies in a folder mounted noexec.
void* load_from_memory(const std::string& code) {
  // The descriptor stays open: dlopen would take a reused number for the library that it has already.
  const int descriptor = memfd_create("tilewright-kernel", MFD_CLOEXEC);
  if (descriptor < 0 || write(descriptor, code.data(), code.size()) != std::ssize(code)) {
    fail(ErrorKind::System, "cannot load a compiled kernel from memory: {}", std::strerror(errno));
  }
  return dlopen(format("/proc/self/fd/{}", descriptor).c_str(), RTLD_NOW | RTLD_NODELETE);
}

}  // namespace

Arguments compiler_flags(const Target& target) {
  // Generated code wraps signed integers, and reads records and 16-bit floats through other types.
  Arguments flags = {"-std=c++20",
                     "-O2",
                     "-fPIC",
                     "-fvisibility=hidden",
                     "-fwrapv",
                     "-fno-strict-aliasing",
                     "-fno-math-errno",
                     "-fopenmp-simd",
                     "-fno-exceptions",
                     "-w",
                     "-pipe",
                     "-DNDEBUG",
                     "-DHWY_HEADER_ONLY",
                     "-DHWY_COMPILE_ONLY_STATIC",
                     format("-DTW_VECTOR_BYTES={}", target.vector_bytes)};
  flags.insert(flags.end(), target.flags.begin(), target.flags.end());
#ifdef TILEWRIGHT_SANITIZE
  // A masked lane or a prefetch may have any address. Optimising checked code takes five times as long.
  flags.insert(flags.end(), {"-O0", "-fsanitize=address,undefined", "-fno-sanitize=pointer-overflow",
                             "-fno-sanitize-recover=all"});
#endif
  return flags;
}

fs::path find_compiler() {
  if (const std::optional<std::string> chosen = environment("TILEWRIGHT_CXX")) {
    if (std::optional<fs::path> path = find_program(*chosen)) return *path;
    fail(ErrorKind::System,
         "no host compiler: TILEWRIGHT_CXX is '{}', which is not a program that can be run", *chosen);
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (std::optional<fs::path> path = find_program(name)) return *path;
  }
  fail(ErrorKind::System,
       "no host compiler: CPU kernels need c++, g++ or clang++ on the PATH. Install one, set TILEWRIGHT_CXX, "
       "or use the device 'interp'");
}

std::string identity_of(const fs::path& compiler) {
  const fs::path binary = fs::canonical(compiler);
  return format("{} {} {}", binary.string(), fs::file_size(binary),
                fs::last_write_time(binary).time_since_epoch().count());
}

CacheEntry compile(std::string_view name, const std::string& source, const Target& target) {
  try {
    const Toolchain toolchain(target);
    return find_or_compile(name, toolchain.identity() + without_comments(source),
                           [&] { return toolchain.build(name, source); });
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::File, "kernel {}: {}", name, error.what());
  }
}

const void* load_symbol(const CacheEntry& library, const char* symbol) {
  const DeferFork no_fork;  // a child would inherit the loader's lists half updated
  void* handle = library.file.empty() ? nullptr : dlopen(library.file.c_str(), RTLD_NOW | RTLD_NODELETE);
  if (handle == nullptr) handle = load_from_memory(library.code);
  const void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) fail(ErrorKind::System, "cannot load a compiled kernel: {}", dlerror());
  return address;
}

}  // namespace tilewright::detail::cpu
