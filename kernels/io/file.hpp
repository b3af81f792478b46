// Files as bytes, and the form that every message about a file takes.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>

#include "tilewright/detail/format.hpp"

namespace tilewright::detail::io {

// A file, or a line of it. The path is borrowed.
struct Place {
  const std::filesystem::path* path;
  int64_t line = 0;  // from 1; 0 stands for the whole file

  // Throws "graph.txt:17: cause".
  template <class... Values>
  [[noreturn, gnu::cold]] void fail(std::string_view cause, const Values&... values) const {
    detail::fail(ErrorKind::File, "{}{}: {}", path->string(), line > 0 ? detail::format(":{}", line) : "",
                 detail::format(cause, values...));
  }
};

// A line, or a part of one, that is kept for a later message.
struct Line {
  std::string text;
  Place place;
};

// Text from a file, made fit for a message: in quotes, short, and with every byte visible.
std::string excerpt(std::string_view text);

// Reads forwards only, so that pipes work too.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  Place place() const { return {&path_}; }
  // The bytes not yet read. Only a regular file knows.
  std::optional<uint64_t> remaining() const;
  // Returns less than `size` only at the end of the file.
  size_t read(void* to, size_t size);
  // Allocates for what arrives, not for `limit`, which may be a file's own claim.
  std::string read_up_to(uint64_t limit);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace tilewright::detail::io
