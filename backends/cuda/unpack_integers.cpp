#include "backends/cuda/unpack_integers.hpp"

#include <algorithm>

namespace tilewright::detail::cuda {
namespace {

constexpr int64_t kUnit = 1 << 23;
constexpr int64_t kBitsOfUnit = 0x4b000000;
constexpr nest::Interval kSmall{-(1 << 16), 1 << 16};

// Gives null where it does not apply.
nest::Expr to_float(nest::Builder& b, nest::Expr integer) {
  auto [weight, rest] =
      nest::Linear::of(integer).partition([&](nest::Expr atom) { return atom->axes == integer->axes; });
  if (weight.terms.size() != 1 || weight.terms[0].coefficient != 1) return nullptr;
  const nest::Expr atom = weight.terms[0].atom;
  if (!atom->reads_memory || !atom->range.within(kSmall) || !b.sum(rest)->range.within(kSmall))
    return nullptr;

  nest::Expr bits = b.map(Op::Or, b.cast(atom, DType::U32), b.constant(DType::U32, kBitsOfUnit));
  if (atom->is(Op::Cast) && atom->operands[0]->type == DType::I8) {
    bits = b.map(Op::Xor, b.cast(b.bitcast(atom->operands[0], DType::U8), DType::U32),
                 b.constant(DType::U32, kBitsOfUnit + 128));
    rest.constant -= 128;
  } else if (atom->range.low < 0) {
    return nullptr;
  }
  return b.map(Op::Sub, b.bitcast(bits, DType::F32),
               b.cast(b.map(Op::Sub, b.integer(kUnit), b.sum(rest)), DType::F32));
}

}  // namespace

nest::Expr widened_bytes(nest::Expr expr) {
  if (expr->type != DType::F16 && expr->type != DType::BF16) return nullptr;
  for (const DType from : {DType::F32, DType::I64, DType::I8}) {
    if (!expr->is(Op::Cast) || expr->operands[0]->type != from) return nullptr;
    expr = expr->operands[0];
  }
  return expr->kind == nest::Kind::Load ? expr : nullptr;
}

void unpack_integers(nest::Program& program) {
  nest::for_each_nest(program.body, [&](nest::Nest& nest) {
    if (!nest.target || !program.buffers[nest.target->buffer].is_operand) return;
    program.builder.rewrite(
        std::array{&nest.value}, [&](nest::Expr original, std::span<const nest::Expr> operands) {
          if (widened_bytes(original) != nullptr) return original;
          const bool converts =
              original->is(Op::Cast) && original->type == DType::F32 && operands[0]->type == DType::I64;
          return converts ? to_float(program.builder, operands[0]) : nullptr;
        });
  });
}

}  // namespace tilewright::detail::cuda
