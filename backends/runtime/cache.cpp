#include "backends/runtime/cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "backends/runtime/eviction.hpp"
#include "backends/runtime/system.hpp"
#include "backends/runtime/wait_notice.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/zlib.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace fs = std::filesystem;
namespace {

std::atomic<int64_t> compiled_count{0};
std::atomic<int64_t> loaded_count{0};
std::atomic<int64_t> tuned_count{0};

struct Trailer {
  uint64_t code_size;
  uint64_t key_size;
  uint64_t checksum;  // of the code
};

std::string suffix_for(std::string_view code, const std::string& key) {
  const Trailer trailer{code.size(), key.size(), zlib::crc32(code)};
  return key + std::string(reinterpret_cast<const char*>(&trailer), sizeof trailer);
}

std::optional<std::string> read_entry(const fs::path& file, const std::string& key) {
  const std::string content = read_file(file).value_or("");
  if (content.size() <= key.size() + sizeof(Trailer)) return std::nullopt;
  std::string code = content.substr(0, content.size() - key.size() - sizeof(Trailer));
  return content.ends_with(suffix_for(code, key)) ? std::optional(std::move(code)) : std::nullopt;
}

// Creates the folder if need be, and returns what is wrong with it.
std::optional<std::string> prepare(const fs::path& folder) {
  std::error_code error;
  // It is private from its first moment, or another process would refuse it. The dot drops a last slash.
  fs::create_directories((fs::absolute(folder, error) / ".").lexically_normal().parent_path().parent_path(),
                         error);
  if (error) return error.message();
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) return std::strerror(errno);
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0 || access(folder.c_str(), R_OK | W_OK | X_OK) != 0)
    return std::strerror(errno);
  // The cache holds code that gets loaded.
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return "other users can write to it";
  // Only a write finds out about a full disk, or a file system that refuses even root.
  try {
    replace_file(RemoveOnExit(temporary_beside(folder / "probe")).path(), "probe");
  } catch (const Error&) {
    return "files cannot be written there";
  }
  return std::nullopt;
}

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(environment("TMPDIR").value_or("/tmp") + "/tilewright-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      fail(ErrorKind::System,
           "no folder for compiled kernels: cannot create {}: {}; set TILEWRIGHT_CACHE_DIR", path_,
           std::strerror(errno));
    }
  }

  ~TemporaryFolder() {
    std::error_code ignored;
    if (getpid() == owner_) fs::remove_all(path_, ignored);  // not when a forked child exits
  }

  fs::path path() const { return fs::absolute(path_); }

 private:
  std::string path_;
  pid_t owner_ = getpid();
};

std::optional<fs::path> configured_folder() {
  if (const auto folder = environment("TILEWRIGHT_CACHE_DIR")) return *folder;
  if (const auto folder = environment("XDG_CACHE_HOME")) return fs::path(*folder) / "tilewright";
  if (const auto folder = environment("HOME")) return fs::path(*folder) / ".cache" / "tilewright";
  return std::nullopt;
}

// Also returns whether it was made.
std::pair<CacheEntry, bool> find_or_make(std::string_view name, std::string_view extension,
                                         const std::string& key, const std::function<std::string()>& make) {
  cache_limit();  // so that a bad one is named at every call, and not only at those that store
  fs::path file = cache_folder() / format("{}-{}.{}", safe_name(name), short_hash(key), extension);
  if (std::optional<std::string> code = read_entry(file, key)) {
    note_use(file);
    return {{std::move(*code), std::move(file)}, false};
  }
  std::string code = make();
  try {
    const std::string content = code + suffix_for(code, key);
    replace_file(file, content, fs::perms::owner_read | fs::perms::owner_write);
    note_new_entry(file, std::ssize(content));
  } catch (const Error& error) {
    warn(format("{}. The kernel runs, but is not cached.", error.what()));
    file.clear();
  }
  return {{std::move(code), std::move(file)}, true};
}

}  // namespace

fs::path cache_folder() {
  const std::optional<fs::path> folder = configured_folder();
  const std::optional<std::string> fault = folder ? prepare(*folder) : "HOME is not set";
  if (folder && !fault) return fs::absolute(*folder);
  warn(
      format("cannot use the kernel cache {}: {}. Kernels are compiled anew in a temporary folder; set "
             "TILEWRIGHT_CACHE_DIR to keep them.",
             folder.value_or("~/.cache/tilewright").string(), fault.value_or("")));
  static const TemporaryFolder temporary;
  return temporary.path();
}

std::string short_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  std::string digits;
  for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[(hash >> shift) & 15];
  return digits;
}

std::string without_comments(std::string_view source) {
  std::string code;
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    code.append(line.substr(0, line.find("//"))) += '\n';
    source.remove_prefix(std::min(line.size() + 1, source.size()));
  }
  return code;
}

std::string safe_name(std::string_view text) {
  std::string name(text.substr(0, 64));
  for (char& c : name) {
    const bool is_plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (!is_plain) c = '_';
  }
  return name;
}

CacheEntry find_or_compile(std::string_view name, const std::string& key,
                           const std::function<std::string()>& compile) {
  auto [entry, is_new] = find_or_make(name, "kernel", key, [&] {
    const WaitNotice notice(format(
        "compiling {}. Each kernel is compiled on first use, and later runs find it in the cache.", name));
    return compile();
  });
  ++(is_new ? compiled_count : loaded_count);
  return entry;
}

std::string find_or_tune(std::string_view name, const std::string& key,
                         const std::function<std::string()>& search) {
  auto [entry, is_new] = find_or_make(name, "tuning", key, search);
  if (is_new) ++tuned_count;
  return entry.code;
}

}  // namespace tilewright::detail

tilewright::CompileStats tilewright::compile_stats() {
  return {detail::compiled_count, detail::loaded_count, detail::tuned_count};
}
