#include "backends/cpu/headers.hpp"

#include <sys/resource.h>

#include "backends/runtime/daemon.hpp"
#include "backends/runtime/embedded.hpp"
#include "backends/runtime/eviction.hpp"
#include "backends/runtime/system.hpp"
#include "backends/runtime/wait_notice.hpp"
#include "tilewright/detail/fork.hpp"

namespace tilewright::detail::cpu {
namespace fs = std::filesystem;
namespace {

constexpr int64_t kPrecompiledBytes = int64_t{70} << 20;  // roughly
// It would crowd the kernels out of a smaller cache, and be built in vain under a lower limit on files.
constexpr uint64_t kLimitForPrecompiling = uint64_t{256} << 20;

// It takes the output, and then the command.
constexpr std::string_view kPrecompile = R"(out=$1; shift
[ -e "$out" ] || { "$@" -o "$out.part" && command -p mv "$out.part" "$out" || command -p rm -f "$out.part"; })";

struct LastDaemon {
  ForkSafeMutex mutex;
  fs::path lock;
};

LastDaemon& last_daemon() {
  static auto* const last = new LastDaemon;
  return *last;
}

}  // namespace

Headers::Headers(fs::path folder, std::vector<std::string> command)
    : folder_(std::move(folder)), command_(std::move(command)) {
  command_.insert(command_.end(), {"-I", folder_});
  make_private_folder(folder_);
  note_use(folder_);
}

std::vector<std::string> Headers::precompiled_command() const {
  std::vector<std::string> command = command_;
  command.insert(command.end(), {"-include", prelude_});
  return command;
}

void Headers::write() const {
  update_file(prelude_, "#include \"backends/cpu/prelude/prelude.hpp\"\n");
  for (const auto [file, content] : embedded_files()) update_file(folder_ / file, content);
}

bool Headers::is_precompiled() const { return fs::exists(precompiled_); }

void Headers::start_precompiling() const {
  if (std::min<uint64_t>(cache_limit(), file_size_limit().value_or(RLIM_INFINITY)) < kLimitForPrecompiling)
    return;
  std::vector<std::string> arguments{precompiled_};
  arguments.insert(arguments.end(), command_.begin(), command_.end());
  arguments.insert(arguments.end(), {"-x", "c++-header", prelude_});
  start_daemon(folder_ / "lock", kPrecompile, arguments);
  note_new_entry(folder_, kPrecompiledBytes);
  const std::lock_guard guard(last_daemon().mutex);
  last_daemon().lock = folder_ / "lock";
}

void Headers::discard_precompiled() const {
  std::error_code ignored;
  fs::remove(precompiled_, ignored);
}

void await_precompiled_header() {
  const fs::path lock = [] {
    const std::lock_guard guard(last_daemon().mutex);
    return last_daemon().lock;
  }();
  if (lock.empty()) return;
  const WaitNotice notice("precompiling a header, with which later kernels compile sooner.");
  await_daemon(lock);
}

}  // namespace tilewright::detail::cpu
