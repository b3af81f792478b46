#include "kernels/io/gzip.hpp"

#include <new>
#include <utility>

namespace tilewright::detail::io {

constexpr size_t kBlockSize = size_t{1} << 16;

GzipReader::GzipReader(const std::filesystem::path& path) : file_(path) {
  constexpr int kGzipWrapper = 16;
  if (has_input() && input_.starts_with("\x1f\x8b") &&
      inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK)
    throw std::bad_alloc();
}

bool GzipReader::has_input() {
  if (input_.empty()) input_ = file_.read_up_to(kBlockSize);
  return !input_.empty();
}

std::string GzipReader::read() {
  if (!is_gzipped()) return has_input() ? std::exchange(input_, {}) : "";
  std::string block(kBlockSize, '\0');
  stream_.next_out = reinterpret_cast<Bytef*>(block.data());
  stream_.avail_out = kBlockSize;
  while (stream_.avail_out > 0 && has_input()) {
    // Block devices and archivers put zeros after a member.
    if (stream_.total_in == 0 && input_.erase(0, input_.find_first_not_of('\0')).empty()) continue;
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = input_.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input_.erase(0, input_.size() - stream_.avail_in);
    if (status == Z_STREAM_END) {
      inflateReset(&stream_);
    } else if (status != Z_OK) {
      place().fail("the gzip data is damaged: {}", stream_.msg != nullptr ? stream_.msg : zError(status));
    }
  }
  if (stream_.avail_out > 0 && stream_.total_in > 0) place().fail("the gzip data is cut short");
  block.resize(kBlockSize - stream_.avail_out);
  return block;
}

}  // namespace tilewright::detail::io
