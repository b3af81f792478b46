#include "dsl/core/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tilewright/detail/format.hpp"

namespace tilewright::detail {
namespace {

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    case Op::Le: return a <= b;
    case Op::Gt: return a > b;
    default: return a >= b;
  }
}

// A double has more than twice the digits of a float, so rounding its result again is still exact rounding.
double evaluate_real(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Mod: return std::fmod(a, b);
    case Op::Minimum: return a < b || std::isnan(a) ? a : b;
    case Op::Maximum: return a > b || std::isnan(a) ? a : b;
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Rint: return std::nearbyint(a);
    case Op::Round: return std::round(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Log: return std::log(a);
    case Op::Log2: return std::log2(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Pow: return std::pow(a, b);
    case Op::Atan2: return std::atan2(a, b);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    default: fail(ErrorKind::Internal, "{} is not defined on floats", op);
  }
}

// The exception: a sum of a product can be rounded wrongly twice.
double fused_multiply_add(DType type, double a, double b, double c) {
  if (type == DType::F64) return std::fma(a, b, c);
  return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}

// Wide enough that no operation on 64-bit operands, signed or not, overflows before it is wrapped.
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

Wide evaluate_integer(Op op, Wide a, Wide b, int bits) {
  const int shift = b < 0 || b > bits ? bits : static_cast<int>(b);
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * static_cast<int64_t>(b);  // the low 64 bits are the same
    case Op::Div: return b == 0 ? 0 : a / b;
    case Op::Mod: return b == 0 ? a : a % b;
    case Op::CeilDiv: return b == 0 ? 0 : a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
    case Op::Minimum: return a < b ? a : b;
    case Op::Maximum: return a > b ? a : b;
    case Op::Excess: return std::clamp<Wide>(a - b, 0, std::numeric_limits<int64_t>::max());
    case Op::Neg: return -a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::MulHigh: return static_cast<Wide>(static_cast<UnsignedWide>(a) * b >> bits);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return ~a;
    case Op::Shl: return a << shift;
    case Op::Shr: return a >> shift;
    default: fail(ErrorKind::Internal, "{} is not defined on integers", op);
  }
}

}  // namespace

Word evaluate(Op op, DType type, Word a, Word b, Word c) {
  if (op == Op::Replace) return b;
  const bool compares = info(op).domain == Domain::Ordered;
  if (is_floating(type)) {
    if (compares) return to_word(compare(op, real_of(a), real_of(b)));
    const double result = op == Op::Fma ? fused_multiply_add(type, real_of(a), real_of(b), real_of(c))
                                        : evaluate_real(op, real_of(a), real_of(b));
    return convert_word(to_word(result), DType::F64, type);
  }
  const auto widen = [type](Word word) {
    return type == DType::U64 ? Wide{static_cast<uint64_t>(word)} : Wide{word};
  };
  if (compares) return to_word(compare(op, widen(a), widen(b)));
  const auto result = static_cast<Word>(evaluate_integer(op, widen(a), widen(b), 8 * size_of(type)));
  if (type == DType::Bool) return result & 1;
  return size_of(type) == 8 ? result : convert_word(result, DType::I64, type);
}

Word identity_of(Op op, DType type) {
  // -0.0 + x is x for every x, whereas 0.0 + -0.0 is not -0.0.
  if (op == Op::Add) return is_floating(type) ? to_word(-0.0) : 0;
  if (type == DType::Bool) return to_word(op == Op::Minimum);
  const double infinity = std::numeric_limits<double>::infinity();
  return convert_word(to_word(op == Op::Minimum ? infinity : -infinity), DType::F64, type);
}

}  // namespace tilewright::detail
