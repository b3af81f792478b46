// Storage for tiles: liveness, the sharing of memory that it allows, and the refusal of what still does not
// fit.
#pragma once

#include <map>

#include "dsl/nest/program.hpp"

namespace tilewright::detail::nest {

// Statements count from 0, in program order.
using LiveRange = Interval;

// By buffer. `touched` gives those that a statement itself uses. A buffer is written before it is read, so
// one that only a loop touches is dead between its iterations.
std::map<int, LiveRange> find_live_ranges(const Block& body,
                                          const std::function<std::vector<int>(const Statement&)>& touched);

struct Allocation {
  int64_t bytes;
  std::string contents;
  Location where;
  int alignment = kTileAlignment;
  LiveRange live = {};  // by default, always
  int64_t offset = 0;
};

// Gives each an offset, so that those which are live together lie apart. Returns the bytes that they span.
int64_t assign_offsets(std::span<Allocation> allocations);

// `copies` is more than 1 for the stages of a software pipeline.
Allocation allocation_of(const Buffer& buffer, int copies = 1);

// The message lists the largest allocations.
[[noreturn]] void refuse_storage(const Program& program, std::vector<Allocation> allocations, int64_t bytes,
                                 int64_t limit, std::string_view memory);

}  // namespace tilewright::detail::nest
