// What the runtime needs from the operating system: variables, warnings and whole files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tilewright/detail/write_file.hpp"

namespace tilewright::detail {

// An empty variable counts as unset.
std::optional<std::string> environment(const char* name);

// Prints each distinct message once, to standard error.
void warn(const std::string& message);

std::optional<std::string> read_file(const std::filesystem::path& path);

// The limit of `ulimit -f`, in bytes.
std::optional<uint64_t> file_size_limit();

// A name beside `path` that no other thread or process uses.
std::filesystem::path temporary_beside(const std::filesystem::path& path);
bool is_temporary(const std::filesystem::path& path);

// Calls replace_file after creating the folders. A file with this content is left alone, and keeps its time.
void update_file(const std::filesystem::path& path, std::string_view content);

// One that only this user can enter. It may be there already.
void make_private_folder(const std::filesystem::path& path);

// Removes a file or a folder at the end of a scope.
class RemoveOnExit {
 public:
  explicit RemoveOnExit(std::filesystem::path path) : path_(std::move(path)) {}
  RemoveOnExit(const RemoveOnExit&) = delete;
  RemoveOnExit& operator=(const RemoveOnExit&) = delete;
  ~RemoveOnExit();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// `name` itself if it has a slash, else the first match on the PATH; only if that can be executed.
std::optional<std::filesystem::path> find_program(const std::string& name);

}  // namespace tilewright::detail
