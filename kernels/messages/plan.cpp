#include "kernels/messages/plan.hpp"

#include <algorithm>

#include "kernels/edges/blocks.hpp"
#include "kernels/messages/evaluator.hpp"
#include "kernels/messages/print.hpp"
#include "kernels/messages/schedule.hpp"
#include "kernels/tuning/tiles.hpp"
#include "tilewright/detail/dump.hpp"

namespace tilewright::detail::message {
namespace {

// The passes skip an edge with a bad end. This leaves NaN in its row of a result, or in the first if it has
// none.
void poison_rows(const Blocks& blocks, Out<float> result, tl::Constexpr<Place> place) {
  const EdgeTile edges = blocks.own_edges();
  const tl::Tile is_bad = edges.edge.number < blocks.edges && !edges.present;
  tl::if_(tl::any(is_bad), [&] {
    const Rows& own = place == Place::Edge ? edges.edge : edges[side_of(place)];
    const tl::Tile row = node_or_first(own.number, result.size(0));
    for (auto column : tl::range(result.size(1))) tl::store(result(row, column), kPoison<float>, is_bad);
  });
}

std::string name_of(const Step& step, std::string_view message) {
  if (is_end(step.end)) return format("{}_by_{}", message, step.end);
  return step.rows == Place::Shared ? format("{}_parameters", message) : format("{}_{}s", message, step.rows);
}

}  // namespace

Plan::Plan(Function function, Exprs kept, ExprSet given, const tuning::Target& target, bool allows_tf32)
    : function_(std::move(function)),
      kept_(std::move(kept)),
      given_(std::move(given)),
      target_(target),
      allows_tf32_(allows_tf32) {
  // A result doubles as the memory of its value, unless that has other memory or another type.
  ExprSet taken = given_;
  taken.insert(kept_.begin(), kept_.end());
  for (size_t n = 0; n < function_.results.size(); ++n) {
    Expr x = without_reshapes(function_.results[n]);
    if (x->type != function_.types[n] || x->operands.empty() || !taken.insert(x).second) {
      x->flow->at(x->where);
      x = x->flow->add_distinct({.kind = Kind::Convert,
                                 .operands = {x},
                                 .place = x->place,
                                 .shape = x->shape,
                                 .type = function_.types[n]});
    }
    outputs_.push_back(x);
  }
  Exprs wanted = outputs_;
  wanted.insert(wanted.end(), kept_.begin(), kept_.end());
  for (const Expr x : cone(wanted, [&](Expr node) { return given_.contains(node); })) {
    if (is_edge_product(x) &&
        padded_width((x->kind == Kind::Outer ? x : x[1])->shape) > tuning::message_limits(target).most_sums)
      products_fit_ = false;
    draws_ |= x->kind == Kind::Uniform;
    tags_edges_ |= x->kind == Kind::Tag && x->type == DType::F32;
  }
}

Runner Plan::runner_for(const Step& step, const std::string& name, bool fuses_products) const {
  if (step.engine == Engine::Groups) return group_pass(step, name, allows_tf32_);
  if (step.engine != Engine::Blocks) return library_call(step, allows_tf32_);
  return step.has_dots && !fuses_products ? chunked_pass(step, name, target_, allows_tf32_)
                                          : block_pass(step, name, allows_tf32_);
}

const Plan::Passes& Plan::passes(bool fuses_products) const {
  const std::lock_guard lock(mutex_);
  if (passes_.contains(fuses_products)) return passes_.at(fuses_products);
  Exprs wanted = outputs_;
  wanted.insert(wanted.end(), kept_.begin(), kept_.end());
  Passes made{schedule(wanted, given_, target_, fuses_products), {}, {}};
  const std::string& name = wanted[0]->flow->name();
  for (const Step& step : made.steps) {
    made.runners.push_back(runner_for(step, name_of(step, name), fuses_products));
  }
  made.last_reads.resize(made.steps.size());
  ExprSet is_needed(wanted.begin(), wanted.end());
  for (size_t n = made.steps.size(); n-- > 0;)
    std::ranges::copy_if(made.steps[n].reads, std::back_inserter(made.last_reads[n]),
                         [&](Expr x) { return is_needed.insert(x).second; });
  if (dump_is_on()) dump(name, "message", print(made.steps, function_.inputs, outputs_));
  return passes_[fuses_products] = std::move(made);
}

std::string Plan::text() const { return print(passes(products_fit_).steps, function_.inputs, outputs_); }

void Plan::run_passes(const Passes& passes, Execution& run) const {
  // Blocks of sorted edges need the group of each, which only a stable sort lists.
  for (const Step& step : passes.steps) {
    if (step.engine != Engine::Blocks || !is_end(step.end)) continue;
    std::optional<Csr>& csr = run.edges[side_of(step.end)].csr;
    if (!csr || !csr->row) csr = sort_edges(run.call, run.edges, side_of(step.end));
  }
  for (size_t n = 0; n < passes.steps.size(); ++n) {
    passes.runners[n](run);
    for (const Expr x : passes.last_reads[n]) run.tensors.erase(x);
  }
}

std::vector<Tensor> Plan::run(Execution& run) const {
  static const Kernel poison_kernel{"poison_rows", spread(poison_rows)};
  constexpr int64_t kMostTags = (int64_t{1} << 31) - (1 << 24);
  if (tags_edges_ && run.edges.count > kMostTags)
    run.call.reject(ErrorKind::Value,
                    "there are {} edges, but the derivative of this minimum or maximum has a limit of {}",
                    run.edges.count, kMostTags);
  std::vector<Tensor> results;
  for (size_t n = 0; n < outputs_.size(); ++n) {
    const Expr x = function_.results[n];
    const int64_t rows = run.count(x->place);
    results.push_back(run.call.result(function_.types[n],
                                      x->place == Place::Shared ? x->shape : with_rows(rows, x->shape)));
    run.tensors.emplace(outputs_[n], results[n].reshape({rows, x->width()}));
  }
  for (const Expr x : kept_)
    run.tensors.emplace(x, run.call.result(x->type, {run.count(x->place), x->width()}));

  run.edges.skips_bad_edges = true;
  const std::map<Expr, Tensor> at_start = run.tensors;
  try {
    run_passes(passes(products_fit_), run);
  } catch (const ProductsDoNotFit&) {
    products_fit_ = false;
    run.tensors = at_start;
    run_passes(passes(false), run);
  }
  for (size_t n = 0; n < outputs_.size() && run.edges.target.may_be_bad; ++n) {
    if (!is_floating(function_.types[n])) continue;
    launch_on_blocks(run.call, poison_kernel, run.edges, blocks_of(tuning::kEdgeBlock), 1, 1,
                     run.tensors.at(outputs_[n]), outputs_[n]->place);
  }
  launch_pending_checks(run.call, run.edges);
  return results;
}

Exprs find_residuals(const Exprs& gradients, std::span<const Expr> cotangents) {
  ExprSet late(cotangents.begin(), cotangents.end());
  for (const Expr x : cone(gradients)) {
    if (std::ranges::any_of(x->operands, [&](Expr operand) { return late.contains(operand); }))
      late.insert(x);
  }
  const auto is_residual = [&](Expr x) {
    return !late.contains(x) && (x->reduces_rows() || (x->kind == Kind::Linear && x->place != Place::Edge));
  };
  Exprs residuals;
  std::ranges::copy_if(cone(gradients, is_residual), std::back_inserter(residuals), is_residual);
  return residuals;
}

}  // namespace tilewright::detail::message
