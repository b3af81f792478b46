// Loads, stores, atomics and scratch memory.
#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

// The operands are those of the node.
Value add_atomic(Op op, const Values& values, MemoryOrder order) {
  Nodes operands = nodes_of(values);
  const DType type = operands[0]->type.element;
  for (size_t n = 1; n < operands.size(); n += 2) operands[n] = converted(operands[n], type);
  operands = broadcast_together(std::move(operands), "atomic");
  return tracer().value_of(
      tracer().add({Opcode::Atomic, operands[1]->type, operands, static_cast<int64_t>(order), op}));
}

}  // namespace

Value load(Value pointer, Value mask, Value other, Location where, std::optional<DType> as) {
  Tracer& t = Tracer::current(where);
  const DType stored = t.node_of(pointer)->type.element;
  const DType type = as.value_or(stored);
  Nodes operands =
      broadcast_together({t.node_of(pointer), t.node_of(mask), converted(t.node_of(other), stored)}, "load");
  Node* loaded = converted(t.add({Opcode::Load, operands[2]->type, operands}), type);
  // The stored type may not hold `other`.
  Node* otherwise = converted(t.node_of(other), type);
  const bool is_zero = otherwise->opcode == Opcode::Constant && otherwise->attribute == 0;
  return t.value_of(stored == type || is_zero ? loaded : choose(operands[1], loaded, otherwise));
}

void prefetch(Value pointer, int64_t count, Location where) {
  constexpr int64_t kMost = 1 << 12;
  Tracer& t = Tracer::current(where);
  if (count < 1 || count > kMost)
    t.reject("prefetch: the count is {}, but must be from 1 to {}", count, kMost);
  Node* first = t.node_of(pointer);
  t.add({Opcode::Prefetch, {first->type.element, false, first->type.shape}, {first}, count});
}

void store(Value pointer, Value value, Value mask, Location where) {
  Tracer& t = Tracer::current(where);
  Node* address = t.node_of(pointer);
  Node* stored = stretched(converted(t.node_of(value), address->type.element), address->type.shape, "store");
  t.add({Opcode::Store,
         stored->type,
         {address, stored, stretched(t.node_of(mask), address->type.shape, "store")}});
}

Value atomic(Op op, Value pointer, Value value, Value mask, MemoryOrder order, Location where) {
  Tracer::current(where);
  return add_atomic(op, {pointer, value, mask}, order);
}

Value compare_and_swap(Value pointer, Value expected, Value value, Value mask, MemoryOrder order,
                       Location where) {
  Tracer::current(where);
  return add_atomic(Op::Replace, {pointer, value, mask, expected}, order);
}

Value scratch(DType type, int64_t count, Location where) {
  Tracer& t = Tracer::current(where);
  if (count < 1 || count > kMaxTileElements)
    t.reject("scratch: the size is {}, but must be from 1 to {} elements", count, kMaxTileElements);
  const Value start =
      t.value_of(t.add({Opcode::Scratch, {type, true}, {}, t.add_scratch({type, count, where})}));
  store(offset(start, arange(0, count, where), false, where), constant(type, 0, where),
        constant(DType::Bool, 1, where), where);
  return start;
}

}  // namespace tilewright::detail::trace
