// tl::check, tl::device_assert and tl::device_print.
#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

std::string placeholder(size_t number) { return "{" + std::to_string(number) + "}"; }

// The text, followed by the values that it has no placeholder for.
std::string with_all_values(std::string_view text, size_t count) {
  std::vector<std::string> numbered;
  for (size_t n = 0; n < count; ++n) numbered.push_back(placeholder(n));
  std::string pattern = fill_in(text, numbered);
  for (const std::string& value : numbered) {
    if (pattern.find(value) == std::string::npos) pattern += " " + value;
  }
  return pattern;
}

}  // namespace

void report(Report kind, Value condition, std::string_view text, const Values& values, Location where) {
  Tracer& t = Tracer::current(where);
  Nodes operands = nodes_of(values);
  operands.insert(operands.begin(), t.node_of(condition));
  const char* operation = std::array{"check", "device_assert", "device_print"}[static_cast<size_t>(kind)];
  const Shape shape = broadcast_together(operands, operation)[0]->type.shape;

  std::string pattern = with_all_values(text, values.size());
  if (pattern.find("{}") != std::string::npos)
    t.reject("{}: the message has more {} than the {} values that follow it", operation, "{}", values.size());
  if (kind != Report::Check) {
    const auto show = [&](const Nodes& nodes) {
      std::vector<std::string> places;
      for (Node* node : nodes) {
        places.push_back(placeholder(operands.size() - 1));
        operands.push_back(node);
      }
      return detail::join(places);
    };
    std::string place =
        format("program ({})", show(nodes_of({program_id(0, {}), program_id(1, {}), program_id(2, {})})));
    if (!shape.empty()) place += format(", lane [{}]", show(positions(shape)));
    pattern = place + ": " + pattern;
  }

  operands = broadcast_together(std::move(operands), operation);
  ir::Message message{std::move(pattern), {}, where, kind == Report::Print};
  for (size_t n = 1; n < operands.size(); ++n) message.types.push_back(operands[n]->type.element);
  t.add({kind == Report::Print ? Opcode::Print : Opcode::Check, operands[0]->type, operands,
         t.add_message(std::move(message))});
}

}  // namespace tilewright::detail::trace
