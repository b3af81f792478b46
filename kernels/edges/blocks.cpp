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

EdgeTile Blocks::edges_at(const tl::Tile<int64_t, 1>& edge) const {
  tl::if_(tl::program_id(1) == 0, [&] {
    if (of_sources != Complaint::None) expect_indices(of_sources, *sources, edge, num_sources);
    if (of_targets != Complaint::None) expect_indices(of_targets, *targets, edge, num_targets);
  });
  auto exists = edge < edges;
  const auto node = [&](const std::optional<Indices>& index) {
    return index ? tl::load(index->at(edge), exists) : edge;
  };
  auto source = node(sources);
  auto target = node(targets);
  auto source_ok = !sources || (source >= 0 && source < num_sources);
  auto target_ok = !targets || (target >= 0 && target < num_targets);
  auto present = exists && source_ok && target_ok;
  if (!poisons) return {present, {node(numbers)}, {source}, {target}};
  return {present,
          {node(numbers)},
          {tl::where(source_ok, source, 0)},
          {tl::where(target_ok, target, 0)},
          exists && !present};
}

}  // namespace tilewright::detail
