#include "backends/cuda/narrow_bounds.hpp"

#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail::cuda {

using nest::Expr;

void narrow_bounds(nest::Program& program) {
  nest::Builder& b = program.builder;
  nest::for_each_nest(program.body, [&](nest::Nest& nest) {
    b.rewrite(nest.roots(), [&](Expr expr, std::span<const Expr> /*operands*/) -> Expr {
      if (std::popcount(expr->axes) != 1 || expr->reads_memory) return nullptr;
      const int axis = std::countr_zero(expr->axes);
      const std::optional<nest::Bound> bound = nest::as_bound(b, expr, axis);
      if (!bound || nest::working_type(expr) != DType::I64) return nullptr;
      const int64_t extent = nest.extents[axis];
      return b.map(bound->upper ? Op::Lt : Op::Ge, b.index(axis, extent),
                   nest::count_below(b, *bound, extent));
    });
  });
}

}  // namespace tilewright::detail::cuda
