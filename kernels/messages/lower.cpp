#include "kernels/messages/lower.hpp"

#include <algorithm>
#include <ranges>

#include "kernels/messages/simplify.hpp"
#include "kernels/support/types.hpp"
#include "kernels/tuning/common.hpp"

namespace tilewright::detail::message {
namespace {

Expr weighted_sum(Kind kind, Op op, Expr term, Expr score, Place end) {
  return term->flow->add(
      {kind, {term, score}, end, *broadcast_shape(term->shape, score->shape), op, Place::Edge});
}

// A sum whose terms have a Weight as a factor finds the maximum on its way: the online softmax. If the other
// factors need that maximum, an earlier pass has it already.
Expr take_softmax_online(Expr x) {
  if (x->kind != Kind::Aggregate || x->op != Op::Add) return {};
  const Expr one = x->flow->constant(1);
  if (x[0]->kind == Kind::Wins && x[0]->over == x->place)
    return weighted_sum(Kind::TieSum, x[0]->op, one, x[0][0], x->place);
  const Exprs factors = factors_of(x[0]);
  for (size_t n = 0; n < factors.size(); ++n) {
    const Expr weight = without_reshapes(factors[n]);
    if (weight->kind != Kind::Weight || weight->over != x->place) continue;
    Exprs others = factors;
    others.erase(others.begin() + static_cast<int>(n));
    const auto needs_peak = [&](Expr other) {
      return other == weight || (other->kind == Kind::SoftmaxSum && without_reshapes(other[1]) == weight[0]);
    };
    if (std::ranges::any_of(cone(others), needs_peak)) continue;
    return weighted_sum(Kind::SoftmaxSum, Op::Maximum, others.empty() ? one : product_of(others),
                        reshape(weight[0], factors[n]->shape), x->place);
  }
  return {};
}

// Whether two kernels get the same bits for it. They may differ in which products they fuse with a sum, in
// the order of a sum, and in how they evaluate a function. What is read from memory is the same for both.
bool is_reproducible(Expr x) {
  bool adds = false;
  bool multiplies = false;
  const auto is_stored = [](Expr node) {
    return node->reduces_rows() || (node->kind == Kind::Linear && node->place != Place::Edge);
  };
  for (const Expr node : cone({x}, is_stored)) {
    if (is_stored(node)) continue;
    const bool is_function = node->kind == Kind::Map && (info(node->op).domain == Domain::Analytic ||
                                                         node->op == Op::Div || node->op == Op::Sqrt);
    if (is_function || (node->kind >= Kind::Reduce && node->kind <= Kind::Weight)) return false;
    adds |= node->is(Op::Add) || node->is(Op::Sub);
    multiplies |= node->is(Op::Mul);
  }
  return !adds || !multiplies;
}

// A value that is computed again may miss its own extreme by a rounding. So a sole winner is known by its
// tag, and ties by being near.
Expr find_winners(Expr x) {
  Dataflow& flow = *x->flow;
  const Expr score = x[0];
  const Expr peak = aggregate(x->op, score, x->over);
  if (is_reproducible(score)) return equal(score, peak);
  const Expr tag = flow.add({.kind = Kind::Tag, .place = Place::Edge});
  const auto among_winners = [&](Expr term) {
    return weighted_sum(Kind::TieSum, x->op, term, score, x->over);
  };
  const Expr is_sole = less(among_winners(flow.constant(1)), 2.0);
  const double sign = x->op == Op::Maximum ? 1 : -1;
  const double slack = sign * (flow.real() == DType::F64 ? 0x1p-48 : 0x1p-20);
  const Expr bar =
      choose(is_sole, sign * kInfinity<double>, peak * choose(less(0.0, peak), 1 - slack, 1 + slack));
  return map(Op::Or, {equal(tag, choose(is_sole, among_winners(tag), 0.0)),
                      map(x->op == Op::Maximum ? Op::Ge : Op::Le, {score, bar})});
}

// As [rows of its own, K].
Expr as_matrix(Expr x) { return reshape(x, {x->width() / x->shape[-1], x->shape[-1]}); }

// The long side of the matrix is its last axis, along which accesses are wide.
Expr unroll_thin_product(Expr x) {
  const bool is_outer = x->kind == Kind::Outer;
  if (!is_outer && x->kind != Kind::Linear) return {};
  const Shape& matrix = is_outer ? x->shape : x[1]->shape;
  if (std::min(matrix[0], matrix[1]) > tuning::kThinMatrix) return {};
  const bool is_tall = matrix[0] > matrix[1];
  const Expr left = expand_dims(as_matrix(x[0]), is_tall ? 1 : 2);
  if (!is_outer)
    return reshape(reduce(Op::Add, left * (is_tall ? transpose(x[1]) : x[1]), is_tall ? 2 : 1), x->shape);
  Expr sum = reduce(Op::Add, left * expand_dims(as_matrix(x[1]), is_tall ? 2 : 1), 0);
  if (x->over != Place::Shared) sum = aggregate(Op::Add, sum, Place::Shared, x->over);
  return is_tall ? transpose(reshape(sum, {matrix[1], matrix[0]})) : reshape(sum, matrix);
}

// From 0 to 1 it needs no range reduction. This minimax polynomial is within an ulp or two of an f32.
Expr log1p_of_fraction(Expr x) {
  if (x->flow->real() == DType::F64) return call(Op::Log1p, x);
  constexpr std::array kCoefficients{1.0,          -0.499996483, 0.33321324,    -0.248571634, 0.191536531,
                                     -0.137537986, 0.0792044997, -0.0300657693, 0.0053648185};
  Expr sum = x->flow->constant(kCoefficients.back());
  for (const double coefficient : kCoefficients | std::views::reverse | std::views::drop(1))
    sum = map(Op::Fma, {sum, x, coefficient});
  return sum * x;
}

Expr expand(Expr x) {
  switch (x->kind) {
    case Kind::Softplus: return maximum(x[0], 0.0) + log1p_of_fraction(call(Op::Exp, -call(Op::Abs, x[0])));
    case Kind::Detach: return x[0];
    case Kind::Wins: return find_winners(x);
    case Kind::Weight: {
      const Expr peak = aggregate(Op::Maximum, x[0], x->over);
      return call(Op::Exp, x[0] - choose(equal(peak, -kInfinity<double>), 0.0, peak));
    }
    default: return {};
  }
}

// The operands of a product get one type. Those on edges get a node of their own, which can be stored for a
// chunk of the edges, whatever else is stored.
Expr prepare_product(Expr x) {
  constexpr int64_t kOfProduct = -1;
  if (x->kind != Kind::Linear && x->kind != Kind::Outer) return {};
  const DType type = x->flow->floats();
  Exprs operands = x->operands;
  for (size_t n = 0; n < operands.size(); ++n) {
    const Place rows = x->kind == Kind::Outer ? x->over : x[n]->place;
    const Expr whole = broadcast(x[n], x[n]->shape, rows);
    if (rows != Place::Edge) {
      operands[n] = whole->type == type ? whole : convert(whole, type);
    } else if (whole->kind != Kind::Convert || whole->attribute != kOfProduct) {
      operands[n] = x->flow->add({.kind = Kind::Convert,
                                  .operands = {whole},
                                  .place = rows,
                                  .shape = whole->shape,
                                  .attribute = kOfProduct,
                                  .type = type});
    }
  }
  return with_operands(x, operands);
}

// A parameter's gradient is first summed by a node, in a pass that runs anyway. Passes with products sum it
// up themselves, unless they have those sums already.
Exprs sum_parameters_by_node(const Exprs& roots) {
  Place last_end = Place::Shared;
  bool has_products = false;
  std::map<Expr, Place> summed;
  for (const Expr x : cone(roots)) {
    has_products |= x->kind == Kind::Linear && x->place == Place::Edge;
    if (!x->reduces_rows() || !is_end(x->place)) continue;
    last_end = std::max(last_end, x->place);
    if (x->kind == Kind::Aggregate && x->op == Op::Add) summed[x[0]] = x->place;
  }
  return rewrite(roots, [&](Expr x) {
    if (x->kind != Kind::Aggregate || x->place != Place::Shared || x->over != Place::Edge) return Expr();
    const Place end = summed.contains(x[0]) ? summed[x[0]] : has_products ? Place::Shared : last_end;
    return is_end(end) ? aggregate(Op::Add, aggregate(Op::Add, x[0], end), Place::Shared, end) : Expr();
  });
}

}  // namespace

Exprs lower(const Exprs& roots) {
  Exprs lowered = sum_parameters_by_node(rewrite(roots, unroll_thin_product));
  for (const auto rule : {take_softmax_online, expand, prepare_product}) lowered = rewrite(lowered, rule);
  return lowered;
}

}  // namespace tilewright::detail::message
