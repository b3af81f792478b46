// Compiled kernels, and the results of tuning, on disk.
//
// An entry is one file: the code, then the whole key, then their sizes and a checksum. So a damaged entry, or
// one whose name collides, is rebuilt and never misread. The code comes first, so that dlopen can take the
// file.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace tilewright::detail {

// TILEWRIGHT_CACHE_DIR, else tilewright/ in the user's cache folder. If that is unusable, this warns and
// gives a temporary folder that lasts as long as the process.
std::filesystem::path cache_folder();

// Sixteen hexadecimal digits, for file names.
std::string short_hash(std::string_view text);

// `text` with only letters, digits and underscores, for file names and identifiers.
std::string safe_name(std::string_view text);

struct CacheEntry {
  std::string code;
  std::filesystem::path file;  // empty if the entry could not be stored
};

// `key` must hold all that the code depends on. `name` only labels the file.
CacheEntry find_or_compile(std::string_view name, const std::string& key,
                           const std::function<std::string()>& compile);

// The same for the choice that `search` makes.
std::string find_or_tune(std::string_view name, const std::string& key,
                         const std::function<std::string()>& search);

// A key leaves out the comments of generated source, so that a kernel may move within its file.
std::string without_comments(std::string_view source);

}  // namespace tilewright::detail
