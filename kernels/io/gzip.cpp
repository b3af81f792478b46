// Inflates gzip members one after another. zlib's own gzread would take a damaged later member for the end
// of the file.
#include "kernels/io/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>

namespace tilewright::detail::io {
namespace {

constexpr size_t kBlockSize = size_t{1} << 16;
constexpr int kGzipWindow = MAX_WBITS + 16;  // zlib's way to ask for the gzip wrapper

}  // namespace

void GzipReader::EndInflate::operator()(z_stream* stream) const {
  inflateEnd(stream);
  delete stream;
}

GzipReader::GzipReader(const std::filesystem::path& path) : file_(path) {
  refill();
  if (!unread_.starts_with("\x1f\x8b")) return;
  stream_.reset(new z_stream{});
  if (inflateInit2(stream_.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
  output_.resize(kBlockSize);
}

std::string_view GzipReader::read() {
  if (stream_) return inflate_block();
  refill();
  return std::exchange(unread_, {});
}

void GzipReader::verify_rest() {
  while (stream_ && !inflate_block().empty()) {
  }
}

// Returns whether any input is left.
bool GzipReader::refill() {
  if (unread_.empty()) {
    input_.resize(kBlockSize);
    unread_ = {input_.data(), file_.read(input_.data(), input_.size())};
  }
  return !unread_.empty();
}

// Returns whether there is another member. Block devices and archivers pad the last with zeros.
bool GzipReader::start_member() {
  while (!in_member_ && refill()) {
    unread_.remove_prefix(std::min(unread_.find_first_not_of('\0'), unread_.size()));
    in_member_ = !unread_.empty();
  }
  inflateReset(stream_.get());
  return in_member_;
}

std::string_view GzipReader::inflate_block() {
  z_stream& stream = *stream_;
  stream.next_out = reinterpret_cast<Bytef*>(output_.data());
  stream.avail_out = kBlockSize;
  while (stream.avail_out > 0 && (in_member_ || start_member())) {
    if (!refill()) place().fail("the gzip data is cut short");
    stream.next_in = reinterpret_cast<const Bytef*>(unread_.data());
    stream.avail_in = static_cast<uInt>(unread_.size());
    const int status = inflate(&stream, Z_NO_FLUSH);
    unread_.remove_prefix(unread_.size() - stream.avail_in);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END) {
      place().fail("the gzip data is damaged: {}", stream.msg != nullptr ? stream.msg : zError(status));
    }
    in_member_ = status == Z_OK;
  }
  return {output_.data(), kBlockSize - stream.avail_out};
}

}  // namespace tilewright::detail::io
