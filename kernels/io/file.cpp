// Reading bytes through the operating system.
#include "kernels/io/file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

namespace tilewright::detail::io {

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown = "'";
  for (const unsigned char byte : text.substr(0, kLongest)) {
    char escaped[sizeof "\\xff"];
    std::snprintf(escaped, sizeof escaped, byte < ' ' || byte > '~' ? "\\x%02x" : "%c", byte);
    shown += byte == '\t' ? "\\t" : escaped;
  }
  return shown + (text.size() > kLongest ? "...'" : "'");
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), std::fclose) {
  if (!file_) place().fail("cannot open: {}", std::generic_category().message(errno));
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
    if (errno != EINTR) place().fail("cannot read: {}", std::generic_category().message(errno));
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
