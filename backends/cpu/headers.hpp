// The files in the cache that every kernel includes, and their precompiled header.
//
// Building that takes as long as three kernels do without it. So a daemon builds it, and no compile waits.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilewright::detail::cpu {

class Headers {
 public:
  // `command` is the compiler and its flags.
  Headers(std::filesystem::path folder, std::vector<std::string> command);

  // The command with the plain headers alone, which `write` makes.
  const std::vector<std::string>& plain_command() const { return command_; }
  std::vector<std::string> precompiled_command() const;

  // Those that are missing or damaged.
  void write() const;

  bool is_precompiled() const;
  void start_precompiling() const;
  void discard_precompiled() const;

 private:
  std::filesystem::path folder_;
  std::vector<std::string> command_;
  std::filesystem::path prelude_ = folder_ / "prelude.hpp";
  std::filesystem::path precompiled_ = folder_ / "prelude.hpp.gch";
};

// For the last one that this process has asked for, which would disturb a measurement.
void await_precompiled_header();

}  // namespace tilewright::detail::cpu
