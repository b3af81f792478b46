// The reduction of messages at one end of their edges. Tensors are as in rows.hpp.
#pragma once

#include "kernels/edges/map.hpp"
#include "kernels/edges/reduce_atomically.hpp"
#include "kernels/edges/reduce_csr.hpp"

namespace tilewright::detail {

// out[n] is the reduction of the messages of the edges that have n as their `side`. This may sort the edges.
template <auto Function, class... Arguments>
void reduce_edges(const Call& call, EdgeSet& edges, Side side, ops::Reduce reduce, const Tensor& out,
                  const Arguments&... arguments) {
  const End& end = edges[side];
  if (out.numel() == 0) return launch_pending_checks(call, edges);
  if (!end.csr && !end.index) return map_edges<Function>(call, edges, out, arguments...);
  const bool prefers_blocks =
      !end.csr || (end.csr->row && adds(reduce) &&
                   should_use_edge_blocks(call.target(), edges.sizes(side), end.csr->max_degree,
                                          end.is_sorted_by_degree(), out.size(-1)));
  if (prefers_blocks && !call.target().is_deterministic && has_atomic<ValueOf<Function>>(reduce))
    return reduce_atomically<Function>(call, edges, side, reduce, out, arguments...);
  reduce_csr<Function>(call, edges, side, reduce, Writing::Overwrite, out, arguments...);
}

// The same, into a new tensor of the message's own type that has the batches and the width of `model`. That
// is workspace, so bad edges are skipped.
template <auto Function, class... Arguments>
Tensor reduced(const Call& call, EdgeSet& edges, Side side, ops::Reduce reduce, const Tensor& model,
               const Arguments&... arguments) {
  Tensor out = empty_rows(call, dtype_of<ValueOf<Function>>, model, edges[side].nodes);
  const bool skipped = std::exchange(edges.skips_bad_edges, true);
  reduce_edges<Function>(call, edges, side, reduce, out, arguments...);
  edges.skips_bad_edges = skipped;
  return out;
}

}  // namespace tilewright::detail
