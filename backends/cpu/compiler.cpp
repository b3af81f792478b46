#include "backends/cpu/compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "backends/runtime/embedded.hpp"
#include "backends/runtime/eviction.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::cpu {
namespace fs = std::filesystem;
namespace {

using Arguments = std::vector<std::string>;

// A precompiled header of about 90 MB would crowd the kernels out of a smaller cache.
constexpr int64_t kLimitForPrecompiling = int64_t{256} << 20;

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
  explicit Toolchain(const Target& target) : compiler_(find_compiler()), flags_(compiler_flags(target)) {
    const fs::path binary = fs::canonical(compiler_);
    identity_ =
        format("{} {} {}\n{}\n{}\n", binary.string(), fs::file_size(binary),
               fs::last_write_time(binary).time_since_epoch().count(), join(flags_, " "), embedded_digest());
  }

  // All that compiled code depends on, besides its source.
  const std::string& identity() const { return identity_; }

  std::string build(std::string_view name, const std::string& source) const {
    const fs::path cache = cache_folder();
    const fs::path headers = cache / format("cpu-{}.headers", short_hash(identity_));
    const fs::path prelude = headers / "prelude.hpp";
    const RemoveOnExit work(temporary_beside(cache / "compile"));
    const fs::path input = work.path() / "kernel.cpp";
    const fs::path output = work.path() / "kernel.so";
    make_private_folder(work.path());
    replace_file(input, source);

    std::string log;
    // The compiler fails on a damaged header, precompiled or not, so a second try writes them anew.
    for (const bool repair : {false, true}) {
      prepare_headers(headers, prelude, repair);
      // No C++ library is needed, and linking one would take a tenth of the time.
      const ProcessResult result = run(
          headers, {"-include", prelude, "-shared", "-nostdlib", input, "-o", output, "-lm", "-lc", "-lgcc"});
      const std::optional<std::string> library = read_file(output);
      if (!result.failed && library) return *library;
      log = result.output;
    }
    fail(ErrorKind::System, "kernel {}: {} could not compile it:\n{}", name, compiler_.string(),
         log.substr(0, 4000));
  }

 private:
  void prepare_headers(const fs::path& headers, const fs::path& prelude, bool repair) const {
    const fs::path precompiled = prelude.string() + ".gch";
    make_private_folder(headers);
    note_use(headers);
    if (!repair && fs::exists(precompiled)) return;
    const FileLock lock(headers / "lock");
    if (!repair && fs::exists(precompiled)) return;

    // Clang refuses a precompiled header whose sources were touched.
    for (const auto [file, content] : embedded_files()) update_file(headers / file, content);
    update_file(prelude, "#include \"backends/cpu/prelude/prelude.hpp\"\n");
    // Beside the entries, where it is cleared away if this process is killed.
    const RemoveOnExit work(temporary_beside(headers));
    make_private_folder(work.path());
    const fs::path fresh = work.path() / precompiled.filename();
    // Without it, kernels compile from the plain headers, or report why they cannot.
    const bool failed = cache_limit() < kLimitForPrecompiling ||
                        run(headers, {"-x", "c++-header", prelude, "-o", fresh}).failed;
    std::error_code error;
    if (!failed) fs::rename(fresh, precompiled, error);
    if (failed || error) return static_cast<void>(fs::remove(precompiled, error));
    note_new_entry(headers, static_cast<int64_t>(fs::file_size(precompiled)));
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
