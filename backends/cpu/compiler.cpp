#include "backends/cpu/compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "backends/runtime/build_lock.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/eviction.hpp"
#include "backends/runtime/process.hpp"
#include "backends/runtime/system.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/zlib.hpp"

namespace tilewright::detail::cpu {
namespace fs = std::filesystem;
namespace {

using Arguments = std::vector<std::string>;

// A precompiled header of about 90 MB would crowd the kernels out of a smaller cache. Under a lower limit on
// the size of files, each kernel would wait for it in vain.
constexpr uint64_t kLimitForPrecompiling = uint64_t{256} << 20;

// Keeps processes from building one precompiled header side by side. Nothing relies on it for correctness.
// Unlike flock's, a record lock is not inherited by a forked child.
class FileLock {
 public:
  explicit FileLock(const fs::path& path)
      : descriptor_(open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600)) {}
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { close(descriptor_); }

  // An interrupt ends the wait.
  void acquire() const {
    while (lockf(descriptor_, F_TLOCK, 0) != 0 && (errno == EAGAIN || errno == EACCES)) back_off();
  }

 private:
  int descriptor_;
};

// This is the limit of `ulimit -f`, in bytes.
std::optional<uint64_t> file_size_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

std::string checksum_of(const fs::path& file) {
  return std::to_string(zlib::crc32(read_file(file).value_or("")));
}

// The files in the cache that every kernel includes.
struct Headers {
  static constexpr std::string_view kPrelude = "#include \"backends/cpu/prelude/prelude.hpp\"\n";

  // Whether they are why a compile has failed, with this log. Clang also refuses, by name, a sound
  // precompiled header whose sources were touched.
  bool are_damaged(const std::string& log) const {
    const auto differs = [&](const EmbeddedFile& file) {
      return read_file(folder / file.name) != file.content;
    };
    if (read_file(prelude) != kPrelude || std::ranges::any_of(embedded_files(), differs)) return true;
    return log.find(precompiled.filename().string()) != std::string::npos ||
           (fs::exists(precompiled) && read_file(checksum) != checksum_of(precompiled));
  }

  fs::path folder;
  fs::path prelude = folder / "prelude.hpp";
  fs::path precompiled = folder / "prelude.hpp.gch";
  fs::path checksum = folder / "checksum";  // of the precompiled header
};

class Toolchain {
 public:
  explicit Toolchain(const Target& target) : compiler_(find_compiler()), flags_(compiler_flags(target)) {
    identity_ = format("{}\n{}\n{}\n", identity_of(compiler_), join(flags_, " "), embedded_digest());
  }

  // All that compiled code depends on, besides its source.
  const std::string& identity() const { return identity_; }

  std::string build(std::string_view name, const std::string& source) const {
    const fs::path cache = cache_folder();
    const Headers headers{cache / format("cpu-{}.headers", short_hash(identity_))};
    const RemoveOnExit work(temporary_beside(cache / "compile"));
    const fs::path input = work.path() / "kernel.cpp";
    const fs::path output = work.path() / "kernel.so";
    make_private_folder(work.path());
    replace_file(input, source);

    std::string log;
    // The compiler fails on a damaged header, precompiled or not, so a second try writes them anew.
    for (const bool repair : {false, true}) {
      if (repair && !headers.are_damaged(log)) break;
      prepare(headers, repair);
      // No C++ library is needed, and linking one would take a tenth of the time.
      const ProcessResult result = run(headers, {"-include", headers.prelude, "-shared", "-nostdlib", input,
                                                 "-o", output, "-lm", "-lc", "-lgcc"});
      const std::optional<std::string> library = read_file(output);
      if (!result.failed && library) return *library;
      log = result.signal != 0 ? format("{}\n{}", strsignal(result.signal), result.output) : result.output;
    }
    const std::optional<uint64_t> limit = file_size_limit();
    fail(ErrorKind::System, "kernel {}: {} could not compile it{}:\n{}", name, compiler_.string(),
         limit ? format(", under a file size limit of {} bytes", *limit) : "", log.substr(0, 4000));
  }

 private:
  void prepare(const Headers& headers, bool repair) const {
    make_private_folder(headers.folder);
    note_use(headers.folder);
    if (!repair && fs::exists(headers.precompiled)) return;
    static constinit BuildLock among_threads;
    const std::lock_guard lock(among_threads);
    const FileLock among_processes(headers.folder / "lock");
    among_processes.acquire();
    if (!repair && fs::exists(headers.precompiled)) return;

    // Without it, kernels compile from the plain headers, or report why they cannot.
    std::error_code error;
    fs::remove(headers.precompiled, error);
    for (const auto [file, content] : embedded_files()) update_file(headers.folder / file, content);
    update_file(headers.prelude, Headers::kPrelude);
    if (std::min<uint64_t>(cache_limit(), file_size_limit().value_or(RLIM_INFINITY)) < kLimitForPrecompiling)
      return;
    // Beside the entries, where it is cleared away if this process is killed.
    const RemoveOnExit work(temporary_beside(headers.folder));
    make_private_folder(work.path());
    const fs::path fresh = work.path() / headers.precompiled.filename();
    if (run(headers, {"-x", "c++-header", headers.prelude, "-o", fresh}).failed) return;
    replace_file(headers.checksum, checksum_of(fresh));
    fs::rename(fresh, headers.precompiled, error);
    if (!error) note_new_entry(headers.folder, static_cast<int64_t>(fs::file_size(headers.precompiled)));
  }

  // It throws if someone has stopped the compiler, who would not want it started again.
  ProcessResult run(const Headers& headers, const Arguments& more) const {
    Arguments arguments{compiler_, "-I", headers.folder};
    arguments.insert(arguments.end(), flags_.begin(), flags_.end());
    arguments.insert(arguments.end(), more.begin(), more.end());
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
