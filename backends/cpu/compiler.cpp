#include "backends/cpu/compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "backends/runtime/embedded.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/format.hpp"

namespace tilewright::detail::cpu {
namespace fs = std::filesystem;
namespace {

using Arguments = std::vector<std::string>;

// Keeps processes from building one precompiled header side by side. Nothing relies on it for correctness.
class FileLock {
 public:
  explicit FileLock(const fs::path& path)
      : descriptor_(open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600)) {
    flock(descriptor_, LOCK_EX);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  ~FileLock() {
    flock(descriptor_, LOCK_UN);  // a forked child may share the descriptor
    close(descriptor_);
  }

 private:
  int descriptor_;
};

class Toolchain {
 public:
  explicit Toolchain(const Target& target) : compiler_(find_compiler()) {
    // Generated code wraps signed integers, and reads records and 16-bit floats through other types.
    flags_ = {"-std=c++20",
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
    flags_.insert(flags_.end(), target.flags.begin(), target.flags.end());
    const fs::path binary = fs::canonical(compiler_);
    identity_ =
        format("{} {} {}\n{}\n{}\n", binary.string(), fs::file_size(binary),
               fs::last_write_time(binary).time_since_epoch().count(), join(flags_, " "), embedded_digest());
  }

  // All that compiled code depends on, besides its source.
  const std::string& identity() const { return identity_; }

  std::string build(std::string_view name, const std::string& source) const {
    const fs::path cache = cache_folder();
    const fs::path headers = cache / format("include-{}", embedded_digest().substr(0, 16));
    const fs::path prelude = cache / format("prelude-{}.hpp", short_hash(identity_));
    const RemoveOnExit input(temporary_beside(cache / "kernel.cpp"));
    const RemoveOnExit output(temporary_beside(cache / "kernel.so"));
    replace_file(input.path(), source);

    std::string log;
    // The compiler fails on a damaged header, precompiled or not, so a second try writes them anew.
    for (const bool repair : {false, true}) {
      prepare_headers(headers, prelude, repair);
      // No C++ library is needed, and linking one would take a tenth of the time.
      const ProcessResult result = run(headers, {"-include", prelude, "-shared", "-nostdlib", input.path(),
                                                 "-o", output.path(), "-lm", "-lc", "-lgcc"});
      const std::optional<std::string> library = read_file(output.path());
      if (!result.failed && library) return *library;
      log = result.output;
    }
    fail(ErrorKind::System, "kernel {}: {} could not compile it:\n{}", name, compiler_.string(),
         log.substr(0, 4000));
  }

 private:
  void prepare_headers(const fs::path& headers, const fs::path& prelude, bool repair) const {
    const fs::path precompiled = prelude.string() + ".gch";
    if (!repair && fs::exists(precompiled)) return;
    const FileLock lock(prelude.string() + ".lock");
    if (!repair && fs::exists(precompiled)) return;

    for (const auto [file, content] : embedded_files()) write_if_different(headers / file, content);
    write_if_different(prelude, "#include \"backends/cpu/prelude/prelude.hpp\"\n");
    const RemoveOnExit fresh(temporary_beside(precompiled));
    // If this fails, kernels compile from the plain headers, or report why they cannot.
    const bool failed = run(headers, {"-x", "c++-header", prelude, "-o", fresh.path()}).failed;
    std::error_code error;
    if (!failed) fs::rename(fresh.path(), precompiled, error);
    if (failed || error) fs::remove(precompiled, error);
  }

  // Clang refuses a precompiled header whose sources were touched.
  static void write_if_different(const fs::path& path, std::string_view content) {
    if (read_file(path) == content) return;
    fs::create_directories(path.parent_path());
    replace_file(path, content);
  }

  ProcessResult run(const fs::path& headers, const Arguments& more) const {
    Arguments arguments{compiler_, "-I", headers};
    arguments.insert(arguments.end(), flags_.begin(), flags_.end());
    arguments.insert(arguments.end(), more.begin(), more.end());
    return run_process(arguments);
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

CacheEntry compile(std::string_view name, const std::string& source, const Target& target) {
  try {
    const Toolchain toolchain(target);
    return find_or_compile(name, toolchain.identity() + source,
                           [&] { return toolchain.build(name, source); });
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::File, "kernel {}: {}", name, error.what());
  }
}

const void* load_symbol(const CacheEntry& library, const char* symbol) {
  void* handle = library.file.empty() ? nullptr : dlopen(library.file.c_str(), RTLD_NOW | RTLD_NODELETE);
  if (handle == nullptr) handle = load_from_memory(library.code);
  const void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) fail(ErrorKind::System, "cannot load a compiled kernel: {}", dlerror());
  return address;
}

}  // namespace tilewright::detail::cpu
