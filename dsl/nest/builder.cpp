#include "dsl/nest/builder.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "dsl/core/evaluate.hpp"
#include "dsl/nest/facts.hpp"

namespace tilewright::detail::nest {
namespace {

// The type in which `op` is computed on operands of `type`.
DType legal_type(Op op, DType type) {
  if (is_narrow_float(type)) return DType::F32;
  if (is_signed_integer(type) || (type == DType::Bool && info(op).domain != Domain::Bits)) return DType::I64;
  return type == DType::U8 || type == DType::U16 ? DType::U32 : type;
}

// Whether the low bits of the result depend only on the low bits of the operands.
bool is_modular(Expr expr) {
  constexpr std::array kModular{Op::Add, Op::Sub, Op::Mul, Op::Neg, Op::And, Op::Or, Op::Xor, Op::Not};
  return expr->kind == Kind::Map && size_of(expr->type) == 8 && std::ranges::count(kModular, expr->op) > 0;
}

// Whether an f32 is a whole number that a 16-bit float holds, as a quantised weight is.
bool holds_exactly(DType half, Expr value) {
  const int64_t most = half == DType::F16 ? 2048 : 256;
  return value->is(Op::Cast) && is_integer(value->operands[0]->type) &&
         value->operands[0]->type != DType::U64 && value->operands[0]->range.within({-most, most});
}

// x / c * c + x % c is x. A reshape leaves such sums.
std::optional<Linear> undo_division(const Linear& form) {
  for (const Linear::Term& term : form.terms) {
    const Expr remainder = term.atom;
    const int64_t scale = term.coefficient;
    if (!remainder->is(Op::Mod) || !remainder->operands[1]->is_constant()) continue;
    for (const Linear::Term& other : form.terms) {
      const Expr quotient = other.atom;
      if (!quotient->is(Op::Div) || quotient->operands != remainder->operands) continue;
      if (other.coefficient != evaluate(Op::Mul, DType::I64, scale, remainder->operands[1]->number)) continue;
      Linear whole = form.partition([&](Expr atom) { return atom == remainder || atom == quotient; }).second;
      whole.add(remainder->operands[0], scale);
      return whole;
    }
  }
  return std::nullopt;
}

}  // namespace

Expr Builder::intern(Node node) {
  const auto [entry, is_new] =
      interned_.try_emplace({node.kind, node.type, node.number, node.op, node.operands, node.range.high});
  if (is_new) {
    node.id = static_cast<int>(nodes_.size());
    entry->second = &nodes_.emplace_back(std::move(node));
  }
  return entry->second;
}

Expr Builder::constant(DType type, Word word) {
  Node node{Kind::Constant, type, word};
  infer_facts(node);
  return intern(std::move(node));
}

Expr Builder::leaf(Kind kind, DType type, int64_t number, Interval range, int64_t divisor) {
  return intern({.kind = kind, .type = type, .number = number, .range = range, .divisor = divisor});
}

Expr Builder::index(int axis, int64_t extent) {
  if (extent == 1) return integer(0);
  return intern({.kind = Kind::Index,
                 .type = DType::I64,
                 .number = axis,
                 .range = {0, extent - 1},
                 .axes = axis_bit(axis)});
}

std::vector<Expr> Builder::indices(const Shape& extents) {
  std::vector<Expr> point(extents.size());
  for (int axis = 0; axis < extents.size(); ++axis) point[axis] = index(axis, extents[axis]);
  return point;
}

Expr Builder::plain_map(Op op, DType type, std::vector<Expr> operands) {
  Node node{Kind::Map, type, 0, op, std::move(operands)};
  infer_facts(node);
  return node.range.low == node.range.high ? constant(type, node.range.low) : intern(std::move(node));
}

Expr Builder::map(Op op, Expr a, Expr b, Expr c) {
  const DType type = a->type;
  const DType result = result_type(op, type);
  std::vector operands{a, b, c};
  operands.resize(info(op).arity);
  if (std::ranges::all_of(operands, [](Expr operand) { return operand->is_constant(); })) {
    const auto word = [](Expr operand) { return operand != nullptr ? operand->number : 0; };
    return constant(result, evaluate(op, type, word(a), word(b), word(c)));
  }
  if (op == Op::Gt || op == Op::Ge) return map(op == Op::Gt ? Op::Lt : Op::Le, b, a);
  if (const DType legal = legal_type(op, type); legal != type) {
    for (Expr& operand : operands) operand = cast(operand, legal);
    return cast(apply(op, legal, operands), result);
  }
  Expr simpler = nullptr;
  if (type == DType::Bool) simpler = simplify_logic(op, a, b);
  if (type == DType::I64) simpler = simplify_index_arithmetic(op, a, b);
  if (simpler != nullptr) return simpler;
  return plain_map(op, result, std::move(operands));
}

Expr Builder::apply(Op op, DType type, std::span<const Expr> operands) {
  const auto operand = [&](size_t n) { return n < operands.size() ? operands[n] : nullptr; };
  switch (op) {
    case Op::Cast: return cast(operands[0], type);
    case Op::Bitcast: return bitcast(operands[0], type);
    case Op::Where: return where(operands[0], operands[1], operands[2]);
    default: return map(op, operands[0], operand(1), operand(2));
  }
}

Expr Builder::simplify_logic(Op op, Expr a, Expr b) {
  if (op == Op::Not) {
    if (a->is(Op::Not)) return a->operands[0];
    if (a->is(Op::Or)) return map(Op::And, map(Op::Not, a->operands[0]), map(Op::Not, a->operands[1]));
    const bool invertible = (a->is(Op::Lt) || a->is(Op::Le)) && !is_floating(a->operands[0]->type);
    return invertible ? map(a->is(Op::Lt) ? Op::Le : Op::Lt, a->operands[1], a->operands[0]) : nullptr;
  }
  if (a->is_constant()) std::swap(a, b);
  if (a == b) return op == Op::Xor ? boolean(false) : a;
  if (!b->is_constant()) return op == Op::And ? fuse_range_test(a, b) : nullptr;
  if (op == Op::Xor) return b->number != 0 ? map(Op::Not, a) : a;
  return (op == Op::And) == (b->number != 0) ? a : b;
}

// `0 <= x && x < n` is one unsigned comparison. Only for a loaded x: a position's two bounds become loop
// bounds.
Expr Builder::fuse_range_test(Expr earlier, Expr upper) {
  const Expr lower = earlier->is(Op::And) ? earlier->operands[1] : earlier;
  if (!lower->is(Op::Le) || !upper->is(Op::Lt) || !lower->operands[0]->is_constant(0)) return nullptr;
  const Expr x = upper->operands[0];
  const Expr limit = upper->operands[1];
  if (lower->operands[1] != x || x->type != DType::I64 || !x->reads_memory || limit->range.low < 0)
    return nullptr;
  const Expr test = map(Op::Lt, cast(x, DType::U64), cast(limit, DType::U64));
  return lower == earlier ? test : map(Op::And, earlier->operands[0], test);
}

Expr Builder::simplify_index_arithmetic(Op op, Expr a, Expr b) {
  const auto scaled = [this](Expr value, int64_t scale, Linear form = {}) {
    form.add(value, scale);
    return sum(form);
  };
  const bool by_positive_constant = b != nullptr && b->is_constant() && b->number > 0;
  switch (op) {
    case Op::Add: return scaled(b, 1, Linear::of(a));
    case Op::Sub: return scaled(b, -1, Linear::of(a));
    case Op::Neg: return scaled(a, -1);
    case Op::Mul:
      if (a->is_constant()) std::swap(a, b);
      if (b->is_constant()) return scaled(a, b->number);
      return a->id > b->id ? map(op, b, a) : nullptr;
    case Op::Shl: return b->is_constant() ? scaled(a, evaluate(Op::Shl, DType::I64, 1, b->number)) : nullptr;
    case Op::Div:
    case Op::Mod: return by_positive_constant ? divide_by_constant(op, a, b->number) : nullptr;
    case Op::Minimum:
    case Op::Maximum:
      if (b->range.high <= a->range.low) std::swap(a, b);
      if (a->range.high > b->range.low && a != b) return nullptr;
      return op == Op::Minimum ? a : b;
    default: return nullptr;
  }
}

// (q * c + r) / c is q + r / c, as long as nothing is negative.
Expr Builder::divide_by_constant(Op op, Expr dividend, int64_t divisor) {
  if (divisor == 1) return op == Op::Div ? dividend : integer(0);
  if (dividend->range.low < 0) return nullptr;
  const Linear whole = Linear::of(dividend);
  Linear quotient;
  Linear rest;
  for (const auto [atom, coefficient] : whole.terms) {
    const bool divides = coefficient % divisor == 0;
    (divides ? quotient : rest).add(atom, divides ? coefficient / divisor : coefficient);
  }
  quotient.constant = whole.constant / divisor;
  rest.constant = whole.constant % divisor;
  const Expr remainder = sum(rest);
  if (remainder->range.low < 0) return nullptr;
  if (op == Op::Mod && remainder->range.high < divisor) return remainder;
  const Expr last = plain_map(op, DType::I64, {remainder, integer(divisor)});
  return op == Op::Mod ? last : map(Op::Add, sum(quotient), last);
}

Expr Builder::sum(const Linear& form) {
  if (const std::optional<Linear> whole = undo_division(form)) return sum(*whole);
  Expr total = nullptr;
  const auto append = [&](Expr atom, int64_t coefficient) {
    const bool subtracts = total != nullptr && coefficient < 0 && coefficient != Interval{}.low;
    const int64_t factor = subtracts ? -coefficient : coefficient;
    Expr term = integer(factor);
    if (atom != nullptr) term = factor == 1 ? atom : plain_map(Op::Mul, DType::I64, {atom, term});
    total = total == nullptr ? term : plain_map(subtracts ? Op::Sub : Op::Add, DType::I64, {total, term});
  };
  for (const auto [atom, coefficient] : form.terms) append(atom, coefficient);
  if (form.constant != 0 || total == nullptr) append(nullptr, form.constant);
  return total;
}

Expr Builder::all_of(std::span<const Expr> masks) {
  Expr all = boolean(true);
  for (const Expr mask : masks) all = map(Op::And, all, mask);
  return all;
}

Expr Builder::where(Expr condition, Expr a, Expr b) {
  if (condition->is_constant() || a == b) return condition->is_constant(0) ? b : a;
  if (a->kind == Kind::Load && a->other() == b &&
      (a->mask() == condition || std::ranges::count(conjuncts(a->mask()), condition) > 0))
    return a;
  if (a->type == DType::Bool) {
    return map(Op::Or, map(Op::And, condition, a), map(Op::And, map(Op::Not, condition), b));
  }
  return plain_map(Op::Where, a->type, {condition, a, b});
}

Expr Builder::cast(Expr value, DType type) {
  const DType from = value->type;
  if (from == type) return value;
  if (value->is_constant()) return constant(type, convert_word(value->number, from, type));
  if (type == DType::Bool) return map(Op::Ne, value, constant(from, 0));
  if (from == DType::Bool)
    return where(value, constant(type, convert_word(1, from, type)), constant(type, 0));
  if ((is_narrow_float(from) && type != DType::F32) || (is_narrow_float(type) && from != DType::F32)) {
    return cast(cast(value, DType::F32), type);
  }
  if (is_half(from) && value->is(Op::Cast) && holds_exactly(from, value->operands[0]))
    return value->operands[0];
  if (is_floating(from) && is_integer(type) && size_of(type) < 4) {
    const auto [low, high] = range_of(type);
    const Expr whole = cast(cast(value, DType::I32), DType::I64);
    return cast(map(Op::Minimum, map(Op::Maximum, whole, integer(low)), integer(high)), type);
  }
  if (is_integer(from) && is_floating(type) && size_of(from) < 4) return cast(cast(value, DType::I64), type);
  if (is_integer(from) && is_integer(type)) {
    const bool was_widened =
        value->is(Op::Cast) && is_integer(value->operands[0]->type) && size_of(from) == 8;
    if (was_widened) return cast(value->operands[0], type);
    if (size_of(type) <= 4 && is_modular(value) && held_type(value) == from)
      return cast(low_bits(value), type);
  }
  return plain_map(Op::Cast, type, {value});
}

Expr Builder::bitcast(Expr value, DType type) {
  if (value->is_constant()) return constant(type, reinterpret_word(value->number, value->type, type));
  return plain_map(Op::Bitcast, type, {value});
}

// 64-bit arithmetic of which at most 32 bits are kept, done in u32.
Expr Builder::low_bits(Expr value) {
  if (!is_modular(value) || held_type(value) != value->type) return cast(value, DType::U32);
  if (const auto found = low_bits_.find(value); found != low_bits_.end()) return found->second;
  const Expr a = low_bits(value->operands[0]);
  return low_bits_[value] =
             map(value->op, a, value->operands.size() > 1 ? low_bits(value->operands[1]) : nullptr);
}

Expr Builder::load(int buffer, Expr offset, Expr mask, Expr other) {
  if (mask->is_constant(0)) return other;
  if (mask->is_constant(1)) other = constant(other->type, 0);
  Node node{.kind = Kind::Load, .type = other->type, .number = buffer, .operands = {offset, mask, other}};
  infer_facts(node);
  return intern(std::move(node));
}

Expr Builder::rebuild(Expr expr, std::span<const Expr> operands) {
  if (std::ranges::equal(operands, expr->operands)) return expr;
  if (expr->kind == Kind::Load)
    return load(static_cast<int>(expr->number), operands[0], operands[1], operands[2]);
  return apply(expr->op, expr->type, operands);
}

void Builder::rewrite(std::span<Expr* const> roots, const Rule& rule) {
  std::vector<Expr> originals;
  for (const Expr* root : roots) originals.push_back(*root);
  std::unordered_map<Expr, Expr> rewritten;
  visit(originals, [&](Expr expr) {
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr operand : expr->operands) operands.push_back(rewritten.at(operand));
    const Expr replacement = rule(expr, operands);
    rewritten[expr] = replacement != nullptr ? replacement : rebuild(expr, operands);
  });
  for (Expr* root : roots) *root = rewritten.at(*root);
}

Expr Builder::reindex(Expr root, std::span<const Expr> point) {
  rewrite(std::array{&root}, [&](Expr original, std::span<const Expr> /*operands*/) {
    return original->kind == Kind::Index && original->number < std::ssize(point) ? point[original->number]
                                                                                 : nullptr;
  });
  return root;
}

Expr Builder::substitute(Expr root, const std::map<Expr, Expr>& replacements) {
  rewrite(std::array{&root}, [&](Expr original, std::span<const Expr> /*operands*/) {
    const auto found = replacements.find(original);
    return found != replacements.end() ? found->second : nullptr;
  });
  return root;
}

}  // namespace tilewright::detail::nest
