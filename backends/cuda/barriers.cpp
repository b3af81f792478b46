#include "backends/cuda/barriers.hpp"

#include <algorithm>

namespace tilewright::detail::cuda {
namespace {

// Reads commute with each other, and so do atomics of one operation whose results are unused. A write is a
// Replace.
using Touch = std::optional<Op>;
constexpr Touch kRead = std::nullopt;
constexpr Touch kWrite = Op::Replace;

// With the buffer's alias class.
using Touches = std::set<std::pair<int, Touch>>;

bool conflict(const Touches& earlier, const Touches& later) {
  return std::ranges::any_of(later, [&](const auto& b) {
    return std::ranges::any_of(earlier, [&](const auto& a) {
      return a.first == b.first && (a.second != b.second || a.second == kWrite);
    });
  });
}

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
        nest::walk(body, [&](const nest::Statement& inner) { pending.merge(touches_of(inner)); });
        visit(body, pending);
      } else {
        Touches own = touches_of(statement);
        if (conflict(pending, own)) barriers.insert(&statement);
        // These two bring their own.
        if (barriers.contains(&statement) || statement.is(nest::Signal::Fence) || is<Wait>(statement))
          pending.clear();
        pending.merge(own);
      }
    }
    return pending;
  }

  std::set<const nest::Statement*> barriers;

 private:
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
    if (const auto* dot = std::get_if<nest::Dot>(&statement)) {
      for (const nest::Place& operand : dot->operands) note(operand.buffer, kRead);
    }
    std::vector<nest::Expr> roots;
    if (const auto* assign = std::get_if<nest::Assign>(&statement)) roots = {assign->value};
    if (const auto* nest = std::get_if<nest::Nest>(&statement)) {
      roots = nest->roots();
      const bool only_updates = nest->effect == nest::Effect::Atomic && !nest->old_value;
      if (nest->target) note(nest->target->buffer, only_updates ? nest->combine : kWrite);
      if (nest->old_value) note(nest->old_value->buffer, kWrite);
    }
    nest::visit(roots, [&](nest::Expr expr) {
      if (expr->kind == nest::Kind::Load) note(expr->number, kRead);
    });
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
