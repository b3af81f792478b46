// Keeps sums by atomics accurate. An f32 that is added to one term at a time loses digits in proportion to
// their number, and stops growing after 2^24 of them. So the nodes with very many edges, the hubs, are added
// up in f64.
//
// Where groups are that long on average, all are, in place of the f32 pass. Otherwise the hubs are the heavy
// hitters of a sample of the index, and a second pass adds theirs up again. The device decides whether there
// are any, so the host waits for nothing, and the f32 pass is the same either way.
#pragma once

#include "kernels/edges/blocks.hpp"
#include "kernels/edges/hub_table.hpp"

namespace tilewright::detail {

using tuning::HubMethod;

// Edges that are grouped need none.
HubMethod hub_method(const Call& call, const EdgeSet& edges, Side side, DType type);

void add_hub_messages(const Message<float>& message, const Blocks& blocks, tl::Constexpr<Side> side,
                      std::optional<tl::Ptr<const int64_t>> table, tl::View<double> sums);

// Tensors are as in rows.hpp.
class Hubs {
 public:
  // Comes before the pass that adds to `rows`. They start from `start`, or else this clears them.
  Hubs(const Call& call, const EdgeSet& edges, Side side, const Tensor& rows,
       const std::optional<Tensor>& start = {});

  // For a kernel, if there may be hubs: the first element is their number.
  const std::optional<Tensor>& table() const { return table_; }

  // Comes after that pass, and overwrites the rows of the hubs.
  template <auto Function, class... Arguments>
  void add_up(EdgeSet& edges, const Arguments&... arguments) const {
    if constexpr (std::same_as<ValueOf<Function>, float>) {
      static const Kernel kernel{"sum_hubs", compose(add_hub_messages, Function)};
      if (!sums_) return;
      const EdgeTiling tile = tile_edges(call_.target(), EdgeKernel::Hubs, rows_.size(-1));
      launch_over_blocks(call_, kernel, edges, tile, grid(cdiv(edges.count, tile.edges)), side_, table_,
                         *sums_, arguments...);
      write_rows();
    }
  }

 private:
  void search(const Tensor& index, int64_t nodes, const std::optional<Tensor>& start);
  Grid grid(int64_t blocks) const;
  void write_rows() const;

  const Call& call_;
  Side side_;
  Tensor rows_;
  std::optional<Tensor> table_;  // absent where all nodes are hubs
  std::optional<Tensor> sums_;   // f64 rows, absent where it is known that there are no hubs
};

}  // namespace tilewright::detail
