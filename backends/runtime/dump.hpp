// TILEWRIGHT_DUMP=DIR: each kernel's IR and generated source, for people to read.
#pragma once

#include <string_view>

namespace tilewright::detail {

bool dump_is_on();

// Writes KERNEL-HASH.EXTENSION if dumping is on. A failure is only a warning.
void dump(std::string_view kernel, std::string_view extension, std::string_view text);

}  // namespace tilewright::detail
