#include "backends/cuda/separate_full_tiles.hpp"

#include <algorithm>

#include "backends/cuda/dialect.hpp"
#include "backends/runtime/alignment_groups.hpp"
#include "dsl/nest/access.hpp"
#include "dsl/passes/narrow_bounds.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Expr;

using Choice = std::function<bool(int axis, const nest::Bound&)>;

// The nest without the chosen bounds where they hold throughout, and else `otherwise`.
nest::Statement without_bounds(nest::Builder& b, const nest::Nest& nest, const Choice& is_chosen,
                               nest::Statement otherwise) {
  Expr is_full = b.boolean(true);
  std::map<Expr, Expr> bounds;
  nest::visit(nest.roots(), [&](Expr expr) {
    if (!std::has_single_bit(unsigned{expr->axes}) || expr->reads_memory) return;
    const int axis = std::countr_zero(unsigned{expr->axes});
    const std::optional<nest::Bound> bound = nest::as_bound(b, expr, axis);
    if (!bound || !is_chosen(axis, *bound)) return;
    // It holds throughout if it holds at the end that is nearer the limit.
    const Expr end = b.integer(bound->upper ? nest.extents[axis] - 1 : 0);
    const Expr holds = b.substitute(expr, {{b.index(axis, nest.extents[axis]), end}});
    if (holds->is_constant()) return;
    is_full = b.map(Op::And, is_full, holds);
    bounds[expr] = b.boolean(true);
  });
  if (bounds.empty()) return otherwise;

  nest::Nest full = nest;
  for (Expr* root : full.roots()) *root = b.substitute(*root, bounds);
  return nest::If{is_full, {full}, {std::move(otherwise)}};
}

nest::Statement versions_of(nest::Builder& b, const nest::Nest& nest) {
  const std::optional<int> main = nest::main_axis(b, nest);
  const auto cuts_accesses = [&](int axis, const nest::Bound& bound) {
    return axis == main && std::min(bound.origin->divisor, bound.limit->divisor) < kMaxAccessBytes;
  };
  nest::Statement versions = without_bounds(b, nest, cuts_accesses, nest);
  if (!is_async(nest)) return versions;
  return without_bounds(
      b, nest, [](int /*axis*/, const nest::Bound& /*bound*/) { return true; }, std::move(versions));
}

// Most tiles of a causal mask lie wholly on one side of it. Gives `otherwise` if the nest selects by no such
// comparison.
nest::Statement without_selections(nest::Builder& b, const nest::Nest& nest, nest::Statement otherwise) {
  Expr is_full = b.boolean(true);
  std::map<Expr, Expr> conditions;
  nest::visit(nest.roots(), [&](Expr expr) {
    if (!expr->is(Op::Where) || std::popcount(expr->axes) < 2) return;
    for (const Expr conjunct : nest::conjuncts(expr->operands[0])) {
      const Expr holds = holds_throughout(b, conjunct);
      if (holds != nullptr && !holds->is_constant() && conditions.emplace(conjunct, b.boolean(true)).second)
        is_full = b.map(Op::And, is_full, holds);
    }
  });
  if (conditions.empty()) return otherwise;
  nest::Nest full = nest;
  for (Expr* root : full.roots()) *root = b.substitute(*root, conditions);
  return nest::If{is_full, {full}, {std::move(otherwise)}};
}

void separate(nest::Program& program, nest::Block& block) {
  nest::Builder& b = program.builder;
  const bool has_dots = std::ranges::any_of(
      block, [](const nest::Statement& statement) { return std::holds_alternative<nest::Dot>(statement); });
  for (nest::Statement& statement : block) {
    for (nest::Block* inner : statement.blocks()) separate(program, *inner);
    const auto* nest = std::get_if<nest::Nest>(&statement);
    if (nest == nullptr || (nest->effect != nest::Effect::Store && nest->effect != nest::Effect::Reduce))
      continue;
    const bool is_arithmetic = has_dots && std::ranges::all_of(nest->places(), [&](const nest::Place& place) {
                                 return program.buffers[place.buffer].is_private();
                               });
    statement = is_arithmetic ? without_selections(b, *nest, *nest) : versions_of(b, *nest);
  }
}

}  // namespace

void separate_full_tiles(nest::Program& program) { separate(program, program.body); }

}  // namespace tilewright::detail::cuda
