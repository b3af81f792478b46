// Types, constants and names in generated C++.
#pragma once

#include <string>

#include "dsl/nest/print.hpp"

namespace tilewright::detail::codegen {

// An expression's text, with the precedence of its outermost operator, as in OpInfo.
struct Code {
  std::string text;
  int precedence = 0;

  // In parentheses, unless it binds at least as tightly as `loosest`.
  std::string within(int loosest) const { return precedence <= loosest ? text : "(" + text + ")"; }
};

inline std::string to_string(const Code& code) { return code.text; }

inline constexpr int kUnaryPrecedence = 3;
inline constexpr int kProductPrecedence = 5;
inline constexpr int kSumPrecedence = 6;
inline constexpr int kAndPrecedence = 14;
inline constexpr int kConditionalPrecedence = 16;

std::string_view type_name(DType type);
Code literal(DType type, Word word);

// `op`, other than a cast, on operands of `type`.
Code spell(Op op, DType type, std::span<const Code> operands);

// The prelude's type that stands for `op` in a reduction or an atomic.
std::string fold_name(Op op);

std::string function_name(const nest::Program& program);
// "const float*"
std::string pointer_type(const nest::Program& program, int buffer);
// Each like "const float* __restrict__ in1".
std::vector<std::string> parameter_declarations(const nest::Program& program);

}  // namespace tilewright::detail::codegen
