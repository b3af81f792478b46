#include "backends/runtime/daemon.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/runtime/build_lock.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace fs = std::filesystem;
namespace {

// It lasts until the last copy of its descriptor is closed, so no fork may take one by chance.
class InheritedLock {
 public:
  InheritedLock(const fs::path& file, int kind)
      : descriptor_(open(file.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600)),
        error_(flock(descriptor_, kind | LOCK_NB) == 0 ? 0 : errno) {}
  InheritedLock(const InheritedLock&) = delete;
  InheritedLock& operator=(const InheritedLock&) = delete;
  ~InheritedLock() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  int error() const { return error_; }

 private:
  DeferFork no_fork_;
  int descriptor_;
  int error_;
};

}  // namespace

void start_daemon(const fs::path& lock, std::string_view script, const std::vector<std::string>& arguments) {
  const InheritedLock held(lock, LOCK_EX);
  if (held.error() != 0) return;
  std::string in_background = format("({}) &", script);
  std::vector<const char*> argv{"/bin/sh", "-c", in_background.c_str(), "tilewright"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  argv.push_back(nullptr);

  // Its standard output is the lock, and it keeps none of the program's pipes or sockets open.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, held.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::error_code error;
  for (fs::directory_iterator file("/proc/self/fd", error), end; !error && file != end;
       file.increment(error)) {
    if (const int descriptor = std::stoi(file->path().filename()); descriptor > STDERR_FILENO)
      posix_spawn_file_actions_addclose(&actions, descriptor);
  }
  pid_t shell = 0;
  if (posix_spawn(&shell, argv[0], &actions, nullptr, const_cast<char**>(argv.data()), environ) == 0) {
    while (waitpid(shell, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  posix_spawn_file_actions_destroy(&actions);
}

void await_daemon(const fs::path& lock) {
  while (InheritedLock(lock, LOCK_SH).error() == EWOULDBLOCK) back_off();
}

}  // namespace tilewright::detail
