// TILEWRIGHT_DUMP=DIR: what the compiler makes of each kernel, for people to read.
#pragma once

#include <string>

namespace tilewright::detail {

// What a generator tells of its work, on request.
struct Listing {
  std::string passes;  // the program after each
  std::string plan;    // layouts, storage and stages
};

bool dump_is_on();

// These write KERNEL-HASH.EXTENSION if dumping is on. A listing goes beside its source, as .passes and .plan.
// A failure is only a warning.
void dump(std::string_view kernel, std::string_view extension, std::string_view text);
void dump(std::string_view kernel, std::string_view extension, std::string_view source,
          const Listing& listing);

}  // namespace tilewright::detail
