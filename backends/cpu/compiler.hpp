// Compiles generated source with the host's C++ compiler, through the disk cache, and loads the result.
#pragma once

#include "backends/cpu/target.hpp"
#include "backends/runtime/cache.hpp"

namespace tilewright::detail::cpu {

// TILEWRIGHT_CXX, else the first of c++, g++ and clang++ on the PATH.
std::filesystem::path find_compiler();

// Text that changes when the compiler is replaced.
std::string identity_of(const std::filesystem::path& compiler);

// For generated source, with g++ or clang++.
std::vector<std::string> compiler_flags(const Target& target);

// A shared library.
CacheEntry compile(std::string_view name, const std::string& source, const Target& target);

// The library stays loaded for good: unloading one can crash.
const void* load_symbol(const CacheEntry& library, const char* symbol);

}  // namespace tilewright::detail::cpu
