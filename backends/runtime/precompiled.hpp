// The kernels that were linked into the program. One is known by its generated source, so a launch traces and
// generates as usual, and code for another version of a kernel or of the library is never taken for it.
#pragma once

#include <string>
#include <string_view>

namespace tilewright::detail {

// Comments do not count, so a kernel may move within its file.
std::string fingerprint(std::string_view source);

bool has_precompiled_for(std::string_view target);

// Null if there is none.
const void* find_precompiled_code(std::string_view target, std::string_view source);
// The same among the libraries of exact coverage, which the two functions above pass over.
const void* find_exact_code(std::string_view target, std::string_view source);

}  // namespace tilewright::detail
