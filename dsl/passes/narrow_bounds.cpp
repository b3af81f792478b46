#include "dsl/passes/narrow_bounds.hpp"

#include <algorithm>

#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail {

using nest::Expr;

namespace {

// An i64 as a uniform part, and a small sum of indices.
struct Position {
  Expr uniform;
  Expr varying;
};

std::optional<Position> as_position(nest::Builder& b, Expr expr) {
  constexpr int64_t kSmall = 1 << 28;
  if (expr->type != DType::I64) return std::nullopt;
  const auto [varying, uniform] = nest::Linear::of(expr).partition([](Expr atom) { return atom->axes != 0; });
  const Position position{b.sum(uniform), b.sum(varying)};
  const bool is_affine = std::ranges::all_of(
      varying.terms, [](const auto& term) { return term.atom->kind == nest::Kind::Index; });
  return is_affine && position.varying->range.within({-kSmall, kSmall}) ? std::optional(position)
                                                                        : std::nullopt;
}

Expr lowest(nest::Builder& b, const Position& x) {
  return b.map(Op::Add, x.uniform, b.integer(x.varying->range.low));
}
Expr highest(nest::Builder& b, const Position& x) {
  return b.map(Op::Add, x.uniform, b.integer(x.varying->range.high));
}

Expr narrow_less(nest::Builder& b, const Position& x, const Position& y) {
  const nest::Interval gap = b.map(Op::Sub, x.varying, y.varying)->range;
  const int64_t least = x.varying->range.low - y.varying->range.high;
  const Expr count =
      b.map(Op::Minimum, b.map(Op::Excess, highest(b, y), lowest(b, x)), b.integer(gap.high - least + 1));
  return b.map(Op::Lt, x.varying, b.map(Op::Add, b.map(Op::Add, count, b.integer(least)), y.varying));
}

Expr narrow_equality(nest::Builder& b, Op op, const Position& x, const Position& y) {
  const Expr gap = b.map(Op::Sub, x.varying, y.varying);
  const Expr wanted = b.map(Op::Maximum, b.map(Op::Sub, y.uniform, x.uniform), b.integer(gap->range.low - 1));
  return b.map(op, gap, b.map(Op::Minimum, wanted, b.integer(gap->range.high + 1)));
}

std::optional<std::pair<Position, Position>> compared_positions(nest::Builder& b, Expr expr) {
  if (expr->kind != nest::Kind::Map || info(expr->op).domain != Domain::Ordered || expr->axes == 0)
    return std::nullopt;
  const std::optional<Position> x = as_position(b, expr->operands[0]);
  const std::optional<Position> y = as_position(b, expr->operands[1]);
  return x && y ? std::optional(std::pair(*x, *y)) : std::nullopt;
}

}  // namespace

Expr holds_throughout(nest::Builder& builder, Expr comparison) {
  const auto sides = compared_positions(builder, comparison);
  if (!sides || comparison->reads_memory || (!comparison->is(Op::Lt) && !comparison->is(Op::Le)))
    return nullptr;
  return builder.map(comparison->op, highest(builder, sides->first), lowest(builder, sides->second));
}

void narrow_comparisons(nest::Builder& builder, nest::Nest& nest) {
  builder.rewrite(nest.roots(), [&](Expr expr, std::span<const Expr> /*operands*/) -> Expr {
    const auto sides = compared_positions(builder, expr);
    if (!sides || nest::working_type(expr) != DType::I64) return nullptr;
    const auto& [x, y] = *sides;
    if (expr->is(Op::Eq) || expr->is(Op::Ne)) return narrow_equality(builder, expr->op, x, y);
    if (x.varying->axes == 0 || y.varying->axes == 0) return nullptr;
    return expr->is(Op::Lt) ? narrow_less(builder, x, y) : builder.map(Op::Not, narrow_less(builder, y, x));
  });
}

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
