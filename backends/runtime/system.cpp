#include "backends/runtime/system.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <set>
#include <sstream>

#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kTemporaryPrefix = "tilewright-tmp-";

// Reads to the end, and closes the descriptor.
std::optional<std::string> read_all(int descriptor) {
  std::string content;
  std::array<char, 1 << 14> chunk{};
  ssize_t count = 0;
  while ((count = read(descriptor, chunk.data(), chunk.size())) > 0 || (count < 0 && errno == EINTR)) {
    content.append(chunk.data(), std::max<ssize_t>(count, 0));
  }
  close(descriptor);
  return count == 0 ? std::optional(std::move(content)) : std::nullopt;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

void warn(const std::string& message) {
  static ForkSafeMutex mutex;
  static auto* const printed = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (printed->insert(message).second) std::fprintf(stderr, "tilewright: %s\n", message.c_str());
}

std::optional<std::string> read_file(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  return descriptor < 0 ? std::nullopt : read_all(descriptor);
}

std::optional<uint64_t> file_size_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

fs::path temporary_beside(const fs::path& path) {
  std::random_device random;  // process ids repeat between the machines and containers that share a folder
  return path.parent_path() /
         format("{}{}{}-{}", kTemporaryPrefix, random(), random(), path.filename().string());
}

bool is_temporary(const fs::path& path) { return path.filename().string().starts_with(kTemporaryPrefix); }

void update_file(const fs::path& path, std::string_view content) {
  if (read_file(path) == content) return;
  fs::create_directories(path.parent_path());
  replace_file(path, content);
}

void make_private_folder(const fs::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    fail(ErrorKind::File, "cannot create {}: {}", path.string(), std::strerror(errno));
}

RemoveOnExit::~RemoveOnExit() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::optional<fs::path> find_program(const std::string& name) {
  std::error_code ignored;
  const auto runs = [&](const fs::path& path) {
    return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path, ignored);
  };
  if (name.find('/') != std::string::npos) return runs(name) ? std::optional<fs::path>(name) : std::nullopt;
  std::istringstream folders(environment("PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty() && runs(fs::path(folder) / name)) return fs::path(folder) / name;
  }
  return std::nullopt;
}

}  // namespace tilewright::detail
