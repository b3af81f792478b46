// Writes the sources of a library of kernels, for the build system to compile. cmake/tilewright-kernels.cmake
// expects these files:
//
//   table.cpp       registers all kernels when the program starts, and holds the cubins
//   TARGET_N.cpp    one of several shards of a CPU target's kernels
//   TARGET.flags    the compiler's options for those
//   include/        the headers that they need
#pragma once

#include <filesystem>

#include "backends/precompile/recorder.hpp"

namespace tilewright::detail {

class LibraryWriter {
 public:
  // `name` is an identifier that no other library has.
  LibraryWriter(std::filesystem::path folder, std::string name)
      : folder_(std::move(folder)), name_(std::move(name)) {}

  void add_cpu_target(const cpu::Target& target, const Recorder::Sources& kernels, int shards);
  void add_architecture(int architecture, const Recorder::Sources& kernels);
  void finish(Coverage coverage) const;

 private:
  // Returns the name of the kernel's code.
  std::string add_row(const std::string& target, const std::string& print);

  std::filesystem::path folder_;
  std::string name_;
  std::string declarations_;
  std::vector<std::string> rows_;
};

}  // namespace tilewright::detail
