#include "kernels/edges/locality.hpp"

#include "kernels/primitives/radix_sort.hpp"
#include "kernels/support/counts.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/common.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

using tuning::kSampledNeighbours;
using Nodes = tl::Tile<int64_t, 1>;

// Multiplicative hashing, whose high bits are the good ones.
template <class Key>
auto scramble(const Key& key) {
  return tl::cast<uint32_t>(key) * 0x9e3779b1U;
}

// From 0 up to `count`.
template <class Key>
Nodes draw_below(const tl::Scalar<int64_t>& count, const Key& key, int stream) {
  return tl::cast<int64_t>(tl::cast<uint32_t>(tl::randint(stream, key))) * count >> 32;
}

// Some other ends of each row, evenly spread over it. Those of a short row are followed by -1.
tl::Tile<int32_t, 2> some_neighbours(const Indices& row_ptr, const Indices& col, const Nodes& row,
                                     const tl::Scalar<int>& round = 0, int count = kSampledNeighbours) {
  auto exists = row < row_ptr.size(0) - 1;
  auto begin = tl::expand_dims(tl::load(row_ptr.at(row), exists), 1);
  auto size = tl::expand_dims(tl::load(row_ptr.at(row + 1), exists), 1) - begin;
  auto n = tl::arange(0, count);
  auto step = tl::maximum(size, count) * (n * count + round * 7 % count) / (count * count);
  return tl::cast<int32_t>(tl::load(col.at(begin + step), n < size, -1));
}

// Counts the edges of some windows of rows, and the distinct other ends in each, with a bitmap. The row of
// rank r is at r * stride in the order.
void count_reuse(Indices row_ptr, Indices col, std::optional<Indices> order, tl::Scalar<int64_t> stride,
                 tl::Ptr<int64_t> counts) {
  constexpr int kBitmapBits = 18;
  constexpr int kRows = 32;
  auto bitmap = tl::scratch<uint32_t>(1 << (kBitmapBits - 5));
  auto rows = row_ptr.size(0) - 1;
  auto first = tl::program_id(0) * rows / tl::num_programs(0);
  tl::Var edges = tl::zeros<int32_t>({kRows, 2 * kSampledNeighbours});
  tl::Var distinct = edges;
  for (auto rank : tl::range(first, first + tuning::kReuseWindow, kRows)) {
    auto own = rank + tl::arange(0, kRows);
    const Nodes slot = tl::where(own < rows, own * stride % rows, rows);
    const tl::Tile other = some_neighbours(
        row_ptr, col, order ? Nodes(tl::load((*order)(slot), true, rows)) : slot, 0, 2 * kSampledNeighbours);
    auto cell = scramble(other) >> (32 - kBitmapBits);
    auto bit = tl::full<uint32_t>(1, 1) << (cell & 31);
    auto seen = tl::atomic_or(bitmap + (cell >> 5), bit, other >= 0, tl::relaxed);
    edges += other >= 0;
    distinct += other >= 0 && (seen & bit) == 0;
  }
  tl::atomic_add(counts, tl::sum(edges), tl::relaxed);
  tl::atomic_add(counts + 1, tl::sum(distinct), tl::relaxed);
}

// Counts the further sources that two targets of one source share, and as a control those that unrelated
// targets share: cycles of four edges, and what hubs alone would give.
void count_cycles(Indices row_ptr, Indices col, Indices row, Indices source_ptr, Indices source_col,
                  tl::Ptr<int64_t> counts) {
  auto sample = own_block(tuning::kClusteredRows);
  auto edge = draw_below(col.size(0), sample, 0);
  const Nodes source = tl::load(col.at(edge));
  const Nodes target = tl::load(row.at(edge));
  auto begin = tl::load(source_ptr.at(source));
  auto fraction = draw_below(1 << 16, sample, 1);
  auto sibling =
      tl::load(source_col.at(begin + ((tl::load(source_ptr.at(source + 1)) - begin) * fraction >> 16)));
  auto stranger = tl::load(row.at(draw_below(row.size(0), sample, 2)));
  auto own = some_neighbours(row_ptr, col, target);
  auto further = tl::expand_dims(tl::where(own >= 0 && own != tl::expand_dims(source, 1), own, -2), 2);
  for (int n = 0; const Nodes& other : {Nodes(sibling), Nodes(stranger)}) {
    auto theirs = some_neighbours(row_ptr, col, tl::where(other == target, row_ptr.size(0), other));
    tl::atomic_add(counts + n++, tl::sum(further == tl::expand_dims(theirs, 1)), tl::relaxed);
  }
}

// Each row takes the commonest label of its neighbours. At first all rows break ties alike, which seeds the
// clusters, and later each in its own way, which keeps one label from flooding the graph.
void propagate_labels(Indices row_ptr, Indices col, tl::View<const int32_t> labels, tl::View<int32_t> chosen,
                      tl::Scalar<int> round) {
  constexpr int kHashBits = 26;
  auto row = own_block(tuning::kClusteredRows);
  auto other = some_neighbours(row_ptr, col, row, round / 2);
  auto label = tl::where(round == 0, other, tl::load(labels.at(other), round > 0 && other >= 0, -1));
  const tl::Tile<int32_t, 2> kept(trace::keep(tl::Tile<int32_t, 2>(label).lower({}), {}));
  auto votes =
      tl::reduce(tl::cast<int32_t>(tl::expand_dims(kept, 2) == tl::expand_dims(kept, 1)), 1, std::plus());
  auto salt = tl::where(round < tuning::kSeedingRounds, 0U, scramble(row * 64 + round) >> 8);
  auto luck = scramble((scramble(kept) >> 8) ^ tl::expand_dims(salt, 1)) >> (32 - kHashBits);
  auto score = tl::where(kept >= 0, tl::cast<uint32_t>(votes) << kHashBits | luck, 0U);
  tl::store(chosen(row), tl::max(tl::where(score == tl::max(score, 1, tl::keep_dims), kept, -1), 1));
}

// Within a cluster, rows that had the same first label stay together. They share a neighbour.
void make_cluster_keys(tl::View<const int32_t> last, tl::View<const int32_t> first, tl::View<int64_t> keys) {
  auto row = own_block(tuning::kEdgeBlock);
  tl::store(keys(row), (tl::load(last(row)) + 1) << tuning::kFirstLabelBits |
                           scramble(tl::load(first(row))) >> (32 - tuning::kFirstLabelBits));
}

// The share of edges whose other end is new to their window.
double miss_rate(const Call& call, const End& end, const std::optional<Tensor>& order, int64_t stride = 1) {
  static const Kernel kernel{"count_reuse", count_reuse};
  const int64_t affordable = end.csr->col->size(0) / tuning::kEdgesForAReuseWindow;
  const int64_t windows =
      std::clamp<int64_t>(std::min(end.nodes / tuning::kReuseWindow, affordable), 1, tuning::kReuseWindows);
  const auto [edges, distinct] =
      launch_and_count<2>(call, kernel, windows, end.csr->row_ptr, *end.csr->col, order, stride);
  return edges > 0 ? static_cast<double>(distinct) / static_cast<double>(edges) : 1;
}

bool has_clusters(const Call& call, const EdgeSet& edges) {
  static const Kernel kernel{"count_cycles", count_cycles};
  const Csr& by_target = *edges.target.csr;
  const int64_t samples = std::min(edges.count / tuning::kEdgesForACycleSample, tuning::kMostCycleSamples);
  const auto [cycles, control] =
      launch_and_count<2>(call, kernel, cdiv(samples, tuning::kClusteredRows), by_target.row_ptr,
                          *by_target.col, *by_target.row, edges.source.csr->row_ptr, *edges.source.csr->col);
  return cycles > 2 * control + tuning::kFewestCycles;
}

// The labels go back and forth between the two ends, so the graph may be directed or bipartite.
std::array<Tensor, 2> cluster_keys(const Call& call, const EdgeSet& edges) {
  static const Kernel propagate{"propagate_labels", propagate_labels};
  static const Kernel make_keys{"make_cluster_keys", make_cluster_keys};
  const auto for_ends = [&](DType type) {
    return std::array{call.empty(type, {edges.source.nodes}), call.empty(type, {edges.target.nodes})};
  };
  const std::array first = for_ends(DType::I32);
  const std::array last = for_ends(DType::I32);
  for (int round = 0; round < tuning::kLabelRounds; ++round) {
    const int own = 1 - round % 2;
    const End& end = edges[static_cast<Side>(own)];
    propagate.launch(call.stream(), cdiv(end.nodes, tuning::kClusteredRows), end.csr->row_ptr, *end.csr->col,
                     (round < 3 ? first : last)[1 - own], (round < 2 ? first : last)[own], round);
  }
  std::array keys = for_ends(DType::I64);
  for (const int own : {0, 1})
    make_keys.launch(call.stream(), cdiv(keys[own].size(0), tuning::kEdgeBlock), last[own], first[own],
                     keys[own]);
  return keys;
}

}  // namespace

std::array<Locality, 2> find_locality(const Call& call, const EdgeSet& edges) {
  constexpr int64_t kScramblingStride = 2'147'483'659;  // a prime
  std::array<Locality, 2> found;
  const int64_t nodes = std::max(edges.source.nodes, edges.target.nodes);
  if (call.target().is_shape_generic || edges.count == 0 || nodes < tuning::kFewestNodesForLocality ||
      index_type_for(std::max(nodes, edges.count)) != DType::I32)
    return found;
  std::optional<bool> is_clustered;
  std::optional<std::array<Tensor, 2>> keys;
  for (const Side side : {Side::Source, Side::Target}) {
    const End& end = edges[side];
    Locality& own = found[static_cast<size_t>(side)];
    const double scrambled = miss_rate(call, end, {}, kScramblingStride);
    double best = miss_rate(call, end, {});
    if (best > tuning::kGoodMisses * scrambled && !is_clustered) is_clustered = has_clusters(call, edges);
    if (best > tuning::kGoodMisses * scrambled && *is_clustered) {
      if (!keys) keys = cluster_keys(call, edges);
      const Tensor order = radix_sort(call, (*keys)[static_cast<size_t>(side)],
                                      (edges.source.nodes + 1) << tuning::kFirstLabelBits)
                               .indices;
      const double misses = miss_rate(call, end, order);
      if (misses < tuning::kFewerMisses * best) std::tie(best, own.order) = std::pair(misses, order);
    }
    own.exists = best < tuning::kFewerMisses * scrambled;
    if (!own.exists) own.order.reset();
  }
  return found;
}

}  // namespace tilewright::detail
