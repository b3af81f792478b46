#include "kernels/edges/buckets.hpp"

#include "kernels/primitives/scan.hpp"
#include "kernels/tuning/common.hpp"

namespace tilewright::detail {
namespace {

tl::Tile<int64_t, 1> node_of(const Blocks& blocks, const EdgeTile& edges, Side side) {
  return node_or_first(edges[side].number, blocks.nodes_at(side));
}

void take_places(const Blocks& blocks, tl::Constexpr<Side> side, tl::View<int32_t> counts,
                 tl::View<int32_t> places) {
  auto place = places(blocks.own_positions());
  tl::store(place,
            tl::atomic_add(counts.at(node_of(blocks, blocks.own_edges(), side)), 1, place.mask, tl::relaxed));
}

void scatter_edges(const Blocks& blocks, tl::Constexpr<Side> side, tl::View<const int64_t> row_ptr,
                   tl::View<const int32_t> places, tl::Ptr<int32_t> records) {
  const EdgeTile edges = blocks.own_edges();
  auto place = places(blocks.own_positions());
  auto position = tl::load(row_ptr.at(node_of(blocks, edges, side))) + tl::load(place);
  auto field = tl::arange(0, Buckets::kFields);
  const auto column = [](const auto& by_edge) { return tl::expand_dims(by_edge, 1); };
  auto other = node_of(blocks, edges, opposite(side));
  tl::store(records + column(position) * int{Buckets::kFields} + field,
            tl::where(field == int{Buckets::kEdge}, column(edges.edge.number),
                      column(tl::where(edges.present, other, ~other))),
            column(place.mask));
}

}  // namespace

Buckets bucket_edges(const Call& call, EdgeSet& edges, Side side) {
  static const Kernel places_kernel{"take_places", spread(take_places)};
  static const Kernel scatter_kernel{"scatter_edges", spread(scatter_edges)};
  const EdgeTiling tile = blocks_of(tuning::kEdgeBlock);
  const Tensor counts = Tensor::zeros<int32_t>({edges[side].nodes + 1}, call.stream());
  const Tensor places = call.empty(DType::I32, {edges.count});
  launch_on_blocks(call, places_kernel, edges, tile, 1, 1, side, counts, places);
  Buckets buckets{exclusive_sum(call, counts), call.empty(DType::I32, {edges.count, int{Buckets::kFields}})};
  launch_on_blocks(call, scatter_kernel, edges, tile, 1, 1, side, buckets.row_ptr, places, buckets.records);
  return buckets;
}

}  // namespace tilewright::detail
