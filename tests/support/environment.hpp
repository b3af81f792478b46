// Temporary folders, environment variables and child processes, for tests of the runtime.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>

#include "backends/runtime/process.hpp"
#include "backends/runtime/system.hpp"

namespace tilewright::testing {

class TemporaryFolder : public detail::RemoveOnExit {
 public:
  explicit TemporaryFolder(const std::string& name = "folder")
      : RemoveOnExit(detail::temporary_beside(std::filesystem::temp_directory_path() / name)) {
    detail::make_private_folder(path());
  }

  std::vector<std::filesystem::path> files_ending(std::string_view suffix) const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path())) {
      if (entry.path().string().ends_with(suffix)) files.push_back(entry.path());
    }
    return files;
  }
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name), old_(detail::environment(name)) {
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

// Runs `body` in `count` forked processes at once. Returns how many gave true.
inline int count_successes(int count, const std::function<bool()>& body) {
  std::vector<pid_t> children(count);
  for (pid_t& child : children) {
    child = fork();
    if (child != 0) continue;
    alarm(240);  // a hang becomes a failure
    try {
      _exit(body() ? 0 : 1);
    } catch (const std::exception& error) {
      detail::warn(error.what());
      _exit(2);
    }
  }
  int successes = 0;
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    successes += status == 0 ? 1 : 0;
  }
  return successes;
}

}  // namespace tilewright::testing
