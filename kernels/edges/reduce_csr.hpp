// A reduction in which each output has one owner: it needs sorted edges, and gives the same bits for the
// same order.
#pragma once

#include "kernels/edges/blocks.hpp"
#include "kernels/edges/work_items.hpp"
#include "kernels/support/rows.hpp"
#include "kernels/tuning/gpu.hpp"
#include "tilewright/ops/types/reduce.hpp"

namespace tilewright::detail {

enum class Writing : uint8_t { Overwrite, Add };  // adding leaves the rows of empty groups alone

// The kernel, for each T of with_number.
template <class T>
void reduce_work_items(const Message<T>& message, const WorkItems& items, Out<T> out, tl::View<T> partials,
                       tl::Constexpr<ops::Reduce> reduce, tl::Constexpr<Writing> writing,
                       tl::Constexpr<int> SLICE, tl::Constexpr<bool> is_even, tl::Constexpr<bool> overlaps);

template <auto Function, class... Arguments>
void reduce_csr(const Call& call, EdgeSet& edges, Side side, ops::Reduce reduce, Writing writing,
                const Tensor& out, const Arguments&... arguments) {
  using T = ValueOf<Function>;
  static const Kernel kernel{"reduce_csr", compose(reduce_work_items<T>, Function)};
  const End& end = edges[side];
  const EdgeKernel kind = end.is_local()              ? EdgeKernel::LocalCsr
                          : end.is_sorted_by_degree() ? EdgeKernel::CsrByDegree
                                                      : EdgeKernel::Csr;
  const EdgeTiling tile = tile_edges(call.target(), kind, out.size(-1), out.dtype());
  // Weights are optional, and so do not count.
  constexpr bool kIsLight = std::same_as<T, float> && (int{std::same_as<Arguments, Tensor>} + ... + 0) == 1;
  const WorkPlan plan(call, edges, side,
                      {out.size(-1), out.dtype(),
                       kIsLight && edges.count * out.size(-1) >= tuning::gpu::kLeastElementsForOccupancy},
                      tile.slice);
  // On the CPU, a mask would keep the sums out of registers.
  const bool overlaps = !call.on_gpu() && !call.target().is_shape_generic && !tile.is_even &&
                        tile.slices > 1 && writing == Writing::Overwrite;
  plan.launch(kernel, tile.slices, count_batches(out), out, empty_rows(call, dtype_of<T>, out, plan.chunks()),
              reduce, writing, tile.slice, tile.is_even, overlaps, arguments...);
}

}  // namespace tilewright::detail
