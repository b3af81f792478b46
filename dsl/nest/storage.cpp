#include "dsl/nest/storage.hpp"

#include <algorithm>

#include "dsl/nest/print.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::nest {

Allocation allocation_of(const Buffer& buffer, int copies) {
  const char* const kind = buffer.operand_inner_axis ? "an operand of a dot"
                           : buffer.tile             ? "a tile"
                                                     : "scratch memory";
  return {copies * buffer.elements() * size_of(buffer.element),
          format("{}, {}{}", kind, describe(buffer), copies > 1 ? format(", in {} stages", copies) : ""),
          buffer.where};
}

void refuse_storage(const Program& program, std::vector<Allocation> allocations, int64_t bytes, int64_t limit,
                    std::string_view memory) {
  constexpr size_t kMostListed = 12;
  std::ranges::stable_sort(allocations, std::greater(), &Allocation::bytes);
  std::string list;
  for (const Allocation& own : std::span(allocations).first(std::min(allocations.size(), kMostListed)))
    list += format("\n  {} bytes: {}, from {}", own.bytes, own.contents, describe(own.where));
  if (allocations.size() > kMostListed) list += format("\n  and {} more", allocations.size() - kMostListed);
  fail(ErrorKind::Kernel,
       "kernel {}: its tiles need {} bytes of {}, but the limit is {}; use smaller tiles{}", program.name,
       bytes, memory, limit, list);
}

}  // namespace tilewright::detail::nest
