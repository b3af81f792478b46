// A pass whose matrices are too large to fuse. It takes the edges a chunk at a time, so its workspace does
// not grow with their number. Each stage stores the operands of some products, for GEMMs. The last does the
// pass's own work.
#include "kernels/matmul/dense.hpp"
#include "kernels/messages/accumulators.hpp"
#include "kernels/messages/block_kernels.hpp"
#include "kernels/primitives/sum_rows.hpp"

namespace tilewright::detail::message {
namespace {

// Those that have a row for each edge.
Exprs edge_operands(Expr product) {
  return product->kind == Kind::Outer ? product->operands : Exprs{product[0]};
}

class ChunkedPass {
 public:
  ChunkedPass(const Step& step, const std::string& name, const tuning::Target& target, bool allows_tf32)
      : whole_(step), allows_tf32_(allows_tf32) {
    Exprs pending;
    for (const Expr x : cone(step.stores(), [&](Expr node) { return step.reads.contains(node); })) {
      if (is_edge_product(x) && !step.reads.contains(x)) pending.push_back(x);
    }
    while (!pending.empty()) {
      Exprs ready;
      std::ranges::copy_if(pending, std::back_inserter(ready), [&](Expr product) {
        return std::ranges::all_of(body_of(edge_operands(product)),
                                   [&](Expr x) { return !is_edge_product(x) || is_stored(x); });
      });
      std::erase_if(pending, [&](Expr product) { return std::ranges::count(ready, product) > 0; });
      ExprSet operands;
      for (const Expr product : ready)
        std::ranges::copy(edge_operands(product), std::inserter(operands, operands.end()));
      std::erase_if(operands, [&](Expr x) { return is_stored(x); });
      add_stage({.engine = Engine::Blocks,
                 .rows = Place::Edge,
                 .end = step.end,
                 .row_stores = {operands.begin(), operands.end()},
                 .fills = true},
                ready, name + "_operands", target);
      chunked_.insert(operands.begin(), operands.end());
      std::ranges::copy_if(ready, std::inserter(chunked_, chunked_.end()),
                           [](Expr x) { return x->kind == Kind::Linear; });
    }
    Step last = step;
    std::erase_if(last.totals, is_edge_product);
    add_stage(std::move(last), {}, name, target);
    for (const Expr x : chunked_) widest_ = std::max(widest_, padded_width(x->shape));
  }

  void run(Execution& run) const {
    const Call& call = run.call;
    launch_pending_checks(call, run.edges);
    const int64_t span = tuning::span_in_a_chunk(widest_);
    const int64_t chunk =
        std::max<int64_t>(tuning::message_limits(call.target()).chunk_elements / widest_, span);
    const int64_t count = run.edges.count;
    for (const Expr x : chunked_)
      run.chunks.emplace(x, call.empty(x->type, {std::min(chunk, count), x->width()}));
    std::map<Expr, Tensor> shares;
    for (const Expr x : whole_.totals) {
      if (is_edge_product(x)) shares.emplace(x, call.empty(x->type, {cdiv(count, chunk), x->width()}));
    }
    std::deque<std::optional<BlockKernels::Launches>> launches(stages_.size());
    for (size_t n = 0; n < stages_.size(); ++n) {
      const std::optional<BlockKernels>& kernels = stages_[n].kernels;
      if (!kernels) continue;
      tuning::BlockTiling tile = tuning::tile_message_rows(call.target(), kernels->width());
      const Step& step = stages_[n].step;
      const int64_t state = step.aggregates.empty() ? 1 : Accumulators::state_width(step);
      tile.rows = std::min(tile.rows, tuning::lanes_in_a_chunk(span, state));
      launches[n].emplace(*kernels, run, tile, kernels->loops() ? span : tile.rows);
    }

    for (int64_t start = 0; start < count; start += chunk) {
      const int64_t stop = std::min(start + chunk, count);
      const auto rows_of = [&](Expr x) {
        return matrix_of(call, x, run.chunks.at(x).slice(0, 0, stop - start));
      };
      for (size_t n = 0; n < stages_.size(); ++n) {
        if (launches[n]) launches[n]->take(start, stop);
        for (const Expr x : stages_[n].products) {
          if (x->kind == Kind::Outer) {
            contract_rows(call, rows_of(x[0]), rows_of(x[1]),
                          shares.at(x).slice(0, start / chunk, start / chunk + 1), allows_tf32_);
          } else {
            multiply_matrices(call, rows_of(x[0]), matrix_of(call, x[1], run.tensors.at(stored_form(x[1]))),
                              rows_of(x), allows_tf32_);
          }
        }
      }
    }
    if (launches.back()) launches.back()->finish();
    for (const auto& [x, share] : shares) sum_rows(call, share, run.allocate(x));
    run.chunks.clear();
  }

 private:
  struct Stage {
    Step step;
    Exprs products;
    std::optional<BlockKernels> kernels = {};
  };

  bool is_stored(Expr x) const { return whole_.reads.contains(x) || chunked_.contains(x); }
  ExprSet body_of(const Exprs& roots) const {
    return cone(roots, [&](Expr x) { return is_stored(x); });
  }

  void add_stage(Step own, const Exprs& products, const std::string& name, const tuning::Target& target) {
    Stage& stage = stages_.emplace_back(Stage{std::move(own), products});
    Step& step = stage.step;
    if (step.stores().empty()) return;
    step.has_dots = false;
    step.reads = body_of(step.stores());
    std::erase_if(step.reads, [&](Expr x) { return !is_stored(x); });
    step.chunked = chunked_;
    step.slicing = slice_features(step, tuning::message_limits(target).narrowest_slice);
    stage.kernels.emplace(step, name, allows_tf32_);
  }

  const Step& whole_;
  bool allows_tf32_;
  std::deque<Stage> stages_;
  ExprSet chunked_;
  int64_t widest_ = 1;
};

}  // namespace

Runner chunked_pass(const Step& step, const std::string& name, const tuning::Target& target,
                    bool allows_tf32) {
  return [pass = std::make_shared<const ChunkedPass>(step, name, target, allows_tf32)](Execution& run) {
    pass->run(run);
  };
}

}  // namespace tilewright::detail::message
