#include "dsl/passes/narrow_bounds.hpp"

#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail {

using nest::Expr;

void narrow_bounds(nest::Builder& builder, nest::Nest& nest, nest::Axes axes) {
  builder.rewrite(nest.roots(), [&](Expr expr, std::span<const Expr> /*operands*/) -> Expr {
    if (std::popcount(expr->axes) != 1 || (expr->axes & axes) == 0 || expr->reads_memory) return nullptr;
    const int axis = std::countr_zero(expr->axes);
    const std::optional<nest::Bound> bound = nest::as_bound(builder, expr, axis);
    if (!bound || nest::working_type(expr) != DType::I64) return nullptr;
    const int64_t extent = nest.extents[axis];
    return builder.map(bound->upper ? Op::Lt : Op::Ge, builder.index(axis, extent),
                       nest::count_below(builder, *bound, extent));
  });
}

}  // namespace tilewright::detail
