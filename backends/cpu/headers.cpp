#include "backends/cpu/headers.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "backends/runtime/build_lock.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/eviction.hpp"
#include "backends/runtime/process.hpp"
#include "backends/runtime/system.hpp"
#include "backends/runtime/wait_notice.hpp"
#include "tilewright/detail/zlib.hpp"

namespace tilewright::detail::cpu {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kPrelude = "#include \"backends/cpu/prelude/prelude.hpp\"\n";

constexpr int64_t kPrecompiledBytes = int64_t{80} << 20;  // roughly
// It would crowd the kernels out of a smaller cache, and be built in vain under a lower limit on files.
constexpr uint64_t kLimitForPrecompiling = uint64_t{256} << 20;

// The process in which a thread is precompiling. A forked child has no such thread.
constinit std::atomic<pid_t> precompiling = 0;

// The right to precompile, which one thread of one process has at a time. Nothing relies on it for
// correctness. Unlike flock's, a record lock is not inherited by a forked child.
class Turn {
 public:
  static std::unique_ptr<Turn> try_to_take(const fs::path& lock) {
    if (precompiling.exchange(getpid()) == getpid()) return nullptr;
    auto turn = std::make_unique<Turn>(lock);
    const bool is_taken = lockf(turn->descriptor_, F_TLOCK, 0) != 0 && (errno == EAGAIN || errno == EACCES);
    return is_taken ? nullptr : std::move(turn);
  }

  explicit Turn(const fs::path& lock) : descriptor_(open(lock.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600)) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    close(descriptor_);
    precompiling = 0;
  }

 private:
  int descriptor_;
};

std::string checksum_of(const fs::path& file) {
  return std::to_string(zlib::crc32(read_file(file).value_or("")));
}

}  // namespace

Headers::Headers(fs::path folder, std::vector<std::string> command)
    : folder_(std::move(folder)), command_(std::move(command)) {
  command_.insert(command_.end(), {"-I", folder_});
}

std::vector<std::string> Headers::prepare() {
  make_private_folder(folder_);
  note_use(folder_);
  was_precompiled_ = fs::exists(precompiled_);
  if (!was_precompiled_) {
    for (const auto [file, content] : embedded_files()) update_file(folder_ / file, content);
    update_file(prelude_, kPrelude);
    if (std::min<uint64_t>(cache_limit(), file_size_limit().value_or(RLIM_INFINITY)) >= kLimitForPrecompiling)
      start_precompiling();
  }
  std::vector<std::string> command = command_;
  command.insert(command.end(), {"-include", prelude_});
  return command;
}

void Headers::start_precompiling() const {
  std::unique_ptr<Turn> turn = Turn::try_to_take(folder_ / "lock");
  if (!turn || fs::exists(precompiled_)) return;
  note_new_entry(folder_, kPrecompiledBytes);
  // Beside the entries, where it is cleared away if this process is killed.
  auto work = std::make_unique<RemoveOnExit>(temporary_beside(folder_));
  make_private_folder(work->path());
  const fs::path fresh = work->path() / precompiled_.filename();
  std::vector<std::string> command = command_;
  command.insert(command.end(), {"-x", "c++-header", prelude_, "-o", fresh});
  // On this thread, since it reads the environment, which the program may go on to change.
  const Child compiler = start_process(command, false);
  std::atexit(await_precompiled_header);
  std::thread([*this, compiler, fresh, turn = std::move(turn), work = std::move(work)]() mutable {
    try {
      if (!finish_process(compiler).failed) {
        replace_file(checksum_, checksum_of(fresh));
        fs::rename(fresh, precompiled_);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): kernels compile without it.
    }
    work.reset();
    turn.reset();
  }).detach();
}

bool Headers::are_damaged(const std::string& log) const {
  const auto differs = [&](const EmbeddedFile& file) {
    return read_file(folder_ / file.name) != file.content;
  };
  if (read_file(prelude_) != kPrelude || std::ranges::any_of(embedded_files(), differs)) return true;
  // Clang also refuses, by name, a sound precompiled header whose sources were touched.
  return log.find(precompiled_.filename().string()) != std::string::npos ||
         (was_precompiled_ && read_file(checksum_) != checksum_of(precompiled_));
}

void Headers::discard() const {
  std::error_code ignored;
  fs::remove(precompiled_, ignored);
}

void await_precompiled_header() {
  if (precompiling != getpid()) return;
  const WaitNotice notice("precompiling a header, with which later kernels compile sooner.");
  while (precompiling == getpid()) back_off();
}

}  // namespace tilewright::detail::cpu
