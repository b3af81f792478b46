// A reduction in which each output has one owner: it needs sorted edges, and gives the same bits for the
// same order.
#pragma once

#include "kernels/edges/blocks.hpp"
#include "kernels/edges/pieces.hpp"
#include "kernels/support/rows.hpp"
#include "tilewright/ops/aggregation.hpp"

namespace tilewright::detail {

enum class Writing : uint8_t { Overwrite, Add };  // adding leaves the rows of empty groups alone

// The kernel, for each T of with_number.
template <class T>
void reduce_pieces(const Message<T>& message, const Pieces& pieces, Out<T> out, tl::View<T> parts,
                   tl::Constexpr<ops::Reduce> reduce, tl::Constexpr<Writing> writing,
                   tl::Constexpr<int> SLICE, tl::Constexpr<bool> is_even);

template <auto Function, class... Arguments>
void reduce_groups(const Call& call, EdgeSet& edges, Side side, ops::Reduce reduce, Writing writing,
                   const Tensor& out, const Arguments&... arguments) {
  using T = ValueOf<Function>;
  static const Kernel kernel{"reduce_groups", compose(reduce_pieces<T>, Function)};
  const Tiling tile(out.size(-1),
                    edges[side].is_ranked() ? widest_slice(out.size(-1), 64)
                    : call.on_gpu()         ? 128
                                            : 1024,
                    1, 1);
  const PiecePlan plan(call, edges, side, out.size(-1), tile.slice);
  plan.launch(kernel, tile.slices, count_batches(out), out, empty_rows(call, dtype_of<T>, out, plan.chunks()),
              reduce, writing, tile.slice, tile.is_even, arguments...);
}

}  // namespace tilewright::detail
