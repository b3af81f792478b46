// The headers that generated code includes: the preludes and Highway. They are built into the library, so a
// program compiles kernels wherever it is copied. cmake/Embed.cmake writes the definitions.
#pragma once

#include <span>
#include <string_view>

namespace tilewright::detail {

struct EmbeddedFile {
  const char* name;          // as in an #include
  std::string_view content;  // followed by a NUL
};

std::span<const EmbeddedFile> embedded_files();

// Of all their names and contents.
std::string_view embedded_digest();

}  // namespace tilewright::detail
