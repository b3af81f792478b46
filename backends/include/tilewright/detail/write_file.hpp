// Writes whole files atomically: a reader sees the old file or all of the new one, and a failure leaves the
// old one as it was. Both functions throw an Error of kind File.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace tilewright::detail {

// Writes a file that the library owns, such as a cache entry, in place of whatever has that name.
void replace_file(const std::filesystem::path& path, std::string_view content,
                  std::filesystem::perms permissions = std::filesystem::perms{0644});

// Writes a file that the user named, and flushes it to the disk. A regular file is replaced behind any
// symbolic links, and keeps its permissions. A device, a pipe or an open descriptor such as /dev/stdout is
// written in place.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace tilewright::detail
