#include "kernels/edges/blocks.hpp"

#include "kernels/support/rows.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {

namespace {

// Ahead of time a kernel is also compiled for tensors that overlap, where the tiles that it loads need
// storage.
int bounded(int elements) { return uses_general_tiles() ? std::min(elements, 1 << 13) : elements; }

}  // namespace

Tiling::Tiling(int64_t width, int widest, int elements, int most_edges)
    : slice(even_slice(width, widest)),
      edges(std::clamp(bounded(elements) / static_cast<int>(next_power_of_two(slice)), 1, most_edges)),
      slices(cdiv(width, slice)),
      is_even(slice == 1 || (width % slice == 0 && !uses_general_tiles())) {}

EdgeTile Blocks::edges_at(const tl::Tile<int64_t, 1>& edge, const Stray* stray) const {
  auto exists = edge < edges;
  const auto node = [&](const std::optional<Indices>& index) {
    return index ? tl::load(index->at(edge), exists) : edge;
  };
  const auto is_ok = [&](const tl::Tile<int64_t, 1>& end, Side side) -> tl::Tile<bool, 1> {
    return !index_of(side) || (end >= 0 && end < nodes_at(side));
  };
  tl::if_(tl::program_id(1) == 0, [&] {
    if (poisons && stray != nullptr && index_of(stray->side))
      stray->poison(exists && !is_ok(node(index_of(stray->side)), stray->side));
    if (of_sources != Complaint::None) expect_indices(of_sources, *sources, edge, num_sources);
    if (of_targets != Complaint::None) expect_indices(of_targets, *targets, edge, num_targets);
  });
  const Rows source{node(sources)};
  const Rows target{node(targets)};
  EdgeTile tile{exists && is_ok(source.number, Side::Source) && is_ok(target.number, Side::Target),
                {node(numbers)},
                source,
                target};
  if (poisons && stray == nullptr) tile.poisoning.emplace(EdgeTile::Poisoning{!tile.present, exists});
  if (poisons && stray != nullptr && index_of(opposite(stray->side))) {
    const tl::Tile<bool, 1> arrives = exists && is_ok(tile[stray->side].number, stray->side);
    tile.poisoning.emplace(
        EdgeTile::Poisoning{!is_ok(tile[opposite(stray->side)].number, opposite(stray->side)), arrives});
  }
  return tile;
}

}  // namespace tilewright::detail
