#include "kernels/edges/blocks.hpp"

namespace tilewright::detail {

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
    if (of_sources != ErrorId::None) expect_indices(of_sources, *sources, edge, num_sources);
    if (of_targets != ErrorId::None) expect_indices(of_targets, *targets, edge, num_targets);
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
