// The content of a file that may be gzipped.
#pragma once

#include <memory>
#include <string>

#include "kernels/io/file.hpp"

struct z_stream_s;

namespace tilewright::detail::io {

class GzipReader {
 public:
  explicit GzipReader(const std::filesystem::path& path);

  Place place() const { return file_.place(); }
  // The next stretch of content, valid until the next call. Only the last is short, and then it is empty.
  std::string_view read();
  // Throws if the rest of a gzipped file is damaged.
  void verify_rest();

 private:
  struct EndInflate {
    void operator()(z_stream_s* stream) const;
  };

  bool refill();
  bool start_member();
  std::string_view inflate_block();

  InputFile file_;
  std::string input_;
  std::string_view unread_;  // the end of input_
  std::string output_;
  std::unique_ptr<z_stream_s, EndInflate> stream_;  // null unless the file is gzipped
  bool in_member_ = false;
};

}  // namespace tilewright::detail::io
