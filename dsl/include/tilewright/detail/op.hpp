// The element-wise operations, one row each, and the promotion rules. The front end checks types against this
// table, and the IR printers and both code generators take their spelling from it.
#pragma once

#include <array>
#include <string_view>

#include "tilewright/dtype.hpp"

namespace tilewright::detail {

// clang-format off
enum class Op : uint8_t {
  Add, Sub, Mul, Div, Mod, CeilDiv, Minimum, Maximum, Excess, Neg, Abs, MulHigh,
  And, Or, Xor, Not, Shl, Shr,
  Eq, Ne, Lt, Le, Gt, Ge,
  Floor, Ceil, Trunc, Rint, Round, Sqrt, Fma,
  Exp, Exp2, Expm1, Log, Log2, Log1p, Pow, Rsqrt, Sin, Cos, Atan2, Tanh, Erf, Sigmoid,
  Replace, Where, Bitcast, Cast,
};
// clang-format on

enum class Domain : uint8_t {
  Numbers,   // a bool counts as an integer
  Integers,  // likewise
  Bits,      // integers, or bools that stay bools
  Ordered,   // numbers in, bool out
  Reals,     // floats, correctly rounded
  Analytic,  // floats, to within a few ULP, and at some cost
  Any,
};

struct OpInfo {
  std::string_view name;
  int arity;
  Domain domain;
  // C++ that every back end's prelude accepts, for scalars and vectors alike. The result's type follows the
  // operands.
  std::string_view spelling;
  // Of `spelling`, as in C++: a lower number binds tighter, and 0 is a call.
  int precedence = 0;
  // Replace the two above when the operands are bools.
  std::string_view logical_spelling = {};
  int logical_precedence = 0;
};

// clang-format off
inline constexpr std::array kOps{
    OpInfo{"add",     2, Domain::Numbers,  "{} + {}", 6},
    OpInfo{"sub",     2, Domain::Numbers,  "{} - {}", 6},
    OpInfo{"mul",     2, Domain::Numbers,  "{} * {}", 5},
    OpInfo{"div",     2, Domain::Numbers,  "divide({}, {})"},
    OpInfo{"mod",     2, Domain::Numbers,  "modulo({}, {})"},
    OpInfo{"cdiv",    2, Domain::Integers, "cdiv({}, {})"},
    OpInfo{"minimum", 2, Domain::Numbers,  "minimum({}, {})"},
    OpInfo{"maximum", 2, Domain::Numbers,  "maximum({}, {})"},
    OpInfo{"excess",  2, Domain::Integers, "excess({}, {})"},  // a - b, clamped to 0 and up; for loop bounds
    OpInfo{"neg",     1, Domain::Numbers,  "-{}", 3},
    OpInfo{"abs",     1, Domain::Numbers,  "absolute({})"},
    OpInfo{"umulhi",  2, Domain::Integers, "umulhi({}, {})"},  // on u32 and u64 alone
    OpInfo{"and",     2, Domain::Bits,     "{} & {}", 11, "{} && {}", 14},
    OpInfo{"or",      2, Domain::Bits,     "{} | {}", 13, "{} || {}", 15},
    OpInfo{"xor",     2, Domain::Bits,     "{} ^ {}", 12, "{} != {}", 10},
    OpInfo{"not",     1, Domain::Bits,     "~{}", 3, "!{}", 3},
    OpInfo{"shl",     2, Domain::Integers, "shift_left({}, {})"},
    OpInfo{"shr",     2, Domain::Integers, "shift_right({}, {})"},
    OpInfo{"eq",      2, Domain::Ordered,  "{} == {}", 10},
    OpInfo{"ne",      2, Domain::Ordered,  "{} != {}", 10},
    OpInfo{"lt",      2, Domain::Ordered,  "{} < {}", 9},
    OpInfo{"le",      2, Domain::Ordered,  "{} <= {}", 9},
    OpInfo{"gt",      2, Domain::Ordered,  "{} > {}", 9},
    OpInfo{"ge",      2, Domain::Ordered,  "{} >= {}", 9},
    OpInfo{"floor",   1, Domain::Reals,    "floor({})"},
    OpInfo{"ceil",    1, Domain::Reals,    "ceil({})"},
    OpInfo{"trunc",   1, Domain::Reals,    "trunc({})"},
    OpInfo{"rint",    1, Domain::Reals,    "rint({})"},
    OpInfo{"round",   1, Domain::Reals,    "round({})"},
    OpInfo{"sqrt",    1, Domain::Reals,    "sqrt({})"},
    OpInfo{"fma",     3, Domain::Reals,    "fma({}, {}, {})"},
    OpInfo{"exp",     1, Domain::Analytic, "exp({})"},
    OpInfo{"exp2",    1, Domain::Analytic, "exp2({})"},
    OpInfo{"expm1",   1, Domain::Analytic, "expm1({})"},
    OpInfo{"log",     1, Domain::Analytic, "log({})"},
    OpInfo{"log2",    1, Domain::Analytic, "log2({})"},
    OpInfo{"log1p",   1, Domain::Analytic, "log1p({})"},
    OpInfo{"pow",     2, Domain::Analytic, "pow({}, {})"},
    OpInfo{"rsqrt",   1, Domain::Analytic, "rsqrt({})"},
    OpInfo{"sin",     1, Domain::Analytic, "sin({})"},
    OpInfo{"cos",     1, Domain::Analytic, "cos({})"},
    OpInfo{"atan2",   2, Domain::Analytic, "atan2({}, {})"},
    OpInfo{"tanh",    1, Domain::Analytic, "tanh({})"},
    OpInfo{"erf",     1, Domain::Analytic, "erf({})"},
    OpInfo{"sigmoid", 1, Domain::Analytic, "sigmoid({})"},
    OpInfo{"replace", 2, Domain::Any,      "{1}"},  // what an exchange does to a cell
    OpInfo{"where",   3, Domain::Any,      "where({}, {}, {})"},
    OpInfo{"bitcast", 1, Domain::Any,      "from_bits<{1}>({0})"},
    OpInfo{"cast",    1, Domain::Any,      "cast<{1}>({0})"},
};
// clang-format on
static_assert(kOps.size() == static_cast<size_t>(Op::Cast) + 1);

constexpr const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }
constexpr std::string_view to_string(Op op) { return info(op).name; }

// What promotion knows of an operand. A literal is any C++ value, as opposed to a traced one.
struct OperandType {
  DType type;
  bool literal = false;
};

// The type in which two operands meet.
constexpr DType common_type(OperandType a, OperandType b) {
  if (b.type < a.type) return common_type(b, a);  // bool, signed, unsigned, floating
  if (is_floating(b.type) && b.literal && (a.literal || !is_floating(a.type))) return DType::F32;
  if (is_floating(a.type)) {
    if (a.literal != b.literal) return a.literal ? b.type : a.type;
    if (a.type == DType::F8E4M3 && b.type == DType::F8E5M2) return DType::F16;
    return a.type == DType::F16 && b.type == DType::BF16 ? DType::F32 : b.type;
  }
  if (is_floating(b.type)) return b.type;
  if (b.type == DType::Bool) return DType::Bool;
  if (is_signed_integer(b.type)) return DType::I64;
  if (a.type == DType::Bool) return b.type;
  if (a.literal != b.literal) {
    const DType traced = a.literal ? b.type : a.type;
    return is_signed_integer(traced) ? DType::I64 : traced;
  }
  // Even a u64 gives way to a signed operand: a size_t must not make offsets and their masks unsigned.
  return is_unsigned_integer(a.type) ? b.type : DType::I64;
}

// The type to which `op` converts its operands. For a unary operation, `b` repeats `a`.
constexpr DType operand_type(Op op, OperandType a, OperandType b) {
  const DType common = op == Op::Shl || op == Op::Shr ? common_type(a, a) : common_type(a, b);
  // No offset is made with these, and a key that is packed into a u64 must keep its order.
  if (info(op).domain == Domain::Bits &&
      ((a.type == DType::U64 && !a.literal) || (b.type == DType::U64 && !b.literal)))
    return DType::U64;
  const bool keeps_bools = info(op).domain == Domain::Bits || info(op).domain == Domain::Any;
  return common == DType::Bool && !keeps_bools ? DType::I64 : common;
}

constexpr DType result_type(Op op, DType operands) {
  return info(op).domain == Domain::Ordered ? DType::Bool : operands;
}

constexpr bool accepts(Op op, DType type) {
  switch (info(op).domain) {
    case Domain::Integers:
    case Domain::Bits: return !is_floating(type);
    case Domain::Reals:
    case Domain::Analytic: return is_floating(type);
    default: return true;
  }
}

}  // namespace tilewright::detail
