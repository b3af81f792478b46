#include "kernels/edges/buckets.hpp"

#include "kernels/support/rows.hpp"
#include "tilewright/ops/determinism.hpp"
#include "tilewright/ops/ordering.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

constexpr int kSamples = 256;

using Condition = std::optional<tl::Ptr<const bool>>;

void return_unless(const Condition& condition) {
  if (condition) tl::if_(!tl::load(*condition), [] { tl::return_(); });
}

// The samples are shifted at random, so that no period of the index can hide from them.
void sample_neighbours(Indices index, tl::Ptr<bool> is_scattered) {
  auto sample = tl::arange(0, kSamples);
  auto gap = index.size(0) / kSamples;
  auto entry = sample * gap + tl::cast<int64_t>(tl::randint(0, sample)) % gap;
  auto equal = tl::sum(tl::load(index(entry), true, -1) == tl::load(index(entry + 1), true, -2));
  tl::store(is_scattered, 2 * equal < kSamples);
}

tl::Tile<int64_t, 1> bucket_of(const EdgeTile& edges, Side side, const tl::Scalar<int64_t>& buckets) {
  return tl::where(edges.present, edges[side].number, buckets - 1);
}

void take_places(const Blocks& blocks, tl::Constexpr<Side> side, Condition is_wanted,
                 tl::View<int32_t> counts, tl::View<int32_t> places) {
  return_unless(is_wanted);
  const EdgeTile edges = blocks.own_edges();
  auto place = places(blocks.own_positions());
  tl::store(place,
            tl::atomic_add(counts.at(bucket_of(edges, side, counts.size(0))), 1, place.mask, tl::relaxed));
}

void file_edges(const Blocks& blocks, tl::Constexpr<Side> side, Condition is_wanted,
                tl::View<const int64_t> starts, tl::View<const int32_t> places, tl::Ptr<int32_t> records) {
  return_unless(is_wanted);
  const EdgeTile edges = blocks.own_edges();
  auto place = places(blocks.own_positions());
  auto position = tl::load(starts.at(bucket_of(edges, side, starts.size(0)))) + tl::load(place);
  auto field = tl::arange(0, Buckets::kFields);
  const auto column = [](const auto& by_edge) { return tl::expand_dims(by_edge, 1); };
  auto end =
      tl::where(field == int{Buckets::kSource}, column(edges.source.number), column(edges.target.number));
  tl::store(records + column(position) * int{Buckets::kFields} + field,
            tl::where(field >= int{Buckets::kEdge}, column(edges.edge.number),
                      tl::where(column(edges.present), end, -1)),
            column(place.mask));
}

Buckets bucket_if(const Call& call, const EdgeSet& edges, Side side, const std::optional<Tensor>& is_wanted) {
  static const Kernel places_kernel{"take_places", spread(take_places)};
  static const Kernel file_kernel{"file_edges", spread(file_edges)};
  const Tiling tile(1, 1, 1024, 8192);
  EdgeSet own = edges;
  const Tensor counts = Tensor::zeros<int32_t>({edges[side].nodes + 1}, call.stream());
  const Tensor places = call.empty(DType::I32, {edges.count});
  launch_on_blocks(call, places_kernel, own, tile, 1, 1, side, is_wanted, counts, places);
  Buckets buckets{ops::cumsum(counts, {.exclusive = true, .stream = call.stream()}),
                  call.empty(DType::I32, {edges.count, int{Buckets::kFields}})};
  launch_on_blocks(call, file_kernel, own, tile, 1, 1, side, is_wanted, buckets.starts, places,
                   buckets.records);
  return buckets;
}

}  // namespace

EdgeTile bucketed_edges(const tl::Ptr<const int32_t>& records, const tl::Scalar<int64_t>& edges, int block) {
  // A program goes through its block in steps, each of which would wait for its own records.
  const int words = block * int{Buckets::kFields};
  tl::prefetch(records + tl::program_id(0) * words, words);
  auto position = own_block(block);
  const auto field = [&](Buckets::Field which) {
    return Rows{tl::load(records + position * int{Buckets::kFields} + int{which}, position < edges, -1)};
  };
  const Rows target = field(Buckets::kTarget);
  return {target.number >= 0, field(Buckets::kEdge), field(Buckets::kSource), target};
}

Tiling bucket_tiling(int64_t width) { return {width, widest_slice(width, 32), 8192, 512}; }

bool can_bucket(const Call& call, const EdgeSet& edges) {
  const int64_t largest = std::max({edges.count, edges.source.nodes, edges.target.nodes});
  return call.on_gpu() && !is_deterministic() && !uses_general_tiles() &&
         index_type_for(largest) == DType::I32;
}

bool bucketing_pays(const Call& call, const EdgeSet& edges, Side side, int64_t width) {
  const End& end = edges[side];
  if (end.groups || !can_bucket(call, edges)) return false;
  return width >= 96 && edges.count >= 4 * end.nodes && edges.count * width >= (1 << 26);
}

Tensor looks_scattered(const Call& call, const Tensor& index) {
  static const Kernel kernel{"sample_neighbours", sample_neighbours};
  Tensor answer = call.empty(DType::Bool, {1});
  kernel.launch(call.stream(), 1, index, answer);
  return answer;
}

Buckets bucket_edges(const Call& call, const EdgeSet& edges, Side side) {
  return bucket_if(call, edges, side, std::nullopt);
}

MaybeBuckets bucket_if_scattered(const Call& call, const EdgeSet& edges, Side side) {
  const Tensor is_scattered = looks_scattered(call, *edges[side].index);
  return {is_scattered, bucket_if(call, edges, side, is_scattered).records};
}

}  // namespace tilewright::detail
