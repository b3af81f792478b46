#include "dsl/passes/avoid_division.hpp"

#include "dsl/nest/facts.hpp"

namespace tilewright::detail {
namespace {

using nest::Expr;

// With r = (2^bits - 1) / d, the high half of x * r is the quotient or one less. For d = 0 it is 0, and stays
// so.
Expr unsigned_quotient(nest::Builder& b, Expr x, Expr d) {
  const Expr zero = b.constant(x->type, 0);
  const Expr one = b.constant(x->type, 1);
  const Expr estimate = b.map(Op::MulHigh, x, b.map(Op::Div, b.map(Op::Not, zero), d));
  const Expr rest = b.map(Op::Sub, x, b.map(Op::Mul, estimate, d));
  return b.map(Op::Add, estimate, b.where(b.map(Op::Gt, rest, b.map(Op::Sub, d, one)), one, zero));
}

Expr quotient(nest::Builder& b, Expr x, Expr d) {
  if (x->type != DType::I64) return unsigned_quotient(b, x, d);
  const auto is_narrow = [](Expr value) { return value->range.within(nest::range_of(DType::I32)); };
  const DType type = is_narrow(x) && is_narrow(d) ? DType::U32 : DType::U64;
  const auto magnitude = [&](Expr value) {
    return b.cast(value->range.low >= 0 ? value : b.map(Op::Abs, value), type);
  };
  const auto is_negative = [&](Expr value) { return b.map(Op::Lt, value, b.integer(0)); };

  Expr size = unsigned_quotient(b, magnitude(x), magnitude(d));
  if (type == DType::U32 && x->range.low >= 0) size = b.cast(size, DType::I32);
  size = b.cast(size, DType::I64);
  return b.where(b.map(Op::Xor, is_negative(x), is_negative(d)), b.map(Op::Neg, size), size);
}

}  // namespace

void avoid_division(nest::Program& program) {
  nest::Builder& b = program.builder;
  const auto rule = [&](Expr expr, std::span<const Expr> operands) -> Expr {
    if ((!expr->is(Op::Div) && !expr->is(Op::Mod)) || is_floating(expr->type)) return nullptr;
    const Expr x = operands[0];
    const Expr d = operands[1];
    if (x->axes == 0 || d->axes != 0) return nullptr;
    if (!d->is_constant())
      return expr->is(Op::Div) ? quotient(b, x, d) : b.map(Op::Sub, x, b.map(Op::Mul, quotient(b, x, d), d));

    // The device's compiler has better reciprocals for other constants.
    const auto bits = static_cast<uint64_t>(d->number);
    if (d->number <= 0 || !std::has_single_bit(bits) || (x->type == DType::I64 && x->range.low < 0))
      return nullptr;
    if (expr->is(Op::Div)) return b.map(Op::Shr, x, b.constant(x->type, std::countr_zero(bits)));
    return b.map(Op::And, x, b.constant(x->type, d->number - 1));
  };
  nest::for_each_nest(program.body, [&](nest::Nest& nest) { b.rewrite(nest.roots(), rule); });
}

}  // namespace tilewright::detail
