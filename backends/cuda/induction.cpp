#include "backends/cuda/induction.hpp"

#include <algorithm>
#include <utility>

namespace tilewright::detail::cuda {

InductionVariables::InductionVariables(nest::Program& program, const nest::For& loop)
    : program_(program),
      loop_{loop.counter, loop.start, loop.condition, loop.step, {}, loop.range},
      changing_{loop.counter->number} {
  std::map<int64_t, int> assignments;
  nest::walk(loop.body, [&](const nest::Statement& statement) {
    if (const auto* assign = std::get_if<nest::Assign>(&statement)) {
      changing_.insert(assign->local->number);
      ++assignments[assign->local->number];
    }
    for (const int buffer : statement.written_buffers()) written_.insert(buffer);
  });

  // This is one iteration, in symbols. A local that is assigned more than once is left as it is, and so stays
  // unknown.
  Values values;
  for (const nest::Statement& statement : loop.body) {
    const auto* assign = std::get_if<nest::Assign>(&statement);
    if (assign == nullptr || assignments[assign->local->number] > 1) continue;
    const int64_t number = assign->local->number;
    const nest::Expr value = with(values, assign->value);
    values[number] = value;
    if (assign->mode == nest::Assign::Mode::Constant) constants_[number] = value;
    if (assign->mode == nest::Assign::Mode::Update && is_integer(assign->local->type))
      variables_[number] = assign->local;
  }
  nest::Builder& b = program.builder;
  for (const auto& [number, variable] : variables_) {
    // A narrower one wraps after each step, which comes to the same as wrapping once.
    const nest::Expr next = values[number];
    const bool wraps =
        variable->type != DType::I64 && next->is(Op::Cast) && is_integer(next->operands[0]->type);
    const nest::Expr step =
        b.map(Op::Sub, b.cast(wraps ? next->operands[0] : next, DType::I64), b.cast(variable, DType::I64));
    if (is_invariant(step)) steps_[number] = step;
  }
}

bool InductionVariables::can_advance(nest::Expr expr) const {
  return !depends_on_changes(expanded(expr), [&](int64_t local) {
    return local == loop_.counter->number || steps_.contains(local);
  });
}

bool InductionVariables::is_invariant(nest::Expr expr) const {
  return !depends_on_changes(expr, [](int64_t /*local*/) { return false; });
}

nest::Block InductionVariables::snapshot() {
  nest::Block saves;
  for (const auto& [number, step] : steps_) {
    const nest::Expr variable = variables_[number];
    saves.emplace_back(nest::Assign{nest::Assign::Mode::Constant,
                                    snapshots_[number] = program_.new_local({}, variable->divisor),
                                    program_.builder.cast(variable, DType::I64)});
  }
  return saves;
}

InductionVariables::Iteration InductionVariables::later(nest::Expr counter, nest::Expr iterations) {
  nest::Builder& b = program_.builder;
  const auto advanced = [&](nest::Expr from, nest::Expr step) {
    return b.map(Op::Add, from, b.map(Op::Mul, iterations, step));
  };
  Values values{{loop_.counter->number, advanced(counter, loop_.step)}};
  for (const auto& [number, step] : steps_)
    values[number] = b.cast(advanced(snapshots_.at(number), step), variables_[number]->type);

  nest::If guard{with(values, loop_.condition), {}, {}};
  // The body's counter has a tighter range than the condition's, which keeps its bounds simple.
  const nest::Expr ahead = program_.new_local(loop_.range, loop_.counter->divisor);
  guard.then.emplace_back(
      nest::Assign{nest::Assign::Mode::Constant, ahead, std::exchange(values[loop_.counter->number], ahead)});
  return {std::move(guard), [this, values](nest::Expr expr) { return with(values, expanded(expr)); }};
}

nest::Expr InductionVariables::with(const Values& values, nest::Expr expr) const {
  program_.builder.rewrite(std::array{&expr},
                           [&](nest::Expr original, std::span<const nest::Expr> /*operands*/) {
                             return original->kind == nest::Kind::Local && values.contains(original->number)
                                        ? values.at(original->number)
                                        : nullptr;
                           });
  return expr;
}

bool InductionVariables::depends_on_changes(nest::Expr expr,
                                            const std::function<bool(int64_t)>& is_excused) const {
  return nest::any_node(expr, [&](nest::Expr part) {
    if (part->kind == nest::Kind::Local) return changing_.contains(part->number) && !is_excused(part->number);
    return part->kind == nest::Kind::Load &&
           (written_.contains(part->number) || program_.buffers[part->number].may_change_meanwhile());
  });
}

}  // namespace tilewright::detail::cuda
