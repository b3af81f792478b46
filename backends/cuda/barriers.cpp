#include "backends/cuda/barriers.hpp"

#include <algorithm>

namespace tilewright::detail::cuda {
namespace {

// Reads commute with each other, and so do atomics of one operation whose results are unused. A write is a
// Replace.
using Touch = std::optional<Op>;
constexpr Touch kRead = std::nullopt;
constexpr Touch kWrite = Op::Replace;

// With the buffer's alias class, which for a private one is its own number.
using Touches = std::set<std::pair<int, Touch>>;

class BarrierFinder {
 public:
  BarrierFinder(const nest::Program& program, const Plan& plan) : program_(program), plan_(plan) {}

  // `pending` is what has been touched since the last barrier. Returns the same for the end of the block.
  Touches visit(nest::Block& block, Touches pending) {
    for (nest::Statement& statement : block) {
      if (auto* branch = std::get_if<nest::If>(&statement)) {
        Touches taken = visit(branch->then, pending);
        pending = visit(branch->otherwise, pending);
        pending.merge(taken);
      } else if (!statement.blocks().empty()) {
        // A loop may start again, or end, after any of its statements.
        nest::Block& body = *statement.blocks().front();
        Touches inside;
        nest::walk(body, [&](const nest::Statement& inner) { inside.merge(touches_of(inner)); });
        const bool depends = conflict(pending, inside);
        pending.insert(inside.begin(), inside.end());
        // What came before the loop is awaited once, if that saves a barrier in each iteration.
        if (depends && count_barriers(body, inside) < count_barriers(body, pending)) {
          barriers.insert(&statement);
          pending = inside;
        }
        visit(body, pending);
      } else {
        Touches own = touches_of(statement);
        if (conflict(pending, own)) barriers.insert(&statement);
        // These two bring their own.
        if (barriers.contains(&statement) || statement.is(nest::Signal::Fence) ||
            as<Wait>(statement) != nullptr)
          pending.clear();
        pending.merge(own);
      }
    }
    return pending;
  }

  std::set<const nest::Statement*> barriers;

 private:
  size_t count_barriers(nest::Block& block, const Touches& pending) const {
    BarrierFinder trial(program_, plan_);
    trial.visit(block, pending);
    return trial.barriers.size();
  }

  bool conflict(const Touches& earlier, const Touches& later) const {
    return std::ranges::any_of(later, [&](const auto& b) {
      return std::ranges::any_of(earlier, [&](const auto& a) {
        if (a.first == b.first) return a.second != b.second || a.second == kWrite;
        return (a.second != kRead || b.second != kRead) && share_memory(a.first, b.first);
      });
    });
  }

  bool share_memory(int a, int b) const {
    if (!plan_.tiles.contains(a) || !plan_.tiles.contains(b)) return false;
    const auto starts_within = [&](int own, int other) {
      const int64_t distance = plan_.tiles.at(own).shared_offset - plan_.tiles.at(other).shared_offset;
      return distance >= 0 && distance < plan_.tiles.at(other).shared_bytes;
    };
    return starts_within(a, b) || starts_within(b, a);
  }

  Touches touches_of(const nest::Statement& statement) const {
    Touches touches;
    const auto note = [&](int64_t number, Touch touch) {
      const nest::Buffer& buffer = program_.buffers[number];
      // A pipeline has placed its own barriers.
      const bool is_pipelined = shared_tile(buffer) != nullptr && shared_tile(buffer)->stages > 1;
      if (buffer.written && !is_pipelined && !plan_.in_registers(static_cast<int>(number)))
        touches.emplace(buffer.alias_class, touch);
    };
    for (const int tile : statement.rearranged_tiles()) note(tile, kWrite);
    if (const auto* wait = as<WaitForDots>(statement)) {
      for (const int operand : wait->operands) note(operand, kRead);
    }
    if (const auto* nest = std::get_if<nest::Nest>(&statement)) {
      const bool only_updates = nest->effect == nest::Effect::Atomic && !nest->old_value;
      if (nest->target) note(nest->target->buffer, only_updates ? nest->combine : kWrite);
      if (nest->old_value) note(nest->old_value->buffer, kWrite);
    }
    const auto* hint = std::get_if<nest::Prefetch>(&statement);
    if (hint != nullptr && !plan_.prefetches.contains(hint)) return touches;
    for (const int buffer : statement.read_buffers()) note(buffer, kRead);
    return touches;
  }

  const nest::Program& program_;
  const Plan& plan_;
};

}  // namespace

std::set<const nest::Statement*> find_barriers(nest::Program& program, const Plan& plan) {
  BarrierFinder finder(program, plan);
  finder.visit(program.body, {});
  return std::move(finder.barriers);
}

}  // namespace tilewright::detail::cuda
