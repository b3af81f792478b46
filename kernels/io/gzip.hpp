// The content of a file that may be gzipped. It comes from zlib's inflate, because gzread takes a damaged
// later member, or rows that were appended as text, for the end of the file.
#pragma once

#include <zlib.h>

#include <string>

#include "kernels/io/file.hpp"

namespace tilewright::detail::io {

class GzipReader {
 public:
  explicit GzipReader(const std::filesystem::path& path);
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  ~GzipReader() { inflateEnd(&stream_); }

  Place place() const { return file_.place(); }
  bool is_gzipped() const { return stream_.state != nullptr; }
  // Returns the next block of the content, which is empty at the end.
  std::string read();

 private:
  bool has_input();

  InputFile file_;
  std::string input_;  // These bytes are read, but not yet inflated.
  z_stream stream_{};
};

}  // namespace tilewright::detail::io
