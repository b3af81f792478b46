#include "kernels/edges/runs.hpp"

#include "kernels/primitives/block_sort.hpp"
#include "kernels/primitives/scan.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

constexpr int kSamples = tuning::gpu::kRunSamples;
constexpr int kBins = tuning::gpu::kRunBins;  // ranges in the first pass, and nodes in the second
using tuning::gpu::kRunBlock;
constexpr int kCountedBlock = 4 * kRunBlock;

// The rows of a table. Each starts on a line of the cache.
enum class Row : uint8_t { Sources, Targets, Numbers };
constexpr int kPadding = 32;

Row row_of(Side side) { return side == Side::Source ? Row::Sources : Row::Targets; }
int count_rows(Numbers numbers) { return numbers == Numbers::Kept ? 3 : 2; }

template <class T>
auto start_of(Row row, const tl::Ptr<T>& table, const tl::Scalar<int64_t>& edges) {
  return table + static_cast<int>(row) * tl::cdiv(edges, kPadding) * kPadding;
}

// The samples are shifted at random, so that no period of the index can hide from them.
void sample_neighbours(Indices index, tl::Ptr<bool> is_scattered) {
  auto sample = tl::arange(0, kSamples);
  auto gap = index.size(0) / kSamples;
  auto entry = sample * gap + tl::cast<int64_t>(tl::randint(0, sample)) % gap;
  auto equal = tl::sum(tl::load(index(entry), true, -1) == tl::load(index(entry + 1), true, -2));
  tl::store(is_scattered, 2 * equal < kSamples);
}

void return_unless(const tl::Ptr<const bool>& condition) {
  tl::if_(!tl::load(condition), [] { tl::return_(); });
}

tl::Tile<int32_t, 1> narrowed(const tl::Tile<int64_t, 1>& end, const tl::Scalar<int64_t>& nodes) {
  return tl::cast<int32_t>(node_or_first(end, nodes));
}

// Narrow ranges leave the second pass longer runs, and wide ones let the first write longer stretches.
int choose_shift(int64_t nodes) {
  const int64_t last = std::max<int64_t>(nodes - 1, 0);
  return std::max(bits_of(last / kBins), std::min(bits_of(last / 128), 9));
}

void count_edges_in_ranges(Indices index, tl::Scalar<int64_t> nodes, tl::Ptr<const bool> is_wanted,
                           tl::Scalar<int> shift, tl::Ptr<int64_t> counts) {
  return_unless(is_wanted);
  auto ends = index(own_block(kCountedBlock));
  auto own = tl::histogram(range_of(narrowed(tl::load(ends), nodes), shift), kBins, ends.mask);
  tl::atomic_add(counts + tl::arange(0, kBins), own, own > 0, tl::relaxed);
}

void scatter_to_ranges(const Blocks& blocks, tl::Constexpr<Side> side, tl::Constexpr<Numbers> numbers,
                       tl::Ptr<const bool> is_wanted, tl::Scalar<int> shift, tl::Ptr<int64_t> cursors,
                       tl::Ptr<int32_t> table) {
  return_unless(is_wanted);
  const EdgeTile edges = blocks.own_edges();
  const tl::Tile exists = blocks.own_positions() < blocks.edges;
  // Whatever the other end is, this one goes to the range in which it was counted.
  auto own = narrowed(edges[side].number, blocks.nodes_at(side));
  const BlockSort order(range_of(own, shift), exists, kBins);

  auto room = tl::scratch<int32_t>(kRunBlock);
  auto sorted = order.sorted(own, room);
  auto position = order.reserve(cursors, range_of(sorted, shift));
  const auto put = [&](Row row, const tl::Tile<int32_t, 1>& values) {
    tl::store(start_of(row, table, blocks.edges) + position, values, exists);
  };
  put(row_of(side), sorted);
  put(row_of(opposite(side)), order.sorted(tl::where(edges.present, edges[opposite(side)].number, -1), room));
  if (numbers == Numbers::Kept) put(Row::Numbers, order.sorted(edges.edge.number, room));
}

// A block spans few ranges, so the low bits tell most of its nodes apart.
void sort_blocks(tl::Ptr<int32_t> table, tl::Scalar<int64_t> edges, tl::Constexpr<Side> side,
                 tl::Constexpr<Numbers> numbers, tl::Ptr<const bool> is_wanted) {
  return_unless(is_wanted);
  auto position = own_block(kRunBlock);
  const tl::Tile exists = position < edges;
  const auto own = [&](int row) { return start_of(static_cast<Row>(row), table, edges) + position; };
  std::vector<tl::Tile<int32_t, 1>> rows;
  rows.reserve(count_rows(numbers));
  for (int row = 0; row < count_rows(numbers); ++row) rows.push_back(tl::load(own(row), exists));

  const BlockSort order(rows[static_cast<int>(row_of(side))] & (kBins - 1), exists, kBins);
  auto room = tl::scratch<int32_t>(kRunBlock);
  for (int row = 0; row < count_rows(numbers); ++row)
    tl::store(own(row), order.sorted(rows[row], room), exists);
}

}  // namespace

bool should_use_runs(const Call& call, const EdgeSet& edges, Side side, Numbers numbers, const Tensor& rows) {
  return !edges[side].csr && should_use_runs(call.target(), edges.sizes(side), count_batches(rows),
                                             rows.size(-1), numbers == Numbers::Kept);
}

MaybeRuns make_runs_if_scattered(const Call& call, const EdgeSet& edges, Side side, Numbers numbers) {
  static const Kernel sample_kernel{"sample_neighbours", sample_neighbours};
  static const Kernel count_kernel{"count_edges_in_ranges", count_edges_in_ranges};
  static const Kernel scatter_kernel{"scatter_to_ranges", spread(scatter_to_ranges)};
  static const Kernel sort_kernel{"sort_blocks", sort_blocks};
  const Stream& stream = call.stream();
  const End& end = edges[side];
  const Tensor is_scattered = call.empty(DType::Bool, {1});
  sample_kernel.launch(stream, 1, end.index, is_scattered);

  const int shift = choose_shift(end.nodes);
  const Tensor counts = Tensor::zeros<int64_t>({kBins}, stream);
  count_kernel.with({.warps = tuning::gpu::kRangeWarps})
      .launch(stream, cdiv(edges.count, kCountedBlock), end.index, end.nodes, is_scattered, shift, counts);
  const Tensor cursors = exclusive_sum(call, counts);

  const Tensor table = call.empty(DType::I32, {count_rows(numbers), cdiv(edges.count, kPadding) * kPadding});
  EdgeSet own = edges;  // the caller's stay unchecked, in case the device does not sort
  launch_on_blocks(call, scatter_kernel.with({.warps = tuning::gpu::kRangeWarps}), own, blocks_of(kRunBlock),
                   1, 1, side, numbers, is_scattered, shift, cursors, table);
  sort_kernel.with({.warps = tuning::gpu::kBlockSortWarps})
      .launch(stream, cdiv(edges.count, kRunBlock), table, edges.count, side, numbers, is_scattered);
  return {is_scattered, table};
}

EdgeTile edges_in_runs(const tl::Ptr<const int32_t>& table, const tl::Scalar<int64_t>& edges, Numbers numbers,
                       int block, bool poisons) {
  // A program goes through its block in steps, each of which would wait for its own edges.
  for (int row = 0; row < count_rows(numbers); ++row)
    tl::prefetch(start_of(static_cast<Row>(row), table, edges) + tl::program_id(0) * block, block);
  auto position = own_block(block);
  const auto read = [&](Row row) {
    return Rows{tl::load(start_of(row, table, edges) + position, position < edges, -1)};
  };
  const Rows source = read(Row::Sources);
  const Rows target = read(Row::Targets);
  EdgeTile tile{source.number >= 0 && target.number >= 0,
                numbers == Numbers::Kept ? read(Row::Numbers) : Rows{position}, source, target};
  if (poisons) tile.poisoning.emplace(EdgeTile::Poisoning{!tile.present, position < edges});
  return tile;
}

}  // namespace tilewright::detail
