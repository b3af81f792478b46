#include "dsl/nest/expr.hpp"

#include <algorithm>
#include <unordered_set>

#include "dsl/core/evaluate.hpp"

namespace tilewright::detail::nest {
namespace {

int64_t wrapping(Op op, int64_t a, int64_t b = 0) { return evaluate(op, DType::I64, a, b); }

}  // namespace

void visit(std::span<const Expr> roots, const std::function<void(Expr)>& visitor,
           const std::function<bool(Expr)>& enter) {
  std::unordered_set<Expr> seen;
  const std::function<void(Expr)> descend = [&](Expr expr) {
    if (!seen.insert(expr).second) return;
    if (!enter || enter(expr)) std::ranges::for_each(expr->operands, std::cref(descend));
    visitor(expr);
  };
  std::ranges::for_each(roots, std::cref(descend));
}

bool any_node(Expr root, const std::function<bool(Expr)>& test) {
  bool found = false;
  visit({&root, 1}, [&](Expr expr) { found = found || test(expr); });
  return found;
}

std::vector<Expr> conjuncts(Expr mask) {
  const auto is_conjunction = [](Expr expr) { return expr->is(Op::And); };
  std::vector<Expr> terms;
  const auto collect = [&](Expr expr) {
    if (!is_conjunction(expr) && !expr->is_constant(1)) terms.push_back(expr);
  };
  visit({&mask, 1}, collect, is_conjunction);
  std::ranges::sort(terms, {}, &Node::id);
  return terms;
}

Linear Linear::of(Expr expr) {
  Linear form;
  form.add(expr, 1);
  return form;
}

std::pair<Linear, Linear> Linear::partition(const std::function<bool(Expr)>& chosen) const {
  std::pair<Linear, Linear> parts{{}, {{}, constant}};
  for (const Term& term : terms) (chosen(term.atom) ? parts.first : parts.second).terms.push_back(term);
  return parts;
}

void Linear::add(Expr expr, int64_t scale) {
  if (expr->is_constant()) {
    constant = wrapping(Op::Add, constant, wrapping(Op::Mul, expr->number, scale));
  } else if (expr->is(Op::Add) || expr->is(Op::Sub)) {
    add(expr->operands[0], scale);
    add(expr->operands[1], expr->is(Op::Add) ? scale : wrapping(Op::Neg, scale));
  } else if (expr->is(Op::Neg)) {
    add(expr->operands[0], wrapping(Op::Neg, scale));
  } else if (expr->is(Op::Mul) && expr->operands[1]->is_constant()) {
    add(expr->operands[0], wrapping(Op::Mul, scale, expr->operands[1]->number));
  } else {
    const auto order = [](const Term& term) { return std::pair(term.atom->axes, term.atom->id); };
    auto place = std::ranges::lower_bound(terms, order({expr, 0}), {}, order);
    if (place == terms.end() || place->atom != expr) place = terms.insert(place, {expr, 0});
    place->coefficient = wrapping(Op::Add, place->coefficient, scale);
    if (place->coefficient == 0) terms.erase(place);
  }
}

}  // namespace tilewright::detail::nest
