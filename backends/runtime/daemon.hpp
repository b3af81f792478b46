// Runs optional work in a process that is no child of this one, and that may outlive it. So the program's
// wait(), fork(), exec() and _exit() need not know of it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::detail {

// `script` is for the shell, and has the arguments as $1 and on. The daemon holds the lock of a file while it
// runs. Nothing is started if another holds that, or if the system refuses.
void start_daemon(const std::filesystem::path& lock, std::string_view script,
                  const std::vector<std::string>& arguments);

// Waits for the one that holds this lock, if any. An interrupt ends the wait.
void await_daemon(const std::filesystem::path& lock);

}  // namespace tilewright::detail
