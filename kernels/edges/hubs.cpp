#include "kernels/edges/hubs.hpp"

#include "kernels/support/copy.hpp"
#include "kernels/support/rows.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {
namespace {

constexpr int kColumns = 256;
constexpr int kClearedByAProgram = 1 << 14;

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

HubMethod hub_method(const Call& call, const EdgeSet& edges, Side side, DType type) {
  return edges[side].csr ? HubMethod::None : choose_hub_method(call.target(), edges.sizes(side), type);
}

Hubs::Hubs(const Call& call, const EdgeSet& edges, Side side, const Tensor& rows,
           const std::optional<Tensor>& start)
    : call_(call), side_(side), rows_(rows) {
  if (rows.numel() == 0) return;
  const HubMethod method = hub_method(call, edges, side, rows.dtype());
  if (method == HubMethod::All) {
    sums_ = empty_rows(call, DType::F64, rows, rows.size(-2));
    start ? copy(call.stream(), *sums_, *start) : fill(call.stream(), *sums_);
  } else if (method == HubMethod::Sampled) {
    search(*edges[side].index, edges[side].nodes, start);
  } else if (!start) {
    fill(call.stream(), rows);
  }
}

void Hubs::search(const Tensor& index, int64_t nodes, const std::optional<Tensor>& start) {
  static const Kernel kernel = Kernel{"find_hubs", search_and_clear}.with({.warps = 16});
  const int64_t samples = tuning::count_hub_samples(index.size(0));
  table_ = call_.empty(DType::I64, {HubTable::kSize});
  sums_ = empty_rows(call_, DType::F64, rows_, std::min(nodes, samples / kHits + 1));

  // On a GPU the search then takes no time of its own.
  const bool clears = !start && call_.on_gpu() && rows_.is_contiguous() && !call_.target().is_shape_generic;
  if (!start && !clears) fill(call_.stream(), rows_);
  kernel.launch(call_.stream(), 1 + (clears ? cdiv(rows_.numel(), kClearedByAProgram) : 0), index, nodes,
                samples, table_, sums_, start,
                clears ? std::optional(rows_.reshape({rows_.numel()})) : std::nullopt);
  if (!call_.on_gpu() && !call_.target().is_shape_generic && table_->data<int64_t>()[HubTable::kCount] == 0)
    sums_.reset();
}

Grid Hubs::grid(int64_t blocks) const {
  const int64_t batches = count_batches(rows_);
  const int64_t most = call_.target().scaled(tuning::gpu::kHubPrograms);
  return {table_ && call_.on_gpu() ? std::clamp<int64_t>(most / batches, 1, blocks) : blocks, 1, batches};
}

void Hubs::write_rows() const {
  static const Kernel kernel{"write_hubs", write_hubs};
  constexpr int kPrograms = 32;
  table_ ? kernel.launch(call_.stream(), kPrograms, table_, sums_, rows_)
         : copy(call_.stream(), rows_, *sums_);
}

}  // namespace tilewright::detail
