#include "backends/cpu/accumulate_in_tile.hpp"

#include <algorithm>

#include "backends/cpu/tuning.hpp"
#include "dsl/core/evaluate.hpp"

namespace tilewright::detail::cpu {
namespace {

using nest::Expr;

int64_t rows_in_a_step(const nest::Nest& reduction, int axis) {
  // Rows that are reached through an index are prefetched, one in each step.
  if (std::ranges::any_of(reduction.loads(), [](Expr load) { return load->offset()->reads_memory; }))
    return 1;
  int64_t work = 1;
  nest::visit({&reduction.value, 1}, [&](Expr expr) {
    work += expr->varies_along(axis) && expr->type != DType::I64 && expr->type != DType::Bool ? 1 : 0;
  });
  int64_t rows = std::clamp<int64_t>(kMostWorkInAStep / work, 1, kMostRowsInAStep);
  while (reduction.extents[axis] % rows != 0) --rows;
  return rows;
}

Expr combined(nest::Builder& b, const nest::Nest& reduction, Expr x, Expr y) {
  return b.cast(b.map(reduction.combine, x, y), reduction.value->type);
}

void combine_rows(nest::Builder& b, nest::Nest& reduction, int axis) {
  const int64_t rows = rows_in_a_step(reduction, axis);
  const Expr index = b.index(axis, reduction.extents[axis]);
  reduction.extents[axis] /= rows;
  const Expr first = b.map(Op::Mul, b.index(axis, reduction.extents[axis]), b.integer(rows));
  const auto row = [&](int64_t n) {
    return b.substitute(reduction.value, {{index, b.map(Op::Add, first, b.integer(n))}});
  };
  Expr total = row(0);
  for (int64_t n = 1; n < rows; ++n) total = combined(b, reduction, total, row(n));
  reduction.value = total;
}

}  // namespace

std::vector<nest::Nest> accumulate_in_tile(nest::Builder& builder, nest::Nest reduction) {
  combine_rows(builder, reduction, std::countr_zero(reduction.reduced));
  nest::Nest combine{nest::Effect::Store, reduction.extents, reduction.mask,
                     reduction.value,     reduction.target,  reduction.where};
  nest::Nest start = combine;
  for (int axis = 0; axis < start.extents.size(); ++axis) {
    if ((reduction.reduced & nest::axis_bit(axis)) != 0) start.extents[axis] = 1;
  }
  if (start.extents == combine.extents) return {combine};

  const DType type = reduction.value->type;
  const auto [tile, offset] = *reduction.target;
  start.value = builder.constant(type, identity_of(reduction.combine, type));
  const Expr total = builder.load(tile, offset, builder.boolean(true), builder.constant(type, 0));
  combine.value = combined(builder, reduction, total, reduction.value);
  return {start, combine};
}

}  // namespace tilewright::detail::cpu
