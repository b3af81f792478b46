// A text file as lines of UTF-8, whatever its compression, byte-order mark and line endings.
#pragma once

#include <iconv.h>

#include "kernels/io/file.hpp"
#include "tilewright/detail/zlib.hpp"

namespace tilewright::detail::io {

class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& path);

  // Returns whether there is another line. It comes without its ending, and is valid until the next call.
  bool next(std::string_view& line);
  // Returns the place of the line last returned.
  Place place() const { return place_; }
  // Throws if the next few megabytes of a gzipped file are damaged. No line can be read afterwards.
  void verify_ahead();

 private:
  std::string read_block();
  bool refill();
  void append(std::string_view block);

  InputFile file_;
  Place place_;
  std::string input_;  // These bytes are read, but not yet inflated.
  zlib::Stream stream_{};
  std::unique_ptr<zlib::Stream, decltype(&zlib::inflate_end)> gzip_{
      nullptr, zlib::inflate_end};                                       // This is null for plain text.
  std::unique_ptr<void, int (*)(iconv_t)> utf16_{nullptr, iconv_close};  // This is null for UTF-8.
  std::string undecoded_;  // A block may end within a character.
  std::string text_;
  size_t start_ = 0;           // The next line starts here in text_.
  bool after_return_ = false;  // The last line ended in CR, so an LF at start_ belongs to it.
};

}  // namespace tilewright::detail::io
