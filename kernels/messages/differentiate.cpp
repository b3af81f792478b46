#include "kernels/messages/differentiate.hpp"

#include <numbers>
#include <ranges>

namespace tilewright::detail::message {
namespace {

// The adjoint of an operand of y, from the adjoint g of y. It still has the features of y.
Expr map_adjoint(Expr y, size_t operand, Expr g) {
  using std::numbers::ln2;
  const Expr a = y[0];
  const Expr x = y[operand];
  const Expr other = y->operands.size() > 1 ? y[operand == 0 ? 1 : 0] : Expr();
  const bool is_first = operand == 0;
  switch (y->op) {
    case Op::Add: return g;
    case Op::Sub: return is_first ? g : -g;
    case Op::Neg: return -g;
    case Op::Mul: return g * other;
    case Op::Fma: return operand == 2 ? g : g * other;
    case Op::Div: return is_first ? g / other : -g * (y / x);
    case Op::Mod: return is_first ? g : -g * detach(call(Op::Trunc, a / x));
    case Op::Minimum: return choose(less(other, x), 0.0, choose(equal(x, other), 0.5 * g, g));
    case Op::Maximum: return choose(less(x, other), 0.0, choose(equal(x, other), 0.5 * g, g));
    case Op::Abs: return g * (less(0.0, x) - less(x, 0.0));
    case Op::Where: return operand == 1 ? choose(a, g, 0.0) : choose(a, 0.0, g);
    case Op::Sqrt: return g * (0.5 / y);
    case Op::Rsqrt: return g * (-0.5 * y * y * y);
    case Op::Exp: return g * y;
    case Op::Exp2: return g * (y * ln2);
    case Op::Expm1: return g * call(Op::Exp, x);
    case Op::Log: return g / x;
    case Op::Log2: return g / (x * ln2);
    case Op::Log1p: return g / (1.0 + x);
    case Op::Pow:
      if (!is_first) return g * (y * call(Op::Log, choose(equal(a, 0.0), 1.0, a)));
      if (other->kind == Kind::Constant)
        return other->is(0.0) ? g * 0.0 : g * (other * map(Op::Pow, {x, real_of(other->attribute) - 1}));
      return g * (other * map(Op::Pow, {choose(map(Op::And, {equal(x, 0.0), equal(other, 0.0)}), 1.0, x),
                                        other - 1.0}));
    case Op::Sin: return g * call(Op::Cos, x);
    case Op::Cos: return -g * call(Op::Sin, x);
    case Op::Atan2: {
      const Expr square = x * x + other * other;  // At the origin the derivative is 0, as in PyTorch.
      return (is_first ? g : -g) * (other / choose(equal(square, 0.0), 1.0, square));
    }
    case Op::Tanh: return g * (1.0 - y * y);
    case Op::Erf: return g * (2 * std::numbers::inv_sqrtpi * call(Op::Exp, -(x * x)));
    case Op::Sigmoid: return g * (y * (1.0 - y));
    default: y->flow->reject("{} has no derivative; mp::detach makes its result a constant", y->op);
  }
}

Expr pad_slice(Expr y, Expr g) {
  Exprs pieces;
  const auto pad = [&](int64_t extent) {
    Shape shape = y->shape;
    shape[y->axis] = extent;
    if (extent > 0) pieces.push_back(zeros(*y->flow, shape));
  };
  pad(y->attribute);
  pieces.push_back(g);
  pad(y[0]->shape[y->axis] - y->attribute - y->shape[y->axis]);
  return cat(pieces, y->axis);
}

Expr aggregate_adjoint(Expr y, Expr g) {
  if (y->op == Op::Add) return g;
  if (y->op == Op::Mul) return g * y / y[0];
  const Expr wins = among_edges(Kind::Wins, y->op, y[0], y->place);
  return choose(wins, g / maximum(aggregate(Op::Add, wins, y->place), 1.0), 0.0);
}

Expr adjoint(Expr y, size_t operand, Expr g) {
  switch (y->kind) {
    case Kind::Map: return map_adjoint(y, operand, g);
    case Kind::Softplus: return g * call(Op::Sigmoid, y[0]);
    case Kind::Guard: return guard(g, y->place);
    case Kind::Reshape: return reshape(g, y[0]->shape);
    case Kind::Transpose: return transpose(g);
    case Kind::Slice: return pad_slice(y, g);
    case Kind::Cat: {
      int64_t start = 0;
      for (size_t before = 0; before < operand; ++before) start += y[before]->shape[y->axis];
      return slice(g, y->axis, start, y[operand]->shape[y->axis]);
    }
    case Kind::Reduce:
      if (y->op == Op::Add) return broadcast(g, y[0]->shape);
      return g * y->flow->add({.kind = Kind::Share,
                               .operands = {y[0]},
                               .place = y->place,
                               .shape = y[0]->shape,
                               .op = y->op,
                               .axis = y->axis});
    case Kind::Linear: return linear(g, transpose(y[1]));
    case Kind::Outer: return operand == 0 ? linear(y[1], transpose(g)) : linear(y[0], g);
    case Kind::Weight: return g * y;
    case Kind::Aggregate: return aggregate_adjoint(y, g);
    default: return g;
  }
}

// The adjoint of broadcasting features.
Expr sum_to(Expr g, const Shape& shape) {
  const int missing = g->shape.size() - shape.size();
  for (int axis = g->shape.size() - 1; axis >= 0; --axis) {
    if (axis < missing || shape[axis - missing] == 1) g = reduce(Op::Add, g, axis);
  }
  return reshape(g, shape);
}

// The rows on which a node uses its operands.
Place rows_of_use(Expr y) { return y->reduces_rows() ? y->over : y->place; }

class ReverseMode {
 public:
  ReverseMode(const Exprs& results, const Exprs& cotangents, const Exprs& inputs)
      : varied_(inputs.begin(), inputs.end()), exposed_(results.begin(), results.end()) {
    const ExprSet nodes = cone(results);
    for (const Expr x : nodes) {
      const bool is_flat = x->is_mask || x->kind == Kind::Detach || x->kind == Kind::Share;
      if (!is_flat &&
          std::ranges::any_of(x->operands, [&](Expr operand) { return varied_.contains(operand); }))
        varied_.insert(x);
    }
    for (const Expr y : nodes | std::views::reverse) {
      if (y->kind == Kind::Guard || is_hidden(y, rows_of_use(y))) continue;
      for (const Expr operand : y->operands) {
        if (operand->place == rows_of_use(y)) exposed_.insert(operand);
      }
    }
    for (size_t n = 0; n < results.size(); ++n) {
      if (varied_.contains(results[n]) && !results[n]->is_mask)
        add(results[n], results[n]->place, cotangents[n]);
    }
    for (const Expr y : nodes | std::views::reverse) {
      y->flow->at(y->where);
      if (const Expr g = adjoint_of(y)) pass_on(y, g);
    }
  }

  // Null if it is 0.
  Expr adjoint_of(Expr x) {
    Expr total;
    for (const auto& [rows, g] : pending_[x]) {
      const Expr term = rows == x->place ? g : aggregate(Op::Add, g, x->place, rows);
      total = total ? total + term : term;
    }
    return total;
  }

 private:
  // A value of the nodes that only edges use is also computed at nodes without edges. Whatever it is there,
  // even NaN, must stay out of the gradients.
  bool is_hidden(Expr y, Place rows) const {
    return is_end(rows) && y->place == rows && !exposed_.contains(y);
  }

  void add(Expr x, Place rows, Expr g) {
    Expr& sum = pending_[x][rows];
    sum = sum ? sum + g : g;
  }

  void pass_on(Expr y, Expr g) {
    const Place rows = rows_of_use(y);
    const auto guarded = [&](Expr x) { return is_hidden(y, rows) ? guard(x, rows) : x; };
    for (size_t n = 0; n < y->operands.size(); ++n) {
      const Expr x = y[n];
      if (!varied_.contains(x) || x->is_mask) continue;
      if (y->kind == Kind::Linear && n == 1) {
        add(x, Place::Shared, outer(guarded(y[0]), guarded(g), rows));
      } else {
        const Expr term = sum_to(adjoint(y, n, g), x->shape);
        add(x, rows, is_hidden(x, rows) && x->kind != Kind::Input ? term : guarded(term));
      }
    }
  }

  ExprSet varied_;
  ExprSet exposed_;  // a result depends on all of their rows
  // Terms on the same rows are added before they are aggregated.
  std::map<Expr, std::map<Place, Expr>> pending_;
};

}  // namespace

Exprs pull_back(const Exprs& results, const Exprs& cotangents, const Exprs& inputs) {
  ReverseMode sweep(results, cotangents, inputs);
  Exprs gradients;
  for (const Expr input : inputs) {
    const Expr gradient = sweep.adjoint_of(input);
    gradients.push_back(
        broadcast(gradient ? gradient : input->flow->constant(0), input->shape, input->place));
  }
  return gradients;
}

// The gradients are linear in the cotangents, so reverse mode transposes them, and the cotangents drop out.
Exprs push_forward(const Exprs& results, const Exprs& inputs, const Exprs& tangents) {
  Exprs cotangents;
  for (const Expr result : results) {
    cotangents.push_back(result->flow->add_distinct(
        {.kind = Kind::Input, .place = result->place, .shape = result->shape, .type = result->flow->real()}));
  }
  return pull_back(pull_back(results, cotangents, inputs), tangents, cotangents);
}

// The product of exactly k values is their k-th elementary symmetric polynomial, which Newton's identities
// give from the sums of their powers. With more zeros than `order`, all wanted derivatives are 0.
Exprs set_zero_factors_apart(const Exprs& results, int order) {
  return rewrite(results, [&](Expr y) {
    if (y->kind != Kind::Aggregate || y->op != Op::Mul || y->attribute != 0 || order == 0) return Expr();
    const Expr is_zero = equal(y[0], 0.0);
    const Expr count = aggregate(Op::Add, is_zero, y->place);
    const Expr zero = choose(is_zero, y[0], 0.0);
    Exprs power_sums;
    Exprs symmetric{y->flow->constant(1)};
    Expr of_zeros = equal(count, 0.0);
    Expr power = zero;
    for (int k = 1; k <= order; ++k, power = power * zero) {
      power_sums.push_back(aggregate(Op::Add, power, y->place));
      Expr sum = y->flow->constant(0);
      for (int i = 1; i <= k; ++i)
        sum = sum + (i % 2 == 1 ? 1.0 : -1.0) / k * (symmetric[k - i] * power_sums[i - 1]);
      symmetric.push_back(sum);
      of_zeros = choose(equal(count, k), sum, of_zeros);
    }
    Node others = *y;
    others.operands = {choose(is_zero, 1.0, y[0])};
    return y->flow->add_distinct(std::move(others)) * of_zeros;
  });
}

}  // namespace tilewright::detail::message
