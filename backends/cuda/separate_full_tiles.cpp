#include "backends/cuda/separate_full_tiles.hpp"

#include "dsl/nest/access.hpp"
#include "dsl/passes/alignment_groups.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Expr;

std::optional<nest::If> separate(nest::Builder& b, const nest::Nest& nest) {
  const std::optional<int> axis = nest::main_axis(b, nest);
  if (!axis || (nest.effect != nest::Effect::Store && nest.effect != nest::Effect::Reduce))
    return std::nullopt;

  Expr is_full = b.boolean(true);
  std::map<Expr, Expr> bounds;
  nest::visit(nest.roots(), [&](Expr expr) {
    if (expr->axes != nest::axis_bit(*axis) || expr->reads_memory) return;
    const std::optional<nest::Bound> bound = nest::as_bound(b, expr, *axis);
    if (!bound || std::min(bound->origin->divisor, bound->limit->divisor) >= kMaxAccessBytes) return;
    // It holds throughout if it holds at the end that is nearer the limit.
    const Expr end = b.integer(bound->upper ? nest.extents[*axis] - 1 : 0);
    const Expr holds = b.substitute(expr, {{b.index(*axis, nest.extents[*axis]), end}});
    if (holds->is_constant()) return;
    is_full = b.map(Op::And, is_full, holds);
    bounds[expr] = b.boolean(true);
  });
  if (bounds.empty()) return std::nullopt;

  nest::Nest full = nest;
  for (Expr* root : full.roots()) *root = b.substitute(*root, bounds);
  return nest::If{is_full, {full}, {nest}};
}

void separate(nest::Builder& b, nest::Block& block) {
  for (nest::Statement& statement : block) {
    for (nest::Block* inner : statement.blocks()) separate(b, *inner);
    const auto* nest = std::get_if<nest::Nest>(&statement);
    if (nest == nullptr) continue;
    if (std::optional<nest::If> versions = separate(b, *nest)) statement = std::move(*versions);
  }
}

}  // namespace

void separate_full_tiles(nest::Program& program) { separate(program.builder, program.body); }

}  // namespace tilewright::detail::cuda
