// The refusal of a kernel whose tiles do not fit in a device's memory.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::nest {

struct Allocation {
  int64_t bytes;
  std::string contents;
  Location where;
};

// `copies` is more than 1 for the stages of a software pipeline.
Allocation allocation_of(const Buffer& buffer, int copies = 1);

// The message lists the largest allocations.
[[noreturn]] void refuse_storage(const Program& program, std::vector<Allocation> allocations, int64_t bytes,
                                 int64_t limit, std::string_view memory);

}  // namespace tilewright::detail::nest
