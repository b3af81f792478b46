// Runs a child process, such as the compiler, and collects its output.
#pragma once

#include <string>
#include <vector>

namespace tilewright::detail {

struct ProcessResult {
  bool failed;         // false also when the host program's handling of SIGCHLD hides the status
  int signal;          // the one that ended it, or 0
  std::string output;  // standard output and standard error
};

// No shell is involved. An interrupt of the calling thread ends the process, and those that it has started.
ProcessResult run_process(const std::vector<std::string>& arguments);

}  // namespace tilewright::detail
