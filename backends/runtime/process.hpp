// Runs a child process, such as the compiler, and collects its output.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace tilewright::detail {

struct ProcessResult {
  bool failed;         // false also when the host program's handling of SIGCHLD hides the status
  int signal;          // the one that ended it, or 0
  std::string output;  // standard output and standard error
};

// It has started, and must be given to `finish_process`, on any thread.
struct Child {
  pid_t id;
  int output;  // the end of a pipe that reads
};

// A child in a process group of its own does not get the terminal's Ctrl-C.
Child start_process(const std::vector<std::string>& arguments, bool in_own_group);
ProcessResult finish_process(const Child& child);

// No shell is involved. An interrupt of the calling thread ends the process, and those that it has started.
ProcessResult run_process(const std::vector<std::string>& arguments);

}  // namespace tilewright::detail
