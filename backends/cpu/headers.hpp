// The files in the cache that every kernel includes, and their precompiled header.
//
// Building that takes as long as three kernels do without it. So it is built in the background, and no
// compile waits for it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilewright::detail::cpu {

class Headers {
 public:
  // `command` is the compiler and its flags.
  Headers(std::filesystem::path folder, std::vector<std::string> command);

  // Writes them if need be, and returns the command with them included.
  std::vector<std::string> prepare();

  // Whether they are why a compile has failed, with this log.
  bool are_damaged(const std::string& log) const;

  // The next `prepare` writes them anew.
  void discard() const;

 private:
  void start_precompiling() const;

  std::filesystem::path folder_;
  std::vector<std::string> command_;
  std::filesystem::path prelude_ = folder_ / "prelude.hpp";
  std::filesystem::path precompiled_ = folder_ / "prelude.hpp.gch";
  std::filesystem::path checksum_ = folder_ / "checksum";  // of the precompiled header
  bool was_precompiled_ = false;
};

// A process does this when it exits. Otherwise short ones would never get a precompiled header.
void await_precompiled_header();

}  // namespace tilewright::detail::cpu
