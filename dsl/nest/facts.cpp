#include "dsl/nest/facts.hpp"

#include <algorithm>

#include "dsl/core/evaluate.hpp"

namespace tilewright::detail::nest {
namespace {

__extension__ using Wide = __int128;

constexpr Interval kAnything;

// Anything, if an end does not fit: then the arithmetic may have wrapped.
Interval hull(std::initializer_list<Wide> ends) {
  const auto [low, high] = std::minmax(ends);
  if (low < kAnything.low || high > kAnything.high) return kAnything;
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Interval either(Interval a, Interval b) { return hull({a.low, a.high, b.low, b.high}); }

// {1, 1} if it always holds, {0, 0} if never.
Interval comparison_range(Op op, Interval a, Interval b) {
  const bool apart = a.high < b.low || b.high < a.low;
  switch (op) {
    case Op::Lt: return {a.high < b.low ? 1 : 0, a.low < b.high ? 1 : 0};
    case Op::Le: return {a.high <= b.low ? 1 : 0, a.low <= b.high ? 1 : 0};
    case Op::Eq: return {0, apart ? 0 : 1};
    case Op::Ne: return {apart ? 1 : 0, 1};
    default: return {0, 1};
  }
}

Interval arithmetic_range(Op op, Interval a, Interval b) {
  const Wide low = a.low;
  const Wide high = a.high;
  switch (op) {
    case Op::Add: return hull({low + b.low, high + b.high});
    case Op::Sub: return hull({low - b.high, high - b.low});
    case Op::Mul: return hull({low * b.low, low * b.high, high * b.low, high * b.high});
    case Op::Neg: return hull({-low, -high});
    case Op::Abs: return hull({0, low < 0 ? -low : low, high < 0 ? -high : high});
    case Op::Minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::Excess:
      return hull({std::clamp<Wide>(low - b.high, 0, kAnything.high),
                   std::clamp<Wide>(high - b.low, 0, kAnything.high)});
    case Op::Div:
      if (b.low > 0) return hull({low / b.low, low / b.high, high / b.low, high / b.high});
      [[fallthrough]];
    case Op::CeilDiv: return b.low >= 0 ? hull({0, low, high}) : hull({0, low, high, -low, -high});
    case Op::Mod: {
      if (b.low <= 0) return hull({0, low, high});
      return {std::clamp<int64_t>(a.low, 1 - b.high, 0), std::clamp<int64_t>(a.high, 0, b.high - 1)};
    }
    case Op::And:
      if (a.low >= 0 && b.low >= 0) return {0, std::min(a.high, b.high)};
      return a.low >= 0 || b.low >= 0 ? Interval{0, a.low >= 0 ? a.high : b.high} : kAnything;
    case Op::Or:
    case Op::Xor: return a.low >= 0 && b.low >= 0 ? hull({0, high + b.high}) : kAnything;
    case Op::Shr:
      if (b.low == b.high && b.low >= 0 && b.low < 64) return {a.low >> b.low, a.high >> b.low};
      return hull({0, low, high});
    default: return kAnything;
  }
}

Interval map_range(const Node& node) {
  if (node.op == Op::Where) return either(node.operands[1]->range, node.operands[2]->range);
  const Expr a = node.operands.front();
  const Expr b = node.operands.back();
  // The words of a u64 from 2^63 up are negative, and so out of order.
  const bool unordered = a->type == DType::U64 && (a->range.low < 0 || b->range.low < 0);
  if (is_floating(a->type) || a->type == DType::Bool || unordered) return kAnything;
  if (node.op == Op::Cast) return a->range;
  if (info(node.op).domain == Domain::Ordered) return comparison_range(node.op, a->range, b->range);
  return arithmetic_range(node.op, a->range, b->range);
}

// Where it saturates an Excess is odd, but then a Minimum picks its other operand.
int64_t divisor_below_limit(Expr expr) {
  return expr->is(Op::Excess) ? std::min(expr->operands[0]->divisor, expr->operands[1]->divisor)
                              : expr->divisor;
}

int64_t map_divisor(const Node& node) {
  const int64_t a =
      node.op == Op::Minimum ? divisor_below_limit(node.operands.front()) : node.operands.front()->divisor;
  const int64_t b = node.operands.back()->divisor;
  switch (node.op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mod:
    case Op::Minimum:
    case Op::Maximum:
    case Op::Neg:
    case Op::Abs:
    case Op::Or:
    case Op::Xor:
    case Op::Cast: return std::min(a, b);
    case Op::Mul: return std::min(a * b, kMaxDivisor);
    case Op::And: return std::max(a, b);
    case Op::Shl: return a;
    case Op::Div:
      return node.operands.back()->is_constant(b) && a < kMaxDivisor ? std::max<int64_t>(a / b, 1) : 1;
    case Op::Where: return std::min(node.operands[1]->divisor, b);
    default: return 1;
  }
}

bool fits_32_bits(Expr expr) { return expr->range.within(range_of(DType::I32)); }

}  // namespace

Interval range_of(DType type) {
  if (is_floating(type) || size_of(type) == 8) return kAnything;
  return {identity_of(Op::Maximum, type), identity_of(Op::Minimum, type)};
}

int64_t divisor_of(int64_t value) {
  return int64_t{1} << std::countr_zero(static_cast<uint64_t>(value | kMaxDivisor));
}

void infer_facts(Node& node) {
  node.reads_memory = node.kind == Kind::Load;
  for (const Expr operand : node.operands) {
    node.axes |= operand->axes;
    node.reads_memory |= operand->reads_memory;
  }
  node.range = range_of(node.type);
  if (is_floating(node.type) || node.kind == Kind::Load || node.is(Op::Bitcast)) return;
  if (node.is_constant()) {
    node.range = {node.number, node.number};
    node.divisor = divisor_of(node.number);
    return;
  }
  if (const Interval range = map_range(node); range.within(node.range)) node.range = range;
  node.divisor = map_divisor(node);
}

DType working_type(Expr map) {
  const DType type = map->operands.back()->type;
  const bool narrows =
      type == DType::I64 && fits_32_bits(map) && std::ranges::all_of(map->operands, fits_32_bits);
  return narrows ? DType::I32 : type;
}

DType held_type(Expr expr) {
  if (expr->type != DType::I64 || !fits_32_bits(expr)) return expr->type;
  if (expr->kind == Kind::Map && expr->op != Op::Cast) return working_type(expr);
  return expr->kind == Kind::Local || expr->kind == Kind::Parameter ? DType::I64 : DType::I32;
}

}  // namespace tilewright::detail::nest
