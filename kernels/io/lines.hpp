// A text file as lines of UTF-8, whatever its compression, byte-order mark and line endings.
#pragma once

#include <string>
#include <string_view>

#include "kernels/io/gzip.hpp"

namespace tilewright::detail::io {

class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& path);

  // Returns whether there is another line. It comes without its ending, and is valid until the next call.
  bool next(std::string_view& line);
  // Of the line last returned.
  Place place() const { return place_; }
  // Throws if the rest of a gzipped file is damaged.
  void verify_rest() { bytes_.verify_rest(); }

 private:
  enum class Encoding { Utf8, Utf16Little, Utf16Big };

  bool refill();
  void append(std::string_view block);
  void append_utf16(std::string_view block);

  GzipReader bytes_;
  Place place_;
  Encoding encoding_ = Encoding::Utf8;
  std::string text_;
  size_t start_ = 0;             // of the next line in text_
  bool after_return_ = false;    // the last line ended in CR, so an LF here belongs to it
  char32_t high_surrogate_ = 0;  // the first half of a UTF-16 pair, until the second arrives
};

}  // namespace tilewright::detail::io
