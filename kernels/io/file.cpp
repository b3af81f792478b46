// Reading and writing bytes through the operating system.
#include "kernels/io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <system_error>

namespace tilewright::detail::io {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

// N, if `path` is another name for this process's descriptor N.
std::optional<int> own_descriptor(const fs::path& path) {
  std::error_code ignored;
  if (!fs::equivalent(path.parent_path(), "/proc/self/fd", ignored)) return std::nullopt;
  const std::string name = path.filename().string();
  int descriptor = -1;
  std::from_chars(name.data(), name.data() + name.size(), descriptor);
  return descriptor;
}

// Unlike fs::canonical, follows a link to a file that does not exist yet, and stops at a descriptor.
fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;  // the kernel's limit, so that a loop is left for stat to report
  for (int links = 0; links < kMaxLinks && !own_descriptor(path); ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

// An open destination. Until `finish` succeeds, a file that it is to replace is untouched.
class OutputFile {
 public:
  explicit OutputFile(const fs::path& path) : place_{&path}, target_(follow_links(path)) {
    struct stat status {};
    if (const std::optional<int> descriptor = own_descriptor(target_)) {
      // Opening it anew would lose the position at which the shell, or earlier output, left it.
      descriptor_ = fcntl(*descriptor, F_DUPFD_CLOEXEC, 0);
    } else if (stat(path.c_str(), &status) != 0) {
      check(errno == ENOENT);
      create_temporary(DEFFILEMODE);
    } else if (S_ISREG(status.st_mode)) {
      // A rename asks only the folder, and would overrule a read-only file.
      check(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
      create_temporary(status.st_mode & ACCESSPERMS);
      // Undoes the umask. A file system without permissions refuses, which does no harm.
      if (descriptor_ >= 0) fchmod(descriptor_, status.st_mode & ACCESSPERMS);
    } else {
      descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
    }
    check(descriptor_ >= 0);
  }

  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  ~OutputFile() {
    close(descriptor_);
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
      check(count >= 0 || errno == EINTR);
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }

  void finish() {
    if (temporary_.empty()) return;
    // Some file systems report a full disk only here.
    check(fsync(descriptor_) == 0);
    check(rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
  }

 private:
  // Beside the target, because a rename cannot cross file systems.
  void create_temporary(mode_t mode) {
    static std::atomic<uint64_t> serial = 0;
    do {
      temporary_ = target_.parent_path() / format(".tilewright-{}-{}.tmp", getpid(), serial++);
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (descriptor_ < 0 && errno == EEXIST);
  }

  void check(bool succeeded) const {
    if (!succeeded) place_.fail("cannot write: {}", last_error());
  }

  Place place_;
  fs::path target_;
  fs::path temporary_;  // empty when writing in place
  int descriptor_ = -1;
};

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

void write_file(const fs::path& path, std::string_view head, std::string_view body) {
  OutputFile file(path);
  file.write(head);
  file.write(body);
  file.finish();
}

}  // namespace tilewright::detail::io
