// A pass that is one launch over blocks of rows, with any products fused into it.
#include <atomic>

#include "kernels/messages/block_kernels.hpp"

namespace tilewright::detail::message {
namespace {

class BlockPass {
 public:
  BlockPass(const Step& step, const std::string& name, bool allows_tf32)
      : step_(step),
        kernels_(step, name, allows_tf32),
        resident_bytes_(
            bytes_of_matrices(cone(step.row_work(), [&](Expr x) { return step.reads.contains(x); }))) {
    for (const Expr x : step.totals) resident_bytes_ += padded_width(x->shape) * size_of(x->type);
  }

  void run(Execution& run) {
    const tuning::Target& target = run.call.target();
    if (!step_.has_dots) return launch(run, tuning::tile_message_rows(target, kernels_.width()));
    launch_pending_checks(run.call, run.edges);
    // Only the compiler knows what fits, so a tile that it refuses is halved.
    tuning::BlockTiling tile = tuning::tile_message_dots(target, kernels_.width(), resident_bytes_);
    for (tile.rows = std::min(tile.rows, most_rows_.load()); tile.rows >= tuning::kFewestDotRows;
         most_rows_ = tile.rows /= 2) {
      try {
        return launch(run, tile);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Kernel) throw;
      }
    }
    throw ProductsDoNotFit{};
  }

 private:
  void launch(Execution& run, tuning::BlockTiling tile) const {
    const int64_t count = run.count(step_.rows);
    if (step_.rows == Place::Shared) tile.rows = 1;
    const BlockKernels::Launches launches(
        kernels_, run, tile,
        kernels_.loops() ? tuning::span_of_a_program(run.call.target(), count, tile) : tile.rows);
    launches.take(0, count);
    launches.finish();
  }

  const Step& step_;
  BlockKernels kernels_;
  int64_t resident_bytes_;
  std::atomic<int> most_rows_ = tuning::kMostDotRows;
};

}  // namespace

Runner block_pass(const Step& step, const std::string& name, bool allows_tf32) {
  return [pass = std::make_shared<BlockPass>(step, name, allows_tf32)](Execution& run) { pass->run(run); };
}

}  // namespace tilewright::detail::message
