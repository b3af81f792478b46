#include "dsl/passes/split_flat_indices.hpp"

#include "dsl/nest/access.hpp"

namespace tilewright::detail {
namespace {

using nest::Expr;
using nest::Kind;

constexpr int kMaxAxes = 5;

struct FlatIndex {
  int axis;
  Expr flat;   // start + index
  Expr start;  // the same for the whole nest
  int64_t width;
};

bool divides_by_constant(Expr expr) {
  return (expr->is(Op::Div) || expr->is(Op::Mod)) && expr->type == DType::I64 &&
         expr->operands[1]->is_constant();
}

std::optional<FlatIndex> find_flat_index(nest::Builder& builder, const nest::Nest& nest) {
  std::optional<FlatIndex> found;
  nest::visit(nest.roots(), [&](Expr expr) {
    if (found || !divides_by_constant(expr) || std::popcount(expr->axes) != 1) return;
    const Expr flat = expr->operands[0];
    const int axis = std::countr_zero(expr->axes);
    const int64_t width = expr->operands[1]->number;
    const Expr start = nest::contiguous_origin(builder, flat, axis);
    // Rows wider than the tile would be mostly masked.
    if (start != nullptr && !start->reads_memory && start->range.low >= 0 && flat->range.low >= 0 &&
        width > 1 && width <= nest.extents[axis]) {
      found = {axis, flat, start, width};
    }
  });
  return found;
}

void split(nest::Builder& b, nest::Nest& nest, const FlatIndex& index) {
  const int axis = index.axis;
  const int64_t extent = nest.extents[axis];
  const Expr width = b.integer(index.width);
  // The columns of the first row that belong to the tile before.
  const Expr skipped = b.map(Op::Mod, index.start, width);
  const int64_t rows = cdiv(skipped->range.high / skipped->divisor * skipped->divisor + extent, index.width);

  const Expr row = b.index(axis, rows);
  const Expr column = b.index(axis + 1, index.width);
  const Expr old_index = b.map(Op::Sub, b.map(Op::Add, b.map(Op::Mul, row, width), column), skipped);
  const Expr inside =
      b.map(Op::And, b.map(Op::Ge, old_index, b.integer(0)), b.map(Op::Lt, old_index, b.integer(extent)));

  b.rewrite(nest.roots(), [&](Expr expr, std::span<const Expr> operands) -> Expr {
    if (expr->kind == Kind::Index && expr->number >= axis) {
      return expr->number == axis ? old_index
                                  : b.index(static_cast<int>(expr->number) + 1, expr->range.high + 1);
    }
    if (divides_by_constant(expr) && expr->operands[0] == index.flat && expr->operands[1] == width) {
      return expr->is(Op::Mod) ? column : b.map(Op::Add, b.map(Op::Div, index.start, width), row);
    }
    if (expr->kind == Kind::Load && expr->varies_along(axis)) {
      return b.rebuild(expr, std::array{operands[0], b.map(Op::And, inside, operands[1]), operands[2]});
    }
    return nullptr;
  });
  nest.mask = b.map(Op::And, inside, nest.mask);
  nest.extents[axis] = rows;
  nest.extents.insert(axis + 1, index.width);
}

}  // namespace

void split_flat_indices(nest::Program& program) {
  nest::for_each_nest(program.body, [&](nest::Nest& nest) {
    // A nest that writes a tile keeps the tile's shape, so that the tile can stay in registers.
    if (nest.old_value || (nest.target && program.buffers[nest.target->buffer].tile)) return;
    while (nest.extents.size() < kMaxAxes) {
      const std::optional<FlatIndex> index = find_flat_index(program.builder, nest);
      if (!index) break;
      split(program.builder, nest, *index);
    }
  });
}

}  // namespace tilewright::detail
