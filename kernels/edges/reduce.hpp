// The reduction of messages at one end of their edges. Tensors are as in rows.hpp.
#pragma once

#include <numeric>

#include "kernels/edges/map.hpp"
#include "kernels/edges/reduce_atomically.hpp"
#include "kernels/edges/reduce_groups.hpp"
#include "tilewright/ops/determinism.hpp"

namespace tilewright::detail {

// On a GPU, whether equal blocks of sorted edges add up faster than their groups do. They do where a row
// takes few vector atomics, or a few more if the groups are too short to repay their set-up and scattered
// stores. A hub's atomics would be too many to stay accurate.
inline bool blocks_pay(const EdgeSet& edges, Side side, int64_t width) {
  const int64_t atomics = width / std::gcd(width, 4);
  if (edges[side].groups->longest > kLongestSum) return false;
  const bool has_short_groups = edges.count <= 8 * edges[side].nodes;
  return !edges[side].is_ranked() || (width <= 16 && atomics <= (has_short_groups ? 8 : 4));
}

// out[n] is the reduction of the messages of the edges that have n as their `side`. This may sort the edges.
template <auto Function, class... Arguments>
void reduce_edges(const Call& call, EdgeSet& edges, Side side, ops::Reduce reduce, const Tensor& out,
                  const Arguments&... arguments) {
  const End& end = edges[side];
  if (out.numel() == 0) return launch_pending_checks(call, edges);
  if (!end.groups && !end.index) return map_edges<Function>(call, edges, out, arguments...);
  const bool prefers_blocks = !end.groups || (end.groups->owners && call.on_gpu() && adds(reduce) &&
                                              blocks_pay(edges, side, out.size(-1)));
  if (prefers_blocks && !is_deterministic() && has_atomic<ValueOf<Function>>(reduce))
    return reduce_atomically<Function>(call, edges, side, reduce, out, arguments...);
  reduce_groups<Function>(call, edges, side, reduce, Writing::Overwrite, out, arguments...);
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
