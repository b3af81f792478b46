#include "kernels/messages/edge_passes.hpp"

#include <algorithm>
#include <ranges>

namespace tilewright::detail::message {
namespace {

// Shared if it has none.
Place end_of(Expr task) { return is_end(task->place) ? task->place : Place::Shared; }

}  // namespace

bool narrows(Expr x) {
  return (x->kind == Kind::Reduce || x->kind == Kind::Linear) && x->place == Place::Edge &&
         x->width() * tuning::kNarrowing <= x[0]->width();
}

EdgePasses::EdgePasses(const Exprs& wanted, const ExprSet& given, int64_t most_sums, int64_t matrix_bytes)
    : given_(given), most_sums_(most_sums), matrix_bytes_(matrix_bytes) {
  find_tasks(wanted);
  cut_below_light_aggregates();
  order_tasks();
}

std::optional<Engine> EdgePasses::library_engine(Expr x) const {
  if (x->kind == Kind::Cat && x->place == Place::Shared && x->width() > tuning::kLargestJoinedParameter)
    return Engine::Copies;
  const bool is_product = x->kind == Kind::Linear || x->kind == Kind::Outer;
  return is_product && !is_edge_product(x) ? std::optional(Engine::Gemm) : std::nullopt;
}

int EdgePasses::last_pass_for(Expr x) const {
  int last = -1;
  for (const Expr node : cone({x}, [&](Expr other) { return is_given(other); })) {
    if (pass_of_.contains(node) && is_barrier(node)) last = std::max(last, pass_of_.at(node));
  }
  return last;
}

void EdgePasses::find_tasks(const Exprs& wanted) {
  for (const Expr x : cone(wanted, [&](Expr node) { return is_given(node); })) {
    if (!is_given(x) && x->reduces_rows() && x->over == Place::Edge) tasks_.insert(x);
  }
  for (const Expr x : wanted) {
    if (x->place == Place::Edge && !is_barrier(x)) tasks_.insert(x);
  }
}

ExprSet EdgePasses::body_of(Expr task) const {
  return cone({task}, [&](Expr x) { return x != task && is_barrier(x); });
}

bool EdgePasses::has_dots(Expr task) const {
  return std::ranges::any_of(body_of(task),
                             [&](Expr x) { return is_edge_product(x) && (x == task || !is_barrier(x)); });
}

// Where products only give a few numbers for each edge, such as scores, those are stored, and the aggregates
// that follow need no dots.
void EdgePasses::cut_below_light_aggregates() {
  for (const Expr task : ExprSet(tasks_)) {
    if (!is_end(task->place) || !has_dots(task)) continue;
    const auto is_cut = [&](Expr x) { return !is_barrier(x) && narrows(x) && has_dots(x); };
    const ExprSet above = cone(task->operands, [&](Expr x) { return is_barrier(x) || is_cut(x); });
    if (std::ranges::any_of(above,
                            [&](Expr x) { return is_edge_product(x) && !is_barrier(x) && !is_cut(x); }))
      continue;
    Exprs found;
    std::ranges::copy_if(above, std::back_inserter(found), is_cut);
    cuts_.insert(found.begin(), found.end());
    tasks_.insert(found.begin(), found.end());
  }
}

// List scheduling. The task with the longest chain behind it decides the kind of the next pass, which leaves
// the others as long as possible to find company.
void EdgePasses::order_tasks() {
  std::map<Expr, Exprs> awaited;
  std::map<Expr, int> chain;
  for (const Expr task : tasks_ | std::views::reverse) {
    for (const Expr x : cone(task->operands, [&](Expr node) { return is_given(node); })) {
      if (!tasks_.contains(x) || !is_barrier(x)) continue;
      awaited[task].push_back(x);
      chain[x] = std::max(chain[x], chain[task] + 1);
    }
  }
  const auto is_done = [&](Expr task) { return pass_of_.contains(task); };
  while (pass_of_.size() < tasks_.size()) {
    Exprs ready;
    std::ranges::copy_if(tasks_, std::back_inserter(ready), [&](Expr task) {
      return !is_done(task) && std::ranges::all_of(awaited[task], is_done);
    });
    const Expr first = std::ranges::max(
        ready, {}, [&](Expr task) { return std::tuple(chain[task], end_of(task), has_dots(task)); });
    const Step& step = steps.emplace_back(fill_pass(first, ready));
    for (const Exprs& done : {step.aggregates, step.stores()}) {
      for (const Expr task : done) pass_of_[task] = static_cast<int>(steps.size()) - 1;
    }
  }
}

Step EdgePasses::fill_pass(Expr first, const Exprs& ready) const {
  Step step{Engine::Blocks, Place::Edge, end_of(first), has_dots(first)};
  for (const Expr task : ready) {
    if (step.end == Place::Shared && step.has_dots && has_dots(task)) step.end = end_of(task);
  }
  if (is_end(step.end) && !step.has_dots) step.engine = Engine::Groups;

  ExprSet body;
  int64_t sums = 0;
  const auto add = [&](Expr task) {
    ExprSet joined = body_of(task);
    joined.insert(body.begin(), body.end());
    const int64_t more = task->kind == Kind::Outer ? padded_width(task->shape) : 0;
    const auto tensors =
        std::ranges::count_if(joined, [&](Expr x) { return is_barrier(x) || tasks_.contains(x); });
    const bool is_full = tensors > tuning::kTensorsOfAPass || sums + more > most_sums_ ||
                         bytes_of_matrices(joined) > std::max(matrix_bytes_, bytes_of_matrices(body));
    if (task != first && is_full) return;
    body = std::move(joined);
    sums += more;
    (is_end(task->place)          ? step.aggregates
     : task->place == Place::Edge ? step.row_stores
                                  : step.totals)
        .push_back(task);
  };
  const auto shares_work = [&](Expr task) {
    return std::ranges::any_of(body_of(task),
                               [&](Expr x) { return x->place == Place::Edge && body.contains(x); });
  };
  add(first);
  for (const Expr task : ready) {
    if (task != first && is_end(task->place) && task->place == step.end && has_dots(task) == step.has_dots)
      add(task);
  }
  for (const Expr task : ready) {
    if (task == first || is_end(task->place)) continue;
    const bool is_plain = step.end == Place::Shared && !step.has_dots;
    const bool fits = has_dots(task)                 ? step.has_dots
                      : task->place == Place::Shared ? step.engine == Engine::Blocks
                                                     : is_plain || shares_work(task);
    if (fits) add(task);
  }
  if (step.aggregates.empty()) step.end = Place::Shared;
  return step;
}

}  // namespace tilewright::detail::message
