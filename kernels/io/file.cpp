// Reading bytes through the operating system.
#include "kernels/io/file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace tilewright::detail::io {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string shown = "'";
  for (const char c : text.substr(0, kLongest)) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\t') {
      shown += "\\t";
    } else if (byte < ' ' || byte > '~') {
      shown += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    } else {
      shown += c;
    }
  }
  return shown + (text.size() > kLongest ? "...'" : "'");
}

InputFile::InputFile(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  if (!file_) place().fail("cannot open: {}", last_error());
}

std::optional<uint64_t> InputFile::remaining() const {
  struct stat status {};
  if (fstat(fileno(file_.get()), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::max<off_t>(status.st_size - ftello(file_.get()), 0);
}

size_t InputFile::read(void* to, size_t size) {
  size_t count = 0;
  while (count < size && std::feof(file_.get()) == 0) {
    count += std::fread(static_cast<char*>(to) + count, 1, size - count, file_.get());
    if (std::ferror(file_.get()) == 0) continue;
    if (errno != EINTR) place().fail("cannot read: {}", last_error());
    std::clearerr(file_.get());
  }
  return count;
}

std::string InputFile::read_up_to(uint64_t limit) {
  constexpr uint64_t kStep = uint64_t{1} << 16;
  std::string bytes;
  while (bytes.size() < limit && std::feof(file_.get()) == 0) {
    const size_t held = bytes.size();
    bytes.resize(held + std::min(kStep, limit - held));
    bytes.resize(held + read(bytes.data() + held, bytes.size() - held));
  }
  return bytes;
}

}  // namespace tilewright::detail::io
