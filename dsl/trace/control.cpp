// Variables, loops and branches.
#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {

Value declare(Value initial, DType type, Location where) {
  Tracer& t = Tracer::current(where);
  Node* value = converted(t.node_of(initial), type);
  return t.value_of(t.add({Opcode::Variable, value->type, {value}}));
}

Value read(Value variable, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(variable);
  return t.value_of(t.add({Opcode::Read, node->type, {node}}));
}

void write(Value variable, Value value, Location where) {
  Tracer& t = Tracer::current(where);
  Node* node = t.node_of(variable);
  Node* written = converted(t.node_of(value), node->type.element);
  expect_same_pointee(node, written);
  t.add({Opcode::Write, node->type, {node, stretched(written, node->type.shape, "assignment to this Var")}});
}

Value begin_for(Value start, Value end, Value step, Location where) {
  Tracer& t = Tracer::current(where);
  Nodes operands;
  for (const Value bound : {start, end, step}) operands.push_back(converted(t.node_of(bound), DType::I64));
  if (operands[2]->opcode == Opcode::Constant && operands[2]->attribute == 0)
    t.reject("range: the step is 0");
  Node* loop = t.add({Opcode::For, {DType::I64}, operands});
  t.open(loop);
  return t.value_of(loop);
}

void begin_loop(Location where) {
  Tracer& t = Tracer::current(where);
  t.open(t.add({Opcode::Loop}));
}

Value begin_if(Value condition, Location where) {
  Tracer& t = Tracer::current(where);
  Node* branch = t.add({Opcode::If, {}, {t.node_of(condition)}});
  t.open(branch);
  return t.value_of(branch);
}

void begin_else(Value branch, Location where) {
  Tracer& t = Tracer::current(where);
  t.open(t.fresh_branch(branch));
}

void end_region() { tracer().close(); }

void abandon_region(Location where) noexcept { tracer().abandon(where); }

void break_loop(Location where) {
  Tracer& t = Tracer::current(where);
  if (!t.in_loop()) t.reject("break_ stands outside any tl::range or tl::while_");
  t.add({Opcode::Break});
}

void continue_loop(Location where) {
  Tracer& t = Tracer::current(where);
  if (!t.in_loop()) t.reject("continue_ stands outside any tl::range or tl::while_");
  t.add({Opcode::Continue});
}

void return_from_program(Location where) { Tracer::current(where).add({Opcode::Return}); }

}  // namespace tilewright::detail::trace
