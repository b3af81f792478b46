#include "dsl/passes/hoist_row_loads.hpp"

#include <algorithm>

#include "dsl/nest/access.hpp"

namespace tilewright::detail {
namespace {

using nest::Expr;

void hoist_along(nest::Builder& b, nest::Nest& nest, int axis) {
  const int64_t extent = nest.extents[axis];
  std::vector<Expr> bounds = nest::split_mask(b, nest::conjuncts(nest.mask), axis, extent).bounds;
  // The rewrite would change a bound that loads.
  std::erase_if(bounds, [](Expr bound) { return bound->reads_memory; });
  if (bounds.empty()) return;

  b.rewrite(nest.roots(), [&](Expr expr, std::span<const Expr> operands) -> Expr {
    if (expr->kind != nest::Kind::Load) return nullptr;
    const auto [offset, mask, other] = std::tuple(operands[0], operands[1], operands[2]);
    const nest::MaskParts parts = nest::split_mask(b, nest::conjuncts(mask), axis, extent);
    const bool bounds_are_shared =
        std::ranges::all_of(parts.bounds, [&](Expr bound) { return std::ranges::count(bounds, bound) > 0; });
    const bool per_row = !offset->varies_along(axis) && !other->varies_along(axis) && parts.general.empty();
    const bool changed = !std::ranges::equal(operands, expr->operands);
    if (per_row && bounds_are_shared && (changed || !parts.bounds.empty())) {
      const nest::MaskParts span = nest::split_mask(b, bounds, axis, extent);
      const Expr any_column = b.map(Op::Lt, span.begin, span.end);
      return b.rebuild(expr, std::array{offset, b.map(Op::And, any_column, b.all_of(parts.constant)), other});
    }
    // Outside the bounds a hoisted load no longer gives `other`, so no address made from it is safe there.
    return changed ? b.rebuild(expr, std::array{offset, b.map(Op::And, b.all_of(bounds), mask), other})
                   : nullptr;
  });
}

}  // namespace

void hoist_row_loads(nest::Program& program) {
  nest::for_each_nest(program.body, [&](nest::Nest& nest) {
    for (int axis = nest.extents.size() - 1; axis > 0; --axis) hoist_along(program.builder, nest, axis);
  });
}

}  // namespace tilewright::detail
