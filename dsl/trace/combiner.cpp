#include "dsl/trace/combiner.hpp"

#include <algorithm>

namespace tilewright::detail::trace {

TracedCombiner::TracedCombiner(const Nodes& state, const Combine& combine, Location where) {
  Tracer& t = tracer();
  const int64_t fields = std::ssize(state);
  function.body = t.record([&] {
    std::array<Nodes, 2> states;
    for (int64_t n = 0; n < 2 * fields; ++n) {
      const ir::Type& type = state[n % fields]->type;
      if (type.pointer) t.reject("pointers cannot be reduced or scanned; use tl::load to read them");
      states[n / fields].push_back(t.add({Opcode::Argument, {type.element}, {}, n}));
    }
    function.results = nodes_of(combine(values_of(states[0]), values_of(states[1])));
    for (int64_t n = 0; n < fields; ++n)
      function.results[n] = converted(function.results[n], state[n]->type.element);
  });

  for (const Node* node : function.body) {
    const bool computes =
        node->opcode == Opcode::Map || node->opcode == Opcode::Constant || node->opcode == Opcode::Argument;
    if (computes && node->type.shape.empty() && !node->type.pointer) continue;
    Tracer::current(node->where)
        .reject(
            "a combining function can only compute on scalars, but it has `{}`; use tl::where for a branch, "
            "auto for a tl::Var, "
            "and do the rest outside it",
            node->opcode);
  }
  Tracer::current(where);

  std::map<const Node*, Node*> own;
  for (Node* node : function.body) own[node] = node;
  Nodes arguments;
  const auto take_in = [&](Node*& node) {
    if (!own.contains(node)) {
      own[node] = arguments.emplace_back(
          t.add_detached({Opcode::Argument, node->type, {}, 2 * fields + std::ssize(captured)}));
      captured.push_back(node);
    }
    node = own[node];
  };
  for (Node* node : function.body) std::ranges::for_each(node->operands, take_in);
  std::ranges::for_each(function.results, take_in);
  function.body.insert(function.body.begin(), arguments.begin(), arguments.end());
}

Nodes TracedCombiner::operator()(const Nodes& earlier, const Nodes& later) const {
  Nodes arguments = earlier;
  arguments.insert(arguments.end(), later.begin(), later.end());
  arguments.insert(arguments.end(), captured.begin(), captured.end());
  const Shape& shape = later[0]->type.shape;

  std::map<const Node*, Node*> tiles;
  for (const Node* node : function.body) {
    Node copy = *node;
    for (Node*& operand : copy.operands) operand = tiles.at(operand);
    if (node->opcode == Opcode::Map) copy.type.shape = shape;
    Node* value =
        node->opcode == Opcode::Argument ? arguments[node->attribute] : tracer().add(std::move(copy));
    tiles[node] = stretched(value, shape, "reduce");
  }
  Nodes results;
  for (const Node* result : function.results) results.push_back(tiles.at(result));
  return results;
}

}  // namespace tilewright::detail::trace
