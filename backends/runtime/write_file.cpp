// The atomic file writer: it writes a temporary file beside the target, and renames it.
#include "tilewright/detail/write_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <optional>
#include <system_error>
#include <utility>

#include "backends/runtime/system.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace fs = std::filesystem;
namespace {

// Returns N if `path` is another name for this process's descriptor N.
std::optional<int> own_descriptor(const fs::path& path) {
  std::error_code ignored;
  if (!fs::equivalent(path.parent_path(), "/proc/self/fd", ignored)) return std::nullopt;
  const std::string name = path.filename().string();
  int descriptor = -1;
  std::from_chars(name.data(), name.data() + name.size(), descriptor);
  return descriptor;
}

// Unlike fs::canonical, this follows a link to a file that does not exist yet, and stops at a descriptor.
fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;  // Linux has the same limit, so a loop is left for stat to report.
  for (int links = 0; links < kMaxLinks && !own_descriptor(path); ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

// An open destination. A file that it is to replace is untouched until `commit` succeeds.
class OutputFile {
 public:
  // Error messages call the file `name`.
  explicit OutputFile(fs::path name) : name_(std::move(name)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  ~OutputFile() {
    if (descriptor_ >= 0) close(descriptor_);
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  void adopt(int descriptor) {
    check(descriptor >= 0);
    descriptor_ = descriptor;
  }

  // The temporary file stands beside `target`, because a rename cannot cross file systems. Its name leaves
  // out the target's, which may be as long as a name can be.
  void open_replacement(const fs::path& target, mode_t mode) {
    target_ = target;
    temporary_ = temporary_beside(target.parent_path() / "file");
    adopt(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  }

  // A file system without permissions refuses this, which does no harm.
  void set_mode(mode_t mode) const { fchmod(descriptor_, mode); }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
      check(count >= 0 || errno == EINTR);
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }

  void sync() const { check(temporary_.empty() || fsync(descriptor_) == 0); }

  void commit() {
    check(close(std::exchange(descriptor_, -1)) == 0);
    check(temporary_.empty() || rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
  }

  void check(bool succeeded) const {
    if (succeeded) return;
    const std::string cause = std::generic_category().message(errno);
    fail(ErrorKind::File, "{}: cannot write: {}", name_.string(), cause);
  }

 private:
  fs::path name_;
  fs::path target_;
  fs::path temporary_;  // This is empty for a file that is written in place.
  int descriptor_ = -1;
};

}  // namespace

void replace_file(const fs::path& path, std::string_view content, fs::perms permissions) {
  OutputFile file(path);
  file.open_replacement(path, static_cast<mode_t>(permissions));
  file.write(content);
  file.commit();
}

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  OutputFile file(path);
  const fs::path target = follow_links(path);
  struct stat status {};
  if (const std::optional<int> descriptor = own_descriptor(target)) {
    // Opening it anew would lose the position at which the shell, or earlier output, left it.
    file.adopt(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0));
  } else if (stat(path.c_str(), &status) != 0) {
    file.check(errno == ENOENT);
    file.open_replacement(target, DEFFILEMODE);
  } else if (S_ISREG(status.st_mode)) {
    // A rename asks only the folder, and would overrule a read-only file.
    file.check(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
    file.open_replacement(target, status.st_mode & ACCESSPERMS);
    file.set_mode(status.st_mode & ACCESSPERMS);  // This undoes the umask.
  } else {
    file.adopt(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  }
  for (const std::string_view part : parts) file.write(part);
  file.sync();
  file.commit();
}

}  // namespace tilewright::detail
