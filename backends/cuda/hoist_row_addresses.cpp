#include "backends/cuda/hoist_row_addresses.hpp"

#include <algorithm>

#include "backends/cuda/dialect.hpp"
#include "backends/cuda/induction.hpp"
#include "backends/runtime/alignment_groups.hpp"

namespace tilewright::detail::cuda {
namespace {

bool is_costly(nest::Expr expr) {
  return nest::any_node(expr, [](nest::Expr part) {
    return part->axes != 0 && (part->kind == nest::Kind::Load || ((part->is(Op::Div) || part->is(Op::Mod)) &&
                                                                  !part->operands[1]->is_constant()));
  });
}

// Appends the nests that fill the tiles to `before`.
void hoist_rows(nest::Program& program, const InductionVariables& induction, nest::Nest& copy,
                nest::Block& before) {
  nest::Builder& b = program.builder;
  const auto is_of_rows = [&](nest::Expr expr) {
    return expr->axes == nest::axis_bit(0) && induction.is_invariant(expr);
  };
  const auto kept = [&](nest::Expr value) {
    const Shape rows{copy.extents[0]};
    const nest::Place place = program.place(program.new_tile(value->type, rows, copy.where));
    before.emplace_back(nest::Nest{nest::Effect::Store, rows, b.boolean(true), value, place, copy.where});
    return program.load(place);
  };

  nest::Expr offset = copy.value->offset();
  const auto [of_rows, rest] = nest::Linear::of(offset).partition(is_of_rows);
  if (const nest::Expr start = b.sum(of_rows); is_costly(start)) {
    // The tile holds a count of aligned pieces, so that the alignment stays known.
    const nest::Expr piece = b.integer(std::min<int64_t>(start->divisor, kMaxAccessBytes));
    const nest::Expr count =
        b.map(Op::Shr, start, b.integer(std::countr_zero(static_cast<uint64_t>(piece->number))));
    offset = b.map(Op::Add, b.map(Op::Mul, kept(count), piece), b.sum(rest));
  }
  std::vector<nest::Expr> conjuncts = nest::conjuncts(copy.value->mask());
  const auto fixed = std::ranges::stable_partition(conjuncts, std::not_fn(is_of_rows));
  if (const nest::Expr exists = b.all_of(fixed); is_costly(exists)) {
    conjuncts.erase(fixed.begin(), fixed.end());
    conjuncts.push_back(b.cast(kept(b.cast(exists, DType::U32)), DType::Bool));
  }
  if (offset != copy.value->offset() || conjuncts != nest::conjuncts(copy.value->mask()))
    copy.value = b.rebuild(copy.value, std::array{offset, b.all_of(conjuncts), copy.value->other()});
}

}  // namespace

void hoist_row_addresses(nest::Program& program) {
  nest::expand(program.body, [&](nest::Statement& statement) -> nest::Block {
    nest::Block rewritten;
    if (auto* loop = std::get_if<nest::For>(&statement)) {
      const InductionVariables induction(program, *loop);
      // The loads must not happen for a loop that never runs.
      nest::If runs{program.builder.substitute(loop->condition, {{loop->counter, loop->start}}), {}, {}};
      for (nest::Statement& inner : loop->body) {
        nest::Nest* copy = staging_nest(program, inner);
        if (copy != nullptr && is_plain_load(program, *copy))
          hoist_rows(program, induction, *copy, runs.then);
      }
      if (!runs.then.empty()) rewritten.emplace_back(std::move(runs));
    }
    rewritten.push_back(std::move(statement));
    return rewritten;
  });
}

}  // namespace tilewright::detail::cuda
