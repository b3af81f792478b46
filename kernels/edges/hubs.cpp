#include "kernels/edges/hubs.hpp"

#include "kernels/support/copy.hpp"
#include "kernels/support/rows.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

constexpr int64_t kShortestHub = kLongestSum / 4;
// Below so many edges, the search would show in the time of a GPU's call.
constexpr int64_t kFewestEdgesOnGpu = 1 << 18;
constexpr int kColumns = 256;
constexpr int kClearedByAProgram = 1 << 14;

// A hub has 32 samples on average, of which it needs kHits. Small graphs afford to look for shorter ones.
int64_t count_samples(int64_t edges) {
  const int64_t hub = std::clamp(edges / 64, kShortestHub, kLongestSum);
  return std::clamp<int64_t>(32 * edges / hub, 1, kMostSamples);
}

// Calls `body(hub's cells, node's cells)` with functions that give those of a view, for the hubs from
// `first`.
template <class Body>
void for_hub_rows(const tl::Ptr<const int64_t>& table, const tl::View<double>& sums,
                  const tl::Scalar<int64_t>& count, const tl::Scalar<int64_t>& first,
                  const tl::Scalar<int64_t>& step, const Body& body) {
  auto batches = sums.rank() == 3 ? sums.size(0) : tl::Scalar<int64_t>(1);
  for (auto row : tl::range(first, count * batches, step)) {
    auto hub = row % count;
    auto node = tl::load(table + HubTable::kNodes + hub);
    for (auto first_column : tl::range(0, sums.size(-1), kColumns)) {
      auto column = first_column + tl::arange(0, kColumns);
      const auto cells = [&](const auto& view, const auto& at) {
        return view.rank() == 2 ? view(at, column) : view(row / count, at, column);
      };
      body(cells(sums, hub), [&](const auto& view) { return cells(view, node); });
    }
  }
}

// Program 0 searches, while the others clear the result.
void search_and_clear(Indices index, tl::Scalar<int64_t> nodes, tl::Scalar<int64_t> samples,
                      tl::Ptr<int64_t> table, tl::View<double> sums, std::optional<In<double>> start,
                      std::optional<tl::View<float>> cleared) {
  tl::if_(tl::program_id(0) == 0, [&] {
    find_hubs(index, nodes, samples, table, [&](const tl::Scalar<int64_t>& count) {
      for_hub_rows(table, sums, count, 0, 1, [&](const auto& sum, const auto& of_node) {
        start ? tl::store(sum, tl::load(of_node(*start))) : tl::store(sum, 0);
      });
    });
  }).else_([&] {
    if (cleared)
      tl::store(cleared->tile({(tl::program_id(0) - 1) * kClearedByAProgram}, {kClearedByAProgram}), 0);
  });
}

void write_hubs(tl::Ptr<const int64_t> table, tl::View<double> sums, Out<double> rows) {
  for_hub_rows(table, sums, tl::load(table + HubTable::kCount), tl::program_id(0), tl::num_programs(0),
               [&](const auto& sum, const auto& of_node) { tl::store(of_node(rows), tl::load(sum)); });
}

}  // namespace

void add_hub_messages(const Message<float>& message, const Blocks& blocks, tl::Constexpr<Side> side,
                      std::optional<tl::Ptr<const int64_t>> table, tl::View<double> sums) {
  if (table) tl::if_(tl::load(*table + HubTable::kCount) == 0, [] { tl::return_(); });
  for (auto first :
       tl::range(tl::program_id(0) * blocks.EDGES, blocks.edges, tl::num_programs(0) * blocks.EDGES)) {
    const EdgeTile all = blocks.edges_at(first + tl::arange(0, blocks.EDGES));
    const tl::Tile node =
        all.poisoning ? node_or_first(all[side].number, blocks.nodes_at(side)) : all[side].number;
    const Rows hub{table ? look_up_hubs(*table, node, all.arrives()) : node};
    const tl::Tile<bool, 1> is_hub = !table || hub.number >= 0;
    EdgeTile own{all.present && is_hub, all.edge, all.source, all.target};
    if (all.poisoning)
      own.poisoning.emplace(EdgeTile::Poisoning{all.poisoning->is_bad, all.arrives() && is_hub});
    for (auto slice : tl::range(tl::cdiv(sums.size(-1), blocks.SLICE))) {
      const Cells at{own, {slice, sums.size(-1), blocks.SLICE, blocks.is_even}};
      tl::atomic_add(at.destination(sums, hub), message(at), tl::relaxed);
    }
  }
}

bool Hubs::are_possible(const Call& call, const EdgeSet& edges, Side side, DType type) {
  if (!is_floating(type) || type == DType::F64 || edges[side].groups || edges.count == 0) return false;
  // Ahead of time, the smallest call must reach the kernels of the largest.
  return uses_general_tiles() || are_all(edges, side, type) ||
         edges.count >= (call.on_gpu() ? kFewestEdgesOnGpu : kLongestSum);
}

bool Hubs::are_all(const EdgeSet& edges, Side side, DType type) {
  return is_floating(type) && type != DType::F64 && !edges[side].groups && !uses_general_tiles() &&
         edges[side].nodes > 0 && edges.count / edges[side].nodes >= kShortestHub;
}

Hubs::Hubs(const Call& call, const EdgeSet& edges, Side side, const Tensor& rows,
           const std::optional<Tensor>& start)
    : call_(call), side_(side), rows_(rows) {
  if (rows.numel() == 0) return;
  if (are_all(edges, side, rows.dtype())) {
    sums_ = empty_rows(call, DType::F64, rows, rows.size(-2));
    start ? copy(call.stream(), *sums_, *start) : fill(call.stream(), *sums_);
  } else if (are_possible(call, edges, side, rows.dtype())) {
    search(*edges[side].index, edges[side].nodes, start);
  } else if (!start) {
    fill(call.stream(), rows);
  }
}

void Hubs::search(const Tensor& index, int64_t nodes, const std::optional<Tensor>& start) {
  static const Kernel kernel = Kernel{"find_hubs", search_and_clear}.with({.warps = 16});
  const int64_t samples = count_samples(index.size(0));
  table_ = call_.empty(DType::I64, {HubTable::kSize});
  sums_ = empty_rows(call_, DType::F64, rows_, std::min(nodes, samples / kHits + 1));

  // On a GPU the search then takes no time of its own.
  const bool clears = !start && call_.on_gpu() && rows_.is_contiguous() && !uses_general_tiles();
  if (!start && !clears) fill(call_.stream(), rows_);
  kernel.launch(call_.stream(), 1 + (clears ? cdiv(rows_.numel(), kClearedByAProgram) : 0), index, nodes,
                samples, table_, sums_, start,
                clears ? std::optional(rows_.reshape({rows_.numel()})) : std::nullopt);
  if (!call_.on_gpu() && !uses_general_tiles() && table_->data<int64_t>()[HubTable::kCount] == 0)
    sums_.reset();
}

Tiling Hubs::tiling() const {
  return call_.on_gpu() ? Tiling(rows_.size(-1), 32, 8192, 1024) : Tiling(rows_.size(-1), 1024, 1 << 19, 512);
}

// Where there may be no hubs, few programs take turns, since each costs time even if it has nothing to do.
Grid Hubs::grid(int64_t blocks) const {
  constexpr int64_t kProgramsOfAMultiprocessor = 4;
  const int64_t batches = count_batches(rows_);
  const int64_t most = kProgramsOfAMultiprocessor * call_.stream().device().properties().multiprocessors;
  return {table_ && call_.on_gpu() ? std::clamp<int64_t>(most / batches, 1, blocks) : blocks, 1, batches};
}

void Hubs::write_rows() const {
  static const Kernel kernel{"write_hubs", write_hubs};
  constexpr int kPrograms = 32;
  table_ ? kernel.launch(call_.stream(), kPrograms, table_, sums_, rows_)
         : copy(call_.stream(), rows_, *sums_);
}

}  // namespace tilewright::detail
