// The kernels of a pass that takes rows in blocks, which is what a dot needs. A program has a span of the
// rows, over which it keeps its matrices and its totals.
//
// To aggregate, it takes the edges in the order of a CSR, and gives each row of its tiles, a lane, an equal
// share of the span, as a merge path would. A lane adds up one message in each block, so the sums keep the
// layout of the dots. When its group ends, the state goes to the node's row, or to the lane's own if an
// earlier lane has begun the group. A program that lies within one group has one state for all its lanes. A
// second kernel combines those partial results, and runs the epilogue.
#pragma once

#include "kernels/messages/pass.hpp"
#include "kernels/tuning/tiles.hpp"

namespace tilewright::detail::message {

class BlockKernels {
 public:
  // Those of one call.
  class Launches {
   public:
    Launches(const BlockKernels& kernels, Execution& run, tuning::BlockTiling tile, int64_t span);
    Launches(const Launches&) = delete;
    Launches& operator=(const Launches&) = delete;

    // `start` is a multiple of the span.
    void take(int64_t start, int64_t stop) const;
    void finish() const;

   private:
    const BlockKernels& kernels_;
    Execution& run_;
    tuning::BlockTiling tile_;
    int64_t span_;
    std::vector<Tensor> partial_totals_;
    std::optional<Tensor> states_;
    std::optional<Tensor> row_ptr_;
    DType index_type_;
    MoreArguments arguments_;
  };

  BlockKernels(const Step& step, const std::string& name, bool allows_tf32);

  // Of its widest tile, for one row.
  int64_t width() const { return width_; }
  // If not, a program's span is one block.
  bool loops() const;

 private:
  const Step& step_;
  int64_t width_;
  Kernel kernel_;
  Kernel epilogue_;
};

}  // namespace tilewright::detail::message
