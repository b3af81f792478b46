#include "dsl/nest/storage.hpp"

#include <algorithm>

#include "dsl/nest/print.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::nest {

namespace {

class Liveness {
 public:
  explicit Liveness(const std::function<std::vector<int>(const Statement&)>& touched) : touched_(touched) {}

  void add(const Block& block) {
    for (const Statement& statement : block) {
      const int64_t start = now_++;
      for (const int buffer : touched_(statement))
        ranges.try_emplace(buffer, LiveRange{start, start}).first->second.high = start;
      for (const Block* inner : statement.blocks()) add(*inner);
      if (!statement.blocks().empty() && !std::holds_alternative<If>(statement))
        loops.push_back({start, now_ - 1});
    }
  }

  std::map<int, LiveRange> ranges;
  std::vector<LiveRange> loops;  // the innermost first

 private:
  const std::function<std::vector<int>(const Statement&)>& touched_;
  int64_t now_ = 0;
};

bool intersect(const Interval& a, const Interval& b) { return a.low <= b.high && b.low <= a.high; }

}  // namespace

std::map<int, LiveRange> find_live_ranges(const Block& body,
                                          const std::function<std::vector<int>(const Statement&)>& touched) {
  Liveness liveness(touched);
  liveness.add(body);
  for (auto& [buffer, range] : liveness.ranges) {
    for (const LiveRange& loop : liveness.loops) {
      if (intersect(range, loop) && !range.within(loop))
        range = {std::min(range.low, loop.low), std::max(range.high, loop.high)};
    }
  }
  return std::move(liveness.ranges);
}

// First fit, with the most aligned and then the largest first.
int64_t assign_offsets(std::span<Allocation> allocations) {
  std::vector<Allocation*> waiting;
  for (Allocation& own : allocations) waiting.push_back(&own);
  std::ranges::stable_sort(waiting, std::greater(),
                           [](const Allocation* own) { return std::pair(own->alignment, own->bytes); });
  std::multimap<int64_t, const Allocation*> placed;  // by offset
  int64_t end = 0;
  for (Allocation* own : waiting) {
    own->offset = 0;
    for (const auto& [offset, other] : placed) {
      if (offset >= own->offset + own->bytes) break;
      if (intersect(own->live, other->live))
        own->offset = std::max(own->offset, cdiv(offset + other->bytes, own->alignment) * own->alignment);
    }
    placed.emplace(own->offset, own);
    end = std::max(end, own->offset + own->bytes);
  }
  return end;
}

Allocation allocation_of(const Buffer& buffer, int copies) {
  const char* const kind = buffer.is_operand ? "an operand of a dot"
                           : buffer.tile     ? "a tile"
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
