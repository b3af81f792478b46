// The text of the tile IR, as TILEWRIGHT_DUMP writes it.
#include "dsl/ir/ir.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::ir {
namespace {

std::string attribute_text(const Node& node) {
  switch (node.opcode) {
    case Opcode::Constant: return word_text(node.type.element, node.attribute);
    case Opcode::Reduce: return format("{} axes={}", node.op, node.attribute);
    case Opcode::Atomic:
      return format("{} {}", node.op, std::array{"relaxed", "acquire", "release", "acq_rel"}[node.attribute]);
    case Opcode::Dot:
    case Opcode::Accumulate: return node.attribute != 0 ? "tf32" : "";
    case Opcode::Scratch:
    case Opcode::Argument:
    case Opcode::Scan:
    case Opcode::Field:
    case Opcode::MultipleOf:
    case Opcode::Print:
    case Opcode::Prefetch:
    case Opcode::Parameter:
    case Opcode::ProgramId:
    case Opcode::NumPrograms:
    case Opcode::Arange:
    case Opcode::ExpandDims:
    case Opcode::Check: return std::to_string(node.attribute);
    default: return {};
  }
}

bool has_value(const Node& node) {
  return node.opcode == Opcode::Atomic ||
         (!node.has_effect() && !node.writes_variable() && node.opcode <= Opcode::For);
}

void print_region(const Region& region, const std::string& indent, std::string& text) {
  for (const Node* node : region) {
    std::vector<std::string> words{
        std::string(node->opcode == Opcode::Map ? to_string(node->op) : to_string(node->opcode))};
    if (std::string attribute = attribute_text(*node); !attribute.empty())
      words.push_back(std::move(attribute));
    for (const Node* operand : node->operands) words.push_back(format("%{}", operand->id));
    text += indent;
    text +=
        has_value(*node) ? format("%{} = {} : {}", node->id, join(words, " "), node->type) : join(words, " ");
    for (const Region& inner : node->regions) {
      text += " {\n";
      print_region(inner, indent + "  ", text);
      text += indent + "}";
    }
    text += node->is_pure() ? "\n" : format("  // {}\n", short_location(node->where));
  }
}

}  // namespace

std::string_view to_string(Opcode opcode) {
  static constexpr std::array kNames{
      "parameter", "scratch",  "argument", "constant", "program_id",  "num_programs", "arange", "expand_dims",
      "broadcast", "map",      "offset",   "gather",   "multiple_of", "keep",         "reduce", "scan",
      "field",     "dot",      "stage",    "sort",     "load",        "store",        "atomic", "check",
      "print",     "prefetch", "variable", "read",     "write",       "accumulate",   "for",    "loop",
      "if",        "break",    "continue", "return"};
  static_assert(kNames.size() == static_cast<size_t>(Opcode::Return) + 1);
  return kNames[static_cast<size_t>(opcode)];
}

std::string to_string(const Type& type) {
  return format("{}{}{}", type.element, type.pointer ? "*" : "",
                type.shape.empty() ? "" : to_string(type.shape));
}

std::string short_location(Location where) {
  const std::string_view file = where.file_name();
  return format("{}:{}", file.substr(file.rfind('/') + 1), where.line());
}

std::string describe_argument(std::span<const std::string> names, size_t position) {
  return names.empty() ? format("argument {}", position + 1)
                       : format("argument {} ({})", position + 1, names[position]);
}

void reject(const std::string& kernel, Location where, const std::string& problem) {
  fail(ErrorKind::Kernel, "{}:{}: in kernel {}: {}", where.file_name(), where.line(), kernel, problem);
}

std::string print(const Function& function) {
  std::string text = format("kernel {} {\n", function.name);
  print_region(function.body, "  ", text);
  for (int number = 0; const auto& [axis, combiner] : function.scans) {
    text += format("}\nscan {} along axis {} {\n", number++, axis);
    print_region(combiner.body, "  ", text);
    for (const Node* result : combiner.results) text += format("  result %{}\n", result->id);
  }
  return text + "}\n";
}

}  // namespace tilewright::detail::ir
