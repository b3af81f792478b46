#include "dsl/nest/footprint.hpp"

#include "dsl/nest/access.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail::nest {
namespace {

constexpr int kSpareAxis = 7;

// Where each `repeats` positions along an axis read one element: the load of the first of each.
Expr first_of_each(Builder& b, Expr load, int axis, int64_t extent, int64_t repeats) {
  const Expr first = b.map(Op::Mul, b.index(axis, extent / repeats), b.integer(repeats));
  const auto at = [&](Expr expr, Expr index) { return b.substitute(expr, {{b.index(axis, extent), index}}); };
  const auto differs = [&](Expr expr) {
    return at(expr, b.map(Op::Add, first, b.index(kSpareAxis, repeats)))->varies_along(kSpareAxis);
  };
  if (differs(load->offset())) return nullptr;
  for (const Expr conjunct : conjuncts(load->mask())) {
    // An upper bound that holds for any of them holds for the first.
    const std::optional<Bound> bound = as_bound(b, conjunct, axis);
    if (differs(conjunct) && !(bound && bound->upper)) return nullptr;
  }
  return at(load, first);
}

}  // namespace

std::optional<Footprint> footprint_of(Builder& b, Expr load, const Shape& extents) {
  const Axes axes = load->offset()->axes;
  if (axes == 0 || std::popcount(axes) > 2 || (load->mask()->axes & ~axes) != 0) return std::nullopt;
  load = b.load(static_cast<int>(load->number), load->offset(), load->mask(), b.constant(load->type, 0));

  Shape distinct = extents;
  std::vector<int> varying;
  const bool divides = any_node(load->offset(), [](Expr expr) { return expr->is(Op::Div); });
  for (int axis = 0; axis < extents.size(); ++axis) {
    if ((axes & axis_bit(axis)) == 0) continue;
    varying.push_back(axis);
    for (int64_t repeats = divisor_of(extents[axis]); divides && repeats > 1; repeats /= 2) {
      const Expr fewer = first_of_each(b, load, axis, extents[axis], repeats);
      if (fewer == nullptr || fewer->kind != Kind::Load) continue;
      load = fewer;
      distinct[axis] /= repeats;
      break;
    }
  }
  if (contiguous_origin(b, load->offset(), varying.back()) == nullptr)
    std::swap(varying.front(), varying.back());
  if (contiguous_origin(b, load->offset(), varying.back()) == nullptr) return std::nullopt;

  Footprint footprint{{1, 1}, nullptr, {b.integer(0), b.integer(0)}};
  std::vector<Expr> renamed(extents.size());
  for (auto own = static_cast<int>(2 - varying.size()); const int axis : varying) {
    renamed[axis] = b.index(own, footprint.extents[own] = distinct[axis]);
    footprint.point[own++] =
        b.map(Op::Div, b.index(axis, extents[axis]), b.integer(extents[axis] / distinct[axis]));
  }
  footprint.load = b.reindex(load, renamed);
  return footprint.load->kind == Kind::Load ? std::optional(footprint) : std::nullopt;
}

std::optional<Footprint> line_of(Builder& b, Expr load, const Shape& extents) {
  load = b.load(static_cast<int>(load->number), load->offset(), load->mask(), b.constant(load->type, 0));
  if (load->kind != Kind::Load || std::popcount(load->axes) > 1) return std::nullopt;
  if (load->axes == 0) return Footprint{{1, 1}, load, {b.integer(0), b.integer(0)}};
  const int axis = std::countr_zero(load->axes);
  std::vector<Expr> renamed(extents.size());
  renamed[axis] = b.index(1, extents[axis]);
  return Footprint{
      {1, extents[axis]}, b.reindex(load, renamed), {b.integer(0), b.index(axis, extents[axis])}};
}

}  // namespace tilewright::detail::nest
