#include "backends/codegen/spelling.hpp"

#include <algorithm>
#include <cmath>

#include "backends/runtime/cache.hpp"
#include "dsl/nest/facts.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::codegen {
namespace {

using Role = ir::Parameter::Role;

Code float_literal(DType type, Word word) {
  uint64_t bits = 0;
  write_word(type, &bits, word);
  if (is_narrow_float(type)) return {format("{}({})", type_name(type), bits)};
  if (!std::isfinite(real_of(word))) {
    return {format("from_bits<{}>({}{})", type_name(type), bits, type == DType::F32 ? "U" : "UL")};
  }
  std::string text = word_text(type, word);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return {text + (type == DType::F32 ? "f" : ""), std::signbit(real_of(word)) ? kUnaryPrecedence : 0};
}

}  // namespace

std::string_view type_name(DType type) {
  return std::array{
      "bool",     "int8_t", "int16_t", "int32_t", "int64_t", "uint8_t", "uint16_t", "uint32_t",
      "uint64_t", "f8e4m3", "f8e5m2",  "f16",     "bf16",    "float",   "double"}[static_cast<size_t>(type)];
}

Code literal(DType type, Word word) {
  if (is_floating(type)) return float_literal(type, word);
  if (type == DType::Bool) return {word_text(type, word)};
  if (size_of(type) < 4) return {format("{}({})", type_name(type), word)};
  const std::string suffix =
      format("{}{}", is_unsigned_integer(type) ? "U" : "", size_of(type) == 8 ? "L" : "");
  if (!is_signed_integer(type) || word >= 0) return {word_text(type, word) + suffix};
  // The lowest value has no literal of its own type.
  if (word == nest::range_of(type).low) return {format("{}{} - 1", word + 1, suffix), kSumPrecedence};
  return {word_text(type, word) + suffix, kUnaryPrecedence};
}

Code spell(Op op, DType type, std::span<const Code> operands) {
  const OpInfo& row = info(op);
  const bool logical = type == DType::Bool && !row.logical_spelling.empty();
  const int precedence = logical ? row.logical_precedence : row.precedence;
  // Readers know the precedence of arithmetic, and of comparisons under && and ||, but not of much else.
  const bool is_bitwise = row.domain == Domain::Bits && row.arity == 2 && precedence < kAndPrecedence;
  const int tighter = is_bitwise ? kUnaryPrecedence : std::min(precedence, kAndPrecedence) - 1;

  std::vector<std::string> texts;
  for (const Code& operand : operands) {
    const bool chains =
        row.arity == 2 && operand.precedence == precedence && (texts.empty() || precedence >= kAndPrecedence);
    texts.push_back(precedence == 0 || chains ? operand.text : operand.within(tighter));
  }
  return {fill_in(logical ? row.logical_spelling : row.spelling, texts), precedence};
}

std::string fold_name(Op op) {
  std::string name(to_string(op));
  name[0] += 'A' - 'a';
  return name;
}

std::string function_name(const nest::Program& program) { return "tw_" + safe_name(program.name); }

std::string pointer_type(const nest::Program& program, int buffer) {
  const nest::Buffer& pointee = program.buffers[buffer];
  return format("{}{}*", pointee.written ? "" : "const ", type_name(pointee.element));
}

std::vector<std::string> parameter_declarations(const nest::Program& program) {
  std::vector<std::string> declarations;
  for (int n = 0; n < std::ssize(program.parameters); ++n) {
    std::string type = text_of(type_name(program.parameters[n].element));
    if (program.parameters[n].role == Role::Pointer) {
      const bool alone = std::ranges::count(program.buffers, program.buffers[n].alias_class,
                                            &nest::Buffer::alias_class) == 1;
      type = pointer_type(program, n) + (alone ? " __restrict__" : "");
    }
    declarations.push_back(format("{} {}", type, program.name_of(n)));
  }
  return declarations;
}

}  // namespace tilewright::detail::codegen
