// The C++ that a kernel becomes on the CPU, by way of TILEWRIGHT_DUMP.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

namespace examples {

// While it lives, TILEWRIGHT_DUMP names a temporary folder.
class DumpFolder {
 public:
  DumpFolder() {
    if (mkdtemp(path_.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), "cannot create " + path_);
    if (const char* value = std::getenv(kVariable)) old_value_ = value;
    setenv(kVariable, path_.c_str(), 1);
  }
  DumpFolder(const DumpFolder&) = delete;
  DumpFolder& operator=(const DumpFolder&) = delete;
  ~DumpFolder() {
    old_value_ ? setenv(kVariable, old_value_->c_str(), 1) : unsetenv(kVariable);
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  static constexpr const char* kVariable = "TILEWRIGHT_DUMP";

  std::string path_ = std::filesystem::temp_directory_path() / "tilewright-dump-XXXXXX";
  std::optional<std::string> old_value_;
};

// Its lines. Only a kernel's first launch on the CPU generates source, so `launch` must be that one.
inline std::vector<std::string> generated_source(const std::function<void()>& launch) {
  const DumpFolder folder;
  launch();
  std::vector<std::string> lines;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    if (entry.path().extension() != ".cpp") continue;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) lines.push_back(line);
  }
  return lines;
}

}  // namespace examples
