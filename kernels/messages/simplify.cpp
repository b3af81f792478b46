#include "kernels/messages/simplify.hpp"

#include <algorithm>

#include "kernels/support/types.hpp"
#include "kernels/tuning/common.hpp"

namespace tilewright::detail::message {
namespace {

Expr without_broadcast(Expr x) { return x->kind == Kind::Broadcast ? x[0] : x; }

// The same operation over edges, on features of another shape.
Expr with_shape_of(Expr x, Expr operand) {
  Node node = *x;
  node.operands = {operand};
  node.shape = operand->shape;
  return x->flow->add(std::move(node));
}

// Broadcasts move towards the results, so that all else runs on as few rows and features as it can.
Expr sink_broadcasts(Expr x) {
  if (std::ranges::none_of(x->operands, [](Expr operand) { return operand->kind == Kind::Broadcast; }))
    return {};
  Exprs bare = x->operands;
  Exprs shaped = x->operands;  // with their features, but their own rows
  for (size_t n = 0; n < bare.size(); ++n) {
    bare[n] = without_broadcast(bare[n]);
    shaped[n] = broadcast(bare[n], shaped[n]->shape);
  }
  if (x->is_view() && bare[0]->shape.empty()) return bare[0];
  switch (x->kind) {
    case Kind::Map: return map(x->op, bare);
    case Kind::Softplus: return softplus(bare[0]);
    case Kind::Convert: return convert(bare[0], x->type);
    case Kind::Detach: return detach(bare[0]);
    case Kind::Guard: return guard(bare[0], x->place);
    case Kind::Weight:
    case Kind::Wins:
    case Kind::Aggregate: return with_shape_of(x, bare[0]);
    case Kind::Cat: return cat(shaped, x->axis);
    case Kind::Broadcast:
    case Kind::Outer: return {};
    default: {
      Node node = *x;
      node.operands = shaped;
      node.place = shaped[0]->place;
      return x->flow->add(std::move(node));
    }
  }
}

Expr fold_constants(Expr x) {
  const Expr a = x[0];
  if (x->op == Op::Neg) return a->is(Op::Neg) ? a[0] : a->is(0.0) ? a : Expr();
  if (x->op == Op::Where) return x[1] == x[2] ? x[1] : Expr();
  if (x->operands.size() != 2) return {};
  const Expr b = x[1];
  if (a->kind == Kind::Constant && b->kind == Kind::Constant && x->op == Op::Sub)
    return x->flow->constant(real_of(a->attribute) - real_of(b->attribute));
  switch (x->op) {
    case Op::Add: return a->is(0.0) ? b : b->is(0.0) ? a : a == b ? 2.0 * a : Expr();
    case Op::Sub: return b->is(0.0) ? a : Expr();
    case Op::Mul: return a->is(1.0) ? b : b->is(1.0) ? a : Expr();
    case Op::Div: return b->is(1.0) ? a : Expr();
    case Op::Pow: return b->is(0.0) ? x->flow->constant(1) : b->is(1.0) ? a : b->is(2.0) ? a * a : Expr();
    default: return {};
  }
}

// The gradients of the slices of one tensor are each padded with zeros. Added up, they lie side by side.
Expr add_pieces(Expr a, Expr b) {
  if (a->kind != Kind::Cat || b->kind != Kind::Cat || a->axis != b->axis || a->shape != b->shape) return {};
  std::set<int64_t> seams;
  for (const Expr whole : {a, b}) {
    int64_t end = 0;
    for (const Expr piece : whole->operands) seams.insert(end += piece->shape[a->axis]);
  }
  Exprs sums;
  for (int64_t start = 0; const int64_t end : seams) {
    sums.push_back(slice(a, a->axis, start, end - start) + slice(b, a->axis, start, end - start));
    start = end;
  }
  return cat(sums, a->axis);
}

Expr slice_of_piece(Expr x) {
  if (x[0]->kind != Kind::Cat || x[0]->axis != x->axis) return {};
  int64_t start = x->attribute;
  for (const Expr piece : x[0]->operands) {
    if (start >= 0 && start + x->shape[x->axis] <= piece->shape[x->axis])
      return slice(piece, x->axis, start, x->shape[x->axis]);
    start -= piece->shape[x->axis];
  }
  return {};
}

bool is_zero_without_edges(Expr x) {
  if (x->kind == Kind::Linear) return is_zero_without_edges(x[0]);
  if (x->is_view() || x->kind == Kind::Broadcast || x->kind == Kind::Cat || x->kind == Kind::Reduce ||
      x->is(Op::Add) || x->is(Op::Sub) || x->is(Op::Neg))
    return std::ranges::all_of(x->operands, is_zero_without_edges);
  return (x->kind == Kind::Aggregate && x->op != Op::Mul && is_end(x->place)) || x->kind == Kind::Guard ||
         x->kind == Kind::Degree || x->is(0.0);
}

// A linear map as a sum of products: each value has its matrix.
using LinearTerms = std::map<Expr, Expr>;

bool lies_on_nodes(Expr x) {
  if (x->place != Place::Edge) return true;
  // The difference of two positions is exact where that of their images is not.
  const bool is_wide = x->shape[-1] > tuning::kThinMatrix;
  if (x->is(Op::Add) || x->is(Op::Sub) || x->is(Op::Neg))
    return is_wide && std::ranges::all_of(x->operands, [&](Expr term) {
             return term->shape == x->shape && lies_on_nodes(term);
           });
  return x->kind == Kind::Cat && x->axis == x->shape.size() - 1 &&
         std::ranges::all_of(x->operands, lies_on_nodes);
}

void collect_terms(Expr x, Expr matrix, LinearTerms& terms) {
  const auto is_worth_splitting = [](Expr piece) {
    return lies_on_nodes(piece) && piece->shape[-1] > tuning::kThinMatrix;
  };
  if (x->place == Place::Edge && x->kind == Kind::Cat && x->axis == x->shape.size() - 1 &&
      (lies_on_nodes(x) || std::ranges::any_of(x->operands, is_worth_splitting))) {
    for (int64_t start = 0; const Expr piece : x->operands) {
      collect_terms(piece, slice(matrix, 0, start, piece->shape[-1]), terms);
      start += piece->shape[-1];
    }
  } else if (x->place == Place::Edge && lies_on_nodes(x)) {
    collect_terms(x[0], x->is(Op::Neg) ? -matrix : matrix, terms);
    if (!x->is(Op::Neg)) collect_terms(x[1], x->is(Op::Sub) ? -matrix : matrix, terms);
  } else {
    Expr& sum = terms[x];
    sum = sum ? sum + matrix : matrix;
  }
}

// The same value, with a view that spares the last axis moved below a Cat along that axis, or below a sum.
Expr with_view_of_terms(Expr x) {
  const int last = x->shape.size() - 1;
  const bool spares_last = x->kind == Kind::Reshape || (x->kind == Kind::Slice && x->axis != last);
  if (x->place != Place::Edge || !spares_last || x[0]->shape.empty() || x[0]->shape[-1] != x->shape[-1])
    return x;
  const Expr whole = with_view_of_terms(x[0]);
  const bool is_joined = whole->kind == Kind::Cat && whole->axis == whole->shape.size() - 1;
  if (!is_joined && !lies_on_nodes(whole)) return x;
  Exprs terms = whole->operands;
  for (Expr& term : terms) {
    Shape shape = x->shape;
    shape[last] = term->shape[-1];
    term = with_view_of_terms(x->kind == Kind::Reshape ? reshape(term, shape)
                                                       : slice(term, x->axis, x->attribute, shape[x->axis]));
  }
  return is_joined ? cat(terms, last) : map(whole->op, terms);
}

// A linear map of cat(x_i, x_j - x_i) is one product on the targets, and one on the sources.
Expr split_linear(Expr x) {
  if (x->place != Place::Edge) return {};
  for (int side = 0; side < 2 && x[0]->is(Op::Mul); ++side) {
    const Expr factor = x[0][side];
    const Expr other = x[0][1 - side];
    if (factor->width() == 1 && other->shape == x[0]->shape && lies_on_nodes(other))
      return factor * linear(other, x[1]);
  }
  LinearTerms terms;
  const Expr exposed = with_view_of_terms(x[0]);
  collect_terms(exposed, x[1], terms);
  if (terms.size() == 1 && terms.contains(exposed)) return {};
  Expr total;
  for (const Place place : {Place::Shared, Place::Source, Place::Target, Place::Edge}) {
    for (const auto& [value, matrix] : terms) {
      if (value->place == place) total = total ? total + linear(value, matrix) : linear(value, matrix);
    }
  }
  return total;
}

bool is_edge_linear(Expr x) { return x->kind == Kind::Linear && x->place == Place::Edge; }

// Whether a sum over edges would take a product off the edges.
bool has_linear_term(Expr x) {
  if (x->is(Op::Add) || x->is(Op::Sub) || x->is(Op::Neg))
    return std::ranges::any_of(x->operands, has_linear_term);
  Exprs wide = factors_of(x);
  std::erase_if(wide, [](Expr factor) { return factor->width() == 1; });
  return wide.size() == 1 && is_edge_linear(wide[0]) && wide[0]->shape == x->shape;
}

// A sum over edges commutes with a linear map, and with factors that are the same for all edges of a node.
Expr factor_sum(Expr x) {
  const Expr term = x[0];
  const Place end = x->place;
  const auto sum = [&](Expr other) { return aggregate(Op::Add, other, end); };
  if (term->is(Op::Neg)) return -sum(term[0]);
  if ((term->is(Op::Add) || term->is(Op::Sub)) && has_linear_term(term))
    return map(term->op, Exprs{sum(term[0]), sum(term[1])});
  if (term->is(Op::Div) && term->place != end && lies_within(term[1]->place, end))
    return guard(sum(term[0]) / term[1], end);
  if (lies_within(term->place, end)) return guard(term * x->flow->degree(end), end);

  Exprs own;
  Exprs others;
  for (const Expr factor : factors_of(term))
    (lies_within(factor->place, end) ? own : others).push_back(factor);
  if (!own.empty()) return guard(product_of(own) * sum(product_of(others)), end);
  if (!has_linear_term(term)) return {};
  Expr& product = *std::ranges::find_if(
      others, [&](Expr factor) { return is_edge_linear(factor) && factor->shape == term->shape; });
  const Expr matrix = product[1];
  product = product[0];
  return linear(sum(product_of(others)), matrix);
}

// What `x` is, but for its shape and its derivative. It notes whether that has been detached.
Expr bare_value(Expr x, bool& is_detached) {
  for (; x->kind == Kind::Reshape || x->kind == Kind::Detach; x = x[0])
    is_detached |= x->kind == Kind::Detach;
  return x;
}

// A softmax that is written out, as exp(x - max x), can be taken online too. A Weight is 0 in a group of only
// -inf, where that formula gives NaN.
Expr find_weight(Expr x) {
  if (!x[0]->is(Op::Sub) || x[0][0]->shape != x[0][1]->shape) return {};
  const Expr score = x[0][0];
  bool is_detached = false;
  const Expr peak = bare_value(x[0][1], is_detached);
  if (peak->kind != Kind::Aggregate || peak->op != Op::Maximum ||
      bare_value(peak[0], is_detached) != without_reshapes(score) || !is_detached)
    return {};
  return among_edges(Kind::Weight, Op::Maximum, score, peak->place) *
         choose(equal(x[0][1], -kInfinity<double>), kPoison<double>, 1.0);
}

// Weights are multiplied by one reciprocal for each node, which a sum over edges then takes out.
Expr divide_weights(Expr x) {
  const bool has_weight = std::ranges::any_of(
      factors_of(x[0]), [](Expr factor) { return without_reshapes(factor)->kind == Kind::Weight; });
  return has_weight && is_end(x[1]->place) ? x[0] * (1.0 / x[1]) : Expr();
}

Expr simplified_map(Expr x) {
  const Expr found = x->op == Op::Add   ? add_pieces(x[0], x[1])
                     : x->op == Op::Exp ? find_weight(x)
                     : x->op == Op::Div ? divide_weights(x)
                                        : Expr();
  return found ? found : fold_constants(x);
}

Expr simplified(Expr x) {
  if (const Expr sunk = sink_broadcasts(x); sunk && broadcast(sunk, x->shape, x->place) != x) return sunk;
  switch (x->kind) {
    case Kind::Map: return simplified_map(x);
    case Kind::Convert: return x->type == x[0]->type || x->type == DType::F64 ? x[0] : Expr();
    case Kind::Guard: return is_zero_without_edges(x[0]) ? x[0] : Expr();
    case Kind::Slice: return slice_of_piece(x);
    case Kind::Linear: return split_linear(x);
    case Kind::Weight:
    case Kind::Wins:
    case Kind::Aggregate:
      if (x[0]->kind == Kind::Reshape) return reshape(with_shape_of(x, x[0][0]), x->shape);
      return x->kind == Kind::Aggregate && x->op == Op::Add && is_end(x->place) ? factor_sum(x) : Expr();
    default: return {};
  }
}

}  // namespace

Exprs factors_of(Expr x) {
  const bool is_reshaped = x->kind == Kind::Reshape;
  const Expr product = without_reshapes(x);
  if (!product->is(Op::Mul) || x->place != Place::Edge) return {x};
  Exprs factors;
  for (const Expr operand : product->operands) {
    if (is_reshaped && operand->width() != 1 && operand->width() != x->shape.product()) return {x};
    const Expr factor = !is_reshaped ? operand : reshape(operand, operand->width() == 1 ? Shape() : x->shape);
    for (const Expr inner : factors_of(factor)) factors.push_back(inner);
  }
  return factors;
}

Expr product_of(Exprs factors) {
  std::ranges::sort(factors, {}, [](Expr x) { return std::pair(x->width(), x->id); });
  Expr product;
  for (const Expr factor : factors) product = product ? product * factor : factor;
  return product;
}

Exprs simplify(const Exprs& roots) { return rewrite(roots, simplified); }

}  // namespace tilewright::detail::message
