// Ranges and divisors, and the narrowing to 32 bits that ranges allow.
#pragma once

#include "dsl/nest/expr.hpp"

namespace tilewright::detail::nest {

Interval range_of(DType type);

// The largest power of two in `value`, up to kMaxDivisor.
int64_t divisor_of(int64_t value);

// Fills in the facts of a Constant, a Map or a Load, from those of its operands.
void infer_facts(Node& node);

// The type in which generated code computes a Map's operands: i32 for i64 arithmetic that fits.
DType working_type(Expr map);

// The type in which generated code holds the value.
DType held_type(Expr expr);

}  // namespace tilewright::detail::nest
