#include "backends/cuda/induction.hpp"

#include <algorithm>
#include <utility>

namespace tilewright::detail::cuda {

using namespace nest;

InductionVariables::InductionVariables(Program& program, For& loop)
    : program_(program), loop_{loop.counter, loop.start, loop.condition, loop.step, {}, loop.range} {
  std::map<int64_t, int> assignments;
  walk(loop.body, [&](const Statement& statement) {
    if (const auto* assign = std::get_if<Assign>(&statement)) {
      changing_.insert(assign->local->number);
      ++assignments[assign->local->number];
    }
    for (const int buffer : statement.written_buffers()) written_.insert(buffer);
  });

  // This is one iteration, in symbols. A local that is assigned more than once is left as it is, and so stays
  // unknown.
  Values values;
  for (const Statement& statement : loop.body) {
    if (const auto* nest = std::get_if<Nest>(&statement)) {
      for (Expr* root : (advanceable_[nest] = *nest).roots()) *root = with(values, *root);
    }
    const auto* assign = std::get_if<Assign>(&statement);
    if (assign == nullptr || assignments[assign->local->number] > 1) continue;
    values[assign->local->number] = with(values, assign->value);
    if (assign->mode == Assign::Mode::Update && assign->local->type == DType::I64)
      variables_[assign->local->number] = assign->local;
  }

  changing_.insert(loop.counter->number);
  Values steps;
  for (const auto& [number, variable] : variables_) {
    const Expr step = program.builder.map(Op::Sub, values[number], variable);
    if (is_known(step)) steps[number] = step;
  }
  steps_ = steps;
  changing_.erase(loop.counter->number);
  std::erase_if(advanceable_, [&](const auto& entry) {
    return !std::ranges::all_of(entry.second.roots(), [&](Expr root) { return is_known(root); });
  });
}

Block InductionVariables::snapshot() {
  Block saves;
  for (const auto& [number, step] : steps_) {
    const Expr variable = variables_[number];
    saves.emplace_back(Assign{Assign::Mode::Constant,
                              snapshots_[number] = program_.new_local({}, variable->divisor), variable});
  }
  return saves;
}

If InductionVariables::advance(std::span<const Nest* const> nests, Expr counter, Expr iterations) {
  Builder& b = program_.builder;
  const auto advanced = [&](Expr from, Expr step) {
    return b.map(Op::Add, from, b.map(Op::Mul, iterations, step));
  };
  Values values{{loop_.counter->number, advanced(counter, loop_.step)}};
  for (const auto& [number, step] : steps_) values[number] = advanced(snapshots_.at(number), step);

  If later{with(values, loop_.condition), {}, {}};
  // The body's counter has a tighter range than the condition's, which keeps its bounds simple.
  Expr& own = values[loop_.counter->number];
  const Expr ahead = program_.new_local(loop_.range, loop_.counter->divisor);
  later.then.emplace_back(Assign{Assign::Mode::Constant, ahead, std::exchange(own, ahead)});
  for (const Nest* nest : nests) {
    Nest copy = advanceable_.at(nest);
    for (Expr* root : copy.roots()) *root = with(values, *root);
    later.then.emplace_back(std::move(copy));
  }
  return later;
}

Expr InductionVariables::with(const Values& values, Expr expr) {
  program_.builder.rewrite(std::array{&expr}, [&](Expr original, std::span<const Expr> /*operands*/) {
    return original->kind == Kind::Local && values.contains(original->number) ? values.at(original->number)
                                                                              : nullptr;
  });
  return expr;
}

bool InductionVariables::is_known(Expr expr) const {
  bool known = true;
  visit({&expr, 1}, [&](Expr part) {
    if (part->kind == Kind::Local)
      known &= !changing_.contains(part->number) || steps_.contains(part->number);
    if (part->kind == Kind::Load)
      known &= !written_.contains(part->number) && !program_.buffers[part->number].may_change_meanwhile();
  });
  return known;
}

}  // namespace tilewright::detail::cuda
