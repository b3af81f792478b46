// A result for each edge. Tensors are as in rows.hpp.
#pragma once

#include "kernels/edges/blocks.hpp"

namespace tilewright::detail {

template <class T>
void store_messages(const Message<T>& message, const Blocks& blocks, Out<T> out,
                    tl::Constexpr<bool> has_gaps) {
  const Cells at = blocks.own_cells(out.size(-1));
  tl::store(at.destination(out, at.edge), message(at));
  if (has_gaps)
    tl::store(at.columns.of(out, at.edge.number, at.edge.number < blocks.edges && !at.present), 0);
}

// out[e] is the message of edge e.
template <auto Function, class... Arguments>
void map_edges(const Call& call, EdgeSet& edges, const Tensor& out, const Arguments&... arguments) {
  static const Kernel kernel{"map_edges", compose(store_messages<ValueOf<Function>>, Function)};
  const EdgeTiling tile = tile_edges(call.target(), EdgeKernel::Map, out.size(-1));
  launch_on_blocks(call, kernel, edges, tile, tile.slices, count_batches(out), out, edges.has_gaps,
                   arguments...);
}

// The same with no edges: row n of the result comes from row n of each argument.
template <auto Function, class... Arguments>
void map_rows(const Call& call, const Tensor& out, const Arguments&... arguments) {
  EdgeSet loops = EdgeSet::loops(out.size(-2));
  map_edges<Function>(call, loops, out, arguments...);
}

template <class T>
void store_sums(const Message<T>& message, const Blocks& blocks, Out<T> out, tl::Scalar<int64_t> width) {
  const EdgeTile edges = blocks.own_edges();
  tl::Var total = tl::zeros<T>(blocks.EDGES);
  for (auto slice : tl::range(tl::cdiv(width, blocks.SLICE))) {
    const Cells at{edges, {slice, width, blocks.SLICE, blocks.is_even}};
    total += tl::sum(tl::where(at.columns.present, message(at), 0), 1);
  }
  tl::store(out(edges.edge.number), total);
}

// out[e] is the sum of the `width` columns of the message of edge e.
template <auto Function, class... Arguments>
void sum_columns(const Call& call, EdgeSet& edges, const Tensor& out, int64_t width,
                 const Arguments&... arguments) {
  static const Kernel kernel{"sum_columns", compose(store_sums<ValueOf<Function>>, Function)};
  const EdgeTiling tile = tile_edges(call.target(), EdgeKernel::ColumnSum, width);
  launch_on_blocks(call, kernel, edges, tile, 1, 1, out, width, arguments...);
}

}  // namespace tilewright::detail
