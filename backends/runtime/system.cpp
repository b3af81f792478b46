#include "backends/runtime/system.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <random>
#include <set>
#include <sstream>

#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kTemporaryPrefix = "tilewright-tmp-";

// Reads to the end, and closes the descriptor.
std::optional<std::string> drain(int descriptor) {
  std::string content;
  std::array<char, 1 << 14> chunk{};
  ssize_t count = 0;
  while ((count = read(descriptor, chunk.data(), chunk.size())) > 0 || (count < 0 && errno == EINTR)) {
    content.append(chunk.data(), std::max<ssize_t>(count, 0));
  }
  close(descriptor);
  return count == 0 ? std::optional(std::move(content)) : std::nullopt;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

void warn(const std::string& message) {
  static std::mutex mutex;
  static auto* const printed = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (printed->insert(message).second) std::fprintf(stderr, "tilewright: %s\n", message.c_str());
}

std::optional<std::string> read_file(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  return descriptor < 0 ? std::nullopt : drain(descriptor);
}

fs::path temporary_beside(const fs::path& path) {
  std::random_device random;  // process ids repeat between the machines and containers that share a folder
  return path.parent_path() /
         format("{}{}{}-{}", kTemporaryPrefix, random(), random(), path.filename().string());
}

bool is_temporary(const fs::path& path) { return path.filename().string().starts_with(kTemporaryPrefix); }

void update_file(const fs::path& path, std::string_view content) {
  if (read_file(path) == content) return;
  fs::create_directories(path.parent_path());
  replace_file(path, content);
}

void make_private_folder(const fs::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    fail(ErrorKind::File, "cannot create {}: {}", path.string(), std::strerror(errno));
}

RemoveOnExit::~RemoveOnExit() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::optional<fs::path> find_program(const std::string& name) {
  std::error_code ignored;
  const auto runs = [&](const fs::path& path) {
    return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path, ignored);
  };
  if (name.find('/') != std::string::npos) return runs(name) ? std::optional<fs::path>(name) : std::nullopt;
  std::istringstream folders(environment("PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty() && runs(fs::path(folder) / name)) return fs::path(folder) / name;
  }
  return std::nullopt;
}

ProcessResult run_process(const std::vector<std::string>& arguments) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0) {
    fail(ErrorKind::System, "cannot start {}: {}", arguments[0], std::strerror(errno));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe[1]);
  std::string output = drain(pipe[0]).value_or("");
  if (error != 0) fail(ErrorKind::System, "cannot start {}: {}", arguments[0], std::strerror(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {status != 0, std::move(output)};
}

}  // namespace tilewright::detail
