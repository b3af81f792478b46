#include "backends/runtime/eviction.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "backends/runtime/system.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace fs = std::filesystem;
namespace {

// No compiler runs this long, so older temporary files have lost their process.
constexpr std::chrono::hours kAbandoned{1};
// A compiler may be reading headers that were used this recently.
constexpr std::chrono::minutes kInUse{5};

struct Entry {
  fs::file_time_type used;
  fs::path path;
  int64_t bytes;
};

// As in NAME-0123456789abcdef.
bool ends_in_hash(std::string_view stem) {
  constexpr size_t kDigits = 16;
  return stem.size() > kDigits && stem.find_last_not_of("0123456789abcdef") == stem.size() - kDigits - 1 &&
         stem[stem.size() - kDigits - 1] == '-';
}

bool is_entry(const fs::path& path) {
  const fs::path extension = path.extension();
  return (extension == ".kernel" || extension == ".tuning" || extension == ".headers") &&
         ends_in_hash(path.stem().string());
}

// Other processes evict too, so anything may vanish meanwhile.
int64_t bytes_of(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(path, error))) {
    const uintmax_t size = fs::file_size(path, error);
    return error ? 0 : static_cast<int64_t>(size);
  }
  int64_t bytes = 0;
  for (fs::directory_iterator child(path, error), end; !error && child != end; child.increment(error))
    bytes += bytes_of(child->path());
  return bytes;
}

void evict(const fs::path& folder, const fs::path& newest, int64_t limit) {
  const fs::file_time_type now = fs::file_time_type::clock::now();
  std::vector<Entry> entries;
  int64_t total = 0;
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator child(folder, error), end; !error && child != end; child.increment(error)) {
    const fs::path& path = child->path();
    const fs::file_time_type used = fs::last_write_time(path, ignored);
    if (ignored) continue;
    if (is_temporary(path)) {
      if (used < now - kAbandoned) fs::remove_all(path, ignored);
    } else if (is_entry(path)) {
      total += entries.emplace_back(Entry{used, path, bytes_of(path)}).bytes;
    }
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (const auto& [used, path, bytes] : entries) {
    if (total <= limit) break;
    if (path == newest || (path.extension() == ".headers" && used > now - kInUse)) continue;
    fs::remove_all(path, ignored);
    total -= bytes;
  }
}

}  // namespace

int64_t cache_limit() {
  const std::string text = environment("TILEWRIGHT_CACHE_LIMIT").value_or("2G");
  constexpr std::array<std::string_view, 4> kUnits{"", "K", "M", "G"};
  int64_t count = -1;
  const char* const end = text.data() + text.size();
  const auto unit =
      std::ranges::find(kUnits, std::string_view(std::from_chars(text.data(), end, count).ptr, end));
  const auto shift = static_cast<int>(10 * (unit - kUnits.begin()));
  if (unit == kUnits.end() || count < 0 || count > std::numeric_limits<int64_t>::max() >> shift)
    fail(ErrorKind::Value, "TILEWRIGHT_CACHE_LIMIT is '{}', but must be a number of bytes, as in 500M or 2G",
         text);
  return count << shift;
}

void note_use(const fs::path& entry) {
  std::error_code ignored;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
}

void note_new_entry(const fs::path& entry, int64_t bytes) {
  static ForkSafeMutex mutex;
  static auto* const allowances = new std::map<fs::path, int64_t>;  // by folder
  const int64_t limit = cache_limit();
  {
    const std::lock_guard lock(mutex);
    int64_t& allowance = (*allowances)[entry.parent_path()];
    allowance -= bytes;
    if (allowance >= 0) return;
    allowance = limit / 16;
  }
  evict(entry.parent_path(), entry, limit - limit / 16);
}

}  // namespace tilewright::detail
