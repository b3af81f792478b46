#include "backends/runtime/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/interrupt.hpp"

namespace tilewright::detail {
namespace {

constexpr int kPollMilliseconds = 100;

struct Child {
  pid_t id;
  int output;  // the end of a pipe that reads
};

// A child in a process group of its own does not get the terminal's Ctrl-C.
Child spawn(const std::vector<std::string>& arguments, bool in_own_group) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  // A process forked meanwhile would hold the end that writes, and the output would never end.
  const DeferFork no_fork;
  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0)
    fail(ErrorKind::System, "cannot start {}: {}", arguments[0], std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (in_own_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t id = 0;
  const int error = posix_spawn(&id, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe[1]);
  if (error == 0) return {id, pipe[0]};
  close(pipe[0]);
  fail(ErrorKind::System, "cannot start {}: {}", arguments[0], std::strerror(error));
}

std::string read_output(const Child& child) {
  std::string output;
  std::array<char, 1 << 14> chunk{};
  while (true) {
    pollfd wanted{child.output, POLLIN, 0};
    const bool is_ready = poll(&wanted, 1, kPollMilliseconds) > 0;
    check_interrupt();
    if (!is_ready) continue;
    const ssize_t count = read(child.output, chunk.data(), chunk.size());
    if (count <= 0) return output;
    output.append(chunk.data(), count);
  }
}

// A compiler gets a moment to remove its temporary files. The pipe hangs up when the whole group has ended.
void kill_group(const Child& child) {
  kill(-child.id, SIGTERM);
  pollfd hang_up{child.output, 0, 0};
  if (poll(&hang_up, 1, kPollMilliseconds) <= 0) kill(-child.id, SIGKILL);
}

// Returns the child's status.
int reap(const Child& child) {
  close(child.output);
  int status = 0;
  while (waitpid(child.id, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

ProcessResult run_process(const std::vector<std::string>& arguments) {
  // Where the host handles interrupts, it decides whether Ctrl-C ends the child.
  const Child child = spawn(arguments, is_interruptible());
  std::string output;
  try {
    output = read_output(child);
  } catch (...) {
    kill_group(child);
    reap(child);
    throw;
  }
  const int status = reap(child);
  return {status != 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0, std::move(output)};
}

}  // namespace tilewright::detail
