// A reduction of edges in any order, by relaxed atomics, which the compiler merges.
#pragma once

#include "kernels/edges/hubs.hpp"
#include "kernels/edges/map.hpp"
#include "kernels/edges/runs.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/rows.hpp"
#include "kernels/support/strided.hpp"
#include "tilewright/ops/types/reduce.hpp"

namespace tilewright::detail {

constexpr bool adds(ops::Reduce reduce) { return reduce == ops::Reduce::Sum || reduce == ops::Reduce::Mean; }

template <class T>
constexpr bool has_atomic(ops::Reduce reduce) {
  return adds(reduce) || (std::floating_point<T> && reduce != ops::Reduce::Mul);
}

// The extreme of floats is found as the largest of unsigned keys. A GPU has an instruction for that, and no
// float has the key 0, which so marks an empty group.
template <class T>
struct Keys {
  using Key = type_of<integer_dtype(sizeof(T), false)>;
  static constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  static constexpr Key kNan = ~Key{0};

  static tl::Tile<Key, 2> encode(const tl::Tile<T, 2>& value, ops::Reduce reduce) {
    auto bits = tl::bitcast<Key>(value);
    auto rising = tl::where(bits < kSign, bits | kSign, ~bits);
    return tl::where(value != value, kNan, tl::where(reduce == ops::Reduce::Max, rising, ~rising));
  }

  static tl::Tile<T, 2> decode(const Cells& at, In<Key> keys, tl::Constexpr<ops::Reduce> reduce) {
    auto key = at.load(keys, at.edge);
    auto rising = tl::where(reduce == ops::Reduce::Max, key, ~key);
    return tl::bitcast<T>(tl::where(key == 0, 0, tl::where(rising < kSign, ~rising, rising ^ kSign)));
  }
};

using HasRuns = std::optional<tl::Ptr<const bool>>;
using RunTable = std::optional<tl::Ptr<const int32_t>>;

// Gives `body` this program's cells, from the runs if the device has made them.
inline void with_own_cells(const Blocks& blocks, const HasRuns& has_runs, const RunTable& runs,
                           const tl::Scalar<int64_t>& width, const Stray& stray,
                           const std::function<void(const Cells&)>& body) {
  const auto from_index = [&] { body({blocks.own_edges(&stray), blocks.own_columns(width)}); };
  if (!runs) return from_index();
  tl::if_(tl::load(*has_runs), [&] {
    body({edges_in_runs(*runs, blocks.edges, Numbers::Kept, blocks.EDGES, blocks.poisons),
          blocks.own_columns(width)});
  }).else_(from_index);
}

template <class T>
void add_messages(const Message<T>& message, const Blocks& blocks, HasRuns has_runs, RunTable runs,
                  tl::Constexpr<Side> side, tl::View<T> sums) {
  const Stray stray{
      side, [&](const auto& is_stray) { tl::atomic_add(sums.data(), kPoison<T>, is_stray, tl::relaxed); }};
  with_own_cells(blocks, has_runs, runs, sums.size(-1), stray, [&](const Cells& at) {
    tl::atomic_add(at.destination(sums, at[side]), message(at), tl::relaxed);
  });
}

template <class T>
void raise_keys(const Message<T>& message, const Blocks& blocks, HasRuns has_runs, RunTable runs,
                tl::Constexpr<Side> side, tl::View<typename Keys<T>::Key> keys,
                tl::Constexpr<ops::Reduce> reduce) {
  const Stray stray{
      side, [&](const auto& is_stray) { tl::atomic_max(keys.data(), Keys<T>::kNan, is_stray, tl::relaxed); }};
  with_own_cells(blocks, has_runs, runs, keys.size(-1), stray, [&](const Cells& at) {
    tl::atomic_max(at.destination(keys, at[side]), Keys<T>::encode(message(at), reduce), tl::relaxed);
  });
}

template <class T>
tl::Tile<T, 2> mean_of(const Cells& at, In<T> sums, In<T> counts) {
  return at.load(sums, at.edge) / tl::maximum(at.load_one(counts, at.edge), 1);
}

template <auto Function, class... Arguments>
void reduce_atomically(const Call& call, EdgeSet& edges, Side side, ops::Reduce reduce, const Tensor& out,
                       const Arguments&... arguments) {
  using T = ValueOf<Function>;
  MaybeRuns runs;
  const bool are_all_hubs = adds(reduce) && hub_method(call, edges, side, dtype_of<T>) == HubMethod::All;
  if (!are_all_hubs && should_use_runs(call, edges, side, Numbers::Kept, out))
    runs = make_runs_if_scattered(call, edges, side, Numbers::Kept);
  const EdgeKernel kind = runs.table        ? EdgeKernel::Runs
                          : edges[side].csr ? EdgeKernel::SortedAtomics
                                            : EdgeKernel::Atomics;
  const EdgeTiling tile = tile_edges(call.target(), kind, out.size(-1));
  std::optional<EdgeSet> ordered;
  if (edges[side].csr) ordered = in_csr_order(edges, side);
  const auto launch = [&](const Kernel& kernel, const auto&... own) {
    launch_on_blocks(call, kernel, ordered ? *ordered : edges, tile, tile.slices, count_batches(out),
                     runs.exist, runs.table, side, own..., arguments...);
  };
  const bool is_in_place = out.dtype() == dtype_of<T>;
  const Tensor totals = is_in_place ? out : empty_rows(call, dtype_of<T>, out, out.size(-2));

  if constexpr (std::floating_point<T>) {
    if (!adds(reduce)) {
      static const Kernel kernel{"reduce_extremes", compose(raise_keys<T>, Function)};
      fill(call.stream(), totals);
      launch(kernel, as_unsigned(totals), reduce);
      return map_rows<Keys<T>::decode>(call, out, as_unsigned(totals), reduce);
    }
  }
  static const Kernel kernel{"reduce_sums", compose(add_messages<T>, Function)};
  const Hubs hubs(call, edges, side, totals);
  if (!are_all_hubs) launch(kernel, totals);
  hubs.add_up<Function>(edges, arguments...);
  if (reduce == ops::Reduce::Mean)
    return map_rows<mean_of<T>>(call, out, totals, count_degrees(call, edges[side]));
  if (!is_in_place) copy(call.stream(), out, totals);
}

}  // namespace tilewright::detail
