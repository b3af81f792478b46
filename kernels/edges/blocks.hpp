// How programs share out the edges in their own order: a block to each along grid axis 0, and a slice of the
// columns along axis 1.
#pragma once

#include <utility>

#include "kernels/edges/cells.hpp"
#include "kernels/edges/edge_set.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/tiles.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

using tuning::EdgeKernel;
using tuning::EdgeTiling;

// This is for a kernel that has no features.
constexpr EdgeTiling blocks_of(int edges) { return {1, edges, 1, true}; }

inline int64_t count_batches(const Tensor& rows) { return rows.rank() == 3 ? rows.size(0) : 1; }

// A message whose destination is out of range has no place in a reduction. `poison` gets those edges, away
// from the loop over the messages, to which even a select would cost registers.
struct Stray {
  Side side;  // of the destination
  std::function<void(const tl::Tile<bool, 1>& is_stray)> poison;
};

// The first parameters of a kernel.
struct Blocks {
  auto fields() const {
    return std::tuple(sources, targets, numbers, edges, num_sources, num_targets, of_sources, of_targets,
                      poisons, EDGES, SLICE, is_even);
  }

  tl::Tile<int64_t, 1> own_positions() const { return own_block(EDGES); }
  // An edge with a bad end is not present, and is reported if there is an error id for that.
  EdgeTile own_edges(const Stray* stray = nullptr) const { return edges_at(own_positions(), stray); }
  EdgeTile edges_at(const tl::Tile<int64_t, 1>& edge, const Stray* stray = nullptr) const;
  const std::optional<Indices>& index_of(Side side) const { return side == Side::Source ? sources : targets; }
  const tl::Scalar<int64_t>& nodes_at(Side side) const {
    return side == Side::Source ? num_sources : num_targets;
  }
  Columns own_columns(const tl::Scalar<int64_t>& width) const {
    return {tl::program_id(1), width, SLICE, is_even};
  }
  Cells own_cells(const tl::Scalar<int64_t>& width) const { return {own_edges(), own_columns(width)}; }

  std::optional<Indices> sources;
  std::optional<Indices> targets;
  std::optional<Indices> numbers;
  tl::Scalar<int64_t> edges;
  tl::Scalar<int64_t> num_sources;
  tl::Scalar<int64_t> num_targets;
  tl::Constexpr<ErrorId> of_sources;
  tl::Constexpr<ErrorId> of_targets;
  tl::Constexpr<bool> poisons;
  tl::Constexpr<int> EDGES;
  tl::Constexpr<int> SLICE;
  tl::Constexpr<bool> is_even;
};

// For a kernel whose programs may each take several blocks.
template <class... Rest>
void launch_over_blocks(const Call& call, const Kernel& kernel, EdgeSet& edges, const EdgeTiling& tile,
                        const Grid& grid, const Rest&... rest) {
  if (grid.y == 0 || grid.z == 0) return launch_pending_checks(call, edges);
  const bool poisons = edges.bad_edges(call) == BadEdges::Poisoned && !edges.has_gaps;
  kernel.launch(call.stream(), grid, edges.source.index, edges.target.index, edges.numbers, edges.count,
                edges.source.nodes, edges.target.nodes, std::exchange(edges.source.unchecked, ErrorId::None),
                std::exchange(edges.target.unchecked, ErrorId::None), poisons, tile.edges, tile.slice,
                tile.is_even, rest...);
}

template <class... Rest>
void launch_on_blocks(const Call& call, const Kernel& kernel, EdgeSet& edges, const EdgeTiling& tile,
                      int64_t slices, int64_t batches, const Rest&... rest) {
  launch_over_blocks(call, kernel, edges, tile, {cdiv(edges.count, tile.edges), slices, batches}, rest...);
}

}  // namespace tilewright::detail
