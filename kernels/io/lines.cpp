// Inflates with zlib, decodes with iconv, and finds the ends of the lines.
#include "kernels/io/lines.hpp"

#include <cerrno>
#include <utility>

namespace tilewright::detail::io {
namespace {

using namespace std::string_view_literals;

constexpr size_t kBlockSize = size_t{1} << 16;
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

}  // namespace

LineReader::LineReader(const std::filesystem::path& path)
    : file_(path), place_(file_.place()), input_(file_.read_up_to(kBlockSize)) {
  if (input_.starts_with("\x1f\x8b")) {
    constexpr int kGzipWindowBits = 15 + 16;  // This is the widest window, and 16 asks for gzip.
    if (zlib::inflate_init(&stream_, kGzipWindowBits) != zlib::Status::Ok) throw std::bad_alloc();
    gzip_.reset(&stream_);
  }
  const std::string start = read_block();
  refuse_other_formats(start, place_);
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<intptr_t>(decoder) == -1) place_.fail("this system's iconv cannot read UTF-16");
    utf16_.reset(decoder);
  }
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

void LineReader::verify_ahead() {
  constexpr size_t kLookAhead = 8 * kLongestLine;
  if (!gzip_ || text_.size() - start_ > kLongestLine) return;
  for (size_t total = 0, size = 1; size > 0 && total < kLookAhead; total += size) size = read_block().size();
}

// Returns the next block of the content, which is empty at the end. gzread would be shorter, but it takes a
// damaged later member, or rows that were appended as text, for the end of the file.
std::string LineReader::read_block() {
  const auto has_input = [&] { return !input_.empty() || !(input_ = file_.read_up_to(kBlockSize)).empty(); };
  if (!gzip_) return has_input() ? std::exchange(input_, {}) : "";
  std::string block(kBlockSize, '\0');
  stream_.next_out = block.data();
  stream_.avail_out = kBlockSize;
  while (stream_.avail_out > 0 && has_input()) {
    // Block devices and archivers put zeros after a member.
    if (stream_.total_in == 0 && input_.erase(0, input_.find_first_not_of('\0')).empty()) continue;
    stream_.next_in = input_.data();
    stream_.avail_in = input_.size();
    const zlib::Status status = zlib::inflate(&stream_);
    input_.erase(0, input_.size() - stream_.avail_in);
    if (status != zlib::Status::Ok && status != zlib::Status::StreamEnd)
      file_.place().fail("the gzip data is damaged: {}",
                         stream_.msg != nullptr ? stream_.msg : zlib::describe(status));
    if (status == zlib::Status::StreamEnd) zlib::inflate_reset(&stream_);
  }
  if (stream_.avail_out > 0 && stream_.total_in > 0) file_.place().fail("the gzip data is cut short");
  block.resize(kBlockSize - stream_.avail_out);
  return block;
}

// Drops the lines already returned. Returns whether there was more text.
bool LineReader::refill() {
  text_.erase(0, std::exchange(start_, 0));
  for (const size_t held = text_.size(); text_.size() == held;) {
    const std::string block = read_block();
    if (block.empty() && undecoded_.empty()) return false;
    if (block.empty()) file_.place().fail("the UTF-16 text is cut short within a character");
    append(block);
  }
  return true;
}

void LineReader::append(std::string_view block) {
  (utf16_ ? undecoded_ : text_) += block;
  if (!utf16_) return;
  std::string decoded(2 * undecoded_.size(), '\0');
  char* from = undecoded_.data();
  char* to = decoded.data();
  size_t unread = undecoded_.size();
  size_t room = decoded.size();
  if (iconv(utf16_.get(), &from, &unread, &to, &room) != 0 && errno == EILSEQ)
    file_.place().fail("the UTF-16 text has an unpaired surrogate");
  text_.append(decoded.data(), to);
  undecoded_.erase(0, undecoded_.size() - unread);
}

}  // namespace tilewright::detail::io
