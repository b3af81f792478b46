// The kernels of a pass that takes rows in blocks, which is what a dot needs. A program has a span of the
// rows, over which it keeps its matrices and its totals.
//
// To aggregate, it takes the edges in the order of a CSR, and goes through each block's messages one by one:
// a segmented reduction. A group's state goes to its node's row, or to the program's own if an earlier
// program has begun the group. A second kernel combines those, and runs the epilogue.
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
