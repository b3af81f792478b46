// Decodes text and finds the ends of its lines.
#include "kernels/io/lines.hpp"

#include <algorithm>
#include <utility>

namespace tilewright::detail::io {
namespace {

using namespace std::string_view_literals;

constexpr size_t kLongestLine = size_t{1} << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

void refuse_other_formats(std::string_view start, const Place& place) {
  constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
      {"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"},
      {"BZh91AY&SY", "compressed with bzip2; unpack it, or use gzip"},
      {"\xfd\x37zXZ", "compressed with xz; unpack it, or use gzip"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
      {"\x1f\x8b", "gzipped twice; unpack it once"},
      {"\x93NUMPY", "a NumPy array, not an edge list or a MatrixMarket file"},
      {"\xff\xfe\0\0"sv, "UTF-32 text; save it as UTF-8"},
      {"\0\0\xfe\xff"sv, "UTF-32 text; save it as UTF-8"},
      {"version https://git-lfs", "a Git LFS pointer; fetch its content with git lfs pull"},
  };
  for (const auto& [signature, what] : kSignatures) {
    if (start.starts_with(signature)) place.fail("the file is {}", what);
  }
  constexpr size_t kTarSignatureAt = 257;
  if (start.find("\0ustar"sv) == kTarSignatureAt - 1) place.fail("the file is a tar archive; unpack it");
}

void append_utf8(std::string& text, char32_t code) {
  constexpr char32_t kLeads[] = {0x00, 0xc0, 0xe0, 0xf0};
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[tail] | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& path) : bytes_(path), place_(bytes_.place()) {
  const std::string_view start = bytes_.read();
  refuse_other_formats(start, place_);
  if (start.starts_with("\xff\xfe")) encoding_ = Encoding::Utf16Little;
  if (start.starts_with("\xfe\xff")) encoding_ = Encoding::Utf16Big;
  append(start);
}

bool LineReader::next(std::string_view& line) {
  if (start_ == text_.size() && !refill()) return false;
  if (after_return_ && text_[start_] == '\n' && ++start_ == text_.size() && !refill()) return false;
  ++place_.line;

  size_t length = 0;
  do {
    // A string ends in NUL, which stops the scan without a test of the bound.
    const char* first = text_.c_str() + start_;
    while (first[length] != '\n' && first[length] != '\r' && first[length] != '\0') ++length;
    if (length > kLongestLine) place_.fail("the line is longer than {} bytes", kLongestLine);
  } while (start_ + length == text_.size() && refill());

  line = {text_.data() + start_, length};
  start_ += length;
  if (start_ < text_.size()) {
    if (text_[start_] == '\0') {
      place_.fail("found a NUL byte: the file is binary, damaged, or UTF-16 without a byte-order mark");
    }
    after_return_ = text_[start_++] == '\r';
  }
  // On any line, because joining files leaves their marks in the middle.
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return true;
}

// Drops the lines already returned. Returns whether there was more text.
bool LineReader::refill() {
  text_.erase(0, std::exchange(start_, 0));
  const size_t held = text_.size();
  while (text_.size() == held) {
    const std::string_view block = bytes_.read();
    if (block.empty()) {
      if (high_surrogate_ != 0) bytes_.place().fail("the UTF-16 text is cut short within a character");
      return false;
    }
    append(block);
  }
  return true;
}

void LineReader::append(std::string_view block) {
  if (encoding_ == Encoding::Utf8) {
    text_.append(block);
  } else {
    append_utf16(block);
  }
}

void LineReader::append_utf16(std::string_view block) {
  // Only the last block can have an odd size.
  if (block.size() % 2 != 0) bytes_.place().fail("the UTF-16 text is cut short within a character");
  const size_t high_byte = encoding_ == Encoding::Utf16Little ? 1 : 0;
  for (size_t i = 0; i < block.size(); i += 2) {
    const char32_t unit =
        static_cast<uint8_t>(block[i + high_byte]) << 8 | static_cast<uint8_t>(block[i + 1 - high_byte]);
    const bool is_high = (unit & 0xfc00) == 0xd800;
    const bool is_low = (unit & 0xfc00) == 0xdc00;
    if (is_low != (high_surrogate_ != 0)) bytes_.place().fail("the UTF-16 text has an unpaired surrogate");
    if (is_low) {
      append_utf8(text_, 0x10000 + ((high_surrogate_ & 0x3ff) << 10 | (unit & 0x3ff)));
    } else if (!is_high) {
      append_utf8(text_, unit);
    }
    high_surrogate_ = is_high ? unit : 0;
  }
}

}  // namespace tilewright::detail::io
