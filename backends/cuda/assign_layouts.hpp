// Layout assignment and propagation: gives each nest a layout, so that as many tiles as possible can stay in
// registers.
//
// Nests of one shape that touch tiles share a layout. A reduction leaves its result spread over the threads
// as its input was, and the smaller nests that use the result inherit that.
// A dot's sums cannot move, so whatever is connected to them inherits their layout.
#pragma once

#include <map>

#include "backends/cuda/layout.hpp"

namespace tilewright::detail::cuda {

std::map<const nest::Nest*, Layout> assign_layouts(nest::Program& program, int threads);

// For each axis of a tile whose extent is not 1.
using TileLayout = std::vector<AxisLayout>;

// What a nest's layout means for the tile at `place`, if that could be kept in registers.
std::optional<TileLayout> tile_layout(const nest::Program& program, const Layout& layout,
                                      const nest::Place& place);

// The nest's axes that index the tile's, if `offset` is nothing but whole axes of the nest.
std::optional<std::vector<int>> tile_axes(const Shape& tile, nest::Expr offset);

}  // namespace tilewright::detail::cuda
