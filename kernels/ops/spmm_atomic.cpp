#include "kernels/edges/aggregate.hpp"
#include "kernels/edges/hubs.hpp"
#include "kernels/edges/messages.hpp"
#include "kernels/edges/runs.hpp"
#include "kernels/ops/gather_scatter.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/rows.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/lang.hpp"
#include "tilewright/ops.hpp"

namespace tilewright {
namespace {

namespace tl = lang;
using detail::Accumulator;
using detail::Stage;

detail::Numbers numbers_if(bool weighted) {
  return weighted ? detail::Numbers::Kept : detail::Numbers::Dropped;
}

// A program takes a block of edges and a slice of the features. Merging the updates of one target is left
// to the compiler.
template <class Index, class T>
void spmm(tl::View<const Index> edge_index, tl::View<const T> x, tl::View<const T> weights,
          tl::View<Accumulator<T>> out, std::optional<tl::Ptr<const bool>> has_runs,
          std::optional<tl::Ptr<const int32_t>> runs, tl::Scalar<bool> is_short, tl::Constexpr<Stage> stage,
          tl::Constexpr<bool> poisons, tl::Constexpr<bool> weighted, tl::Constexpr<bool> contiguous,
          tl::Constexpr<int64_t> features, tl::Constexpr<int> SHORT, tl::Constexpr<int> SHORT_SLICE,
          tl::Constexpr<int> LONG, tl::Constexpr<int> LONG_SLICE) {
  const auto add_rows = [&](const auto& edge, const auto& source, const auto& target, const auto& valid,
                            const tl::Tile<bool, 1>& arrives, int slice) {
    auto f = tl::program_id(1) * slice + tl::arange(0, slice);
    const auto rows = [&](const auto& view, const auto& row) {
      return view.data() + tl::expand_dims(row, 1) * tl::where(contiguous, features, view.stride(0)) +
             f * view.stride(1);
    };
    const auto cells = [&](const auto& by_edge) {
      return tl::expand_dims(by_edge, 1) && (f < features || features % slice == 0);
    };
    tl::Var value = tl::cast<Accumulator<T>>(
        tl::load(rows(x, source), cells(valid), poisons ? detail::kPoison<float> : 0));
    if (weighted) value *= tl::expand_dims(tl::load(weights.at(edge), valid), 1);
    tl::atomic_add(rows(out, target), value, cells(arrives), tl::relaxed);
  };
  const auto add_edges = [&](int count, int slice) {
    auto edge = tl::program_id(0) * count + tl::arange(0, count);
    auto present = edge < edge_index.size(1);
    auto source = tl::load(edge_index.at(0, edge), present);
    auto target = tl::load(edge_index.at(1, edge), present);
    auto source_ok = source >= 0 && source < x.size(0);
    auto target_ok = target >= 0 && target < out.size(0);

    // The first check reads both ends, which also brings them into the cache for the updates.
    if (stage != Stage::Update) {
      tl::check(target_ok || !source_ok || !present, "edge_index[1][{}] is {}, but there are {} targets",
                edge, target, out.size(0));
      tl::check(source_ok || !present, "edge_index[0][{}] is {}, but x has {} rows", edge, source, x.size(0));
    }
    if (stage == Stage::Check || features == 0) return;
    auto valid = present && source_ok && target_ok;
    add_rows(edge, source, tl::where(target_ok || !poisons, target, 0), valid,
             poisons ? tl::Tile(present) : tl::Tile(valid), slice);
  };
  if (runs) {
    tl::if_(tl::load(*has_runs), [&] {
      const detail::EdgeTile edges =
          detail::edges_in_runs(*runs, edge_index.size(1), numbers_if(weighted), LONG, poisons);
      add_rows(edges.edge.number, edges.source.number, edges.target.number, edges.present, edges.arrives(),
               LONG_SLICE);
    }).else_([&] { add_edges(LONG, LONG_SLICE); });
    return;
  }
  // One kernel has both sizes of block, so that a new number of edges compiles nothing.
  tl::if_(SHORT != LONG && is_short, [&] { add_edges(SHORT, SHORT_SLICE); }).else_([&] {
    add_edges(LONG, LONG_SLICE);
  });
}

template <class Index, class T>
const Kernel& spmm_kernel() {
  static const Kernel kernel{"spmm_atomic", spmm<Index, T>};
  return kernel;
}

void expect_matrix(const detail::Call& call, const Tensor& x) {
  if (x.rank() != 2)
    call.reject(ErrorKind::Value, "x has shape {}, but must have shape [sources, features]", x.shape());
}

}  // namespace

Tensor ops::spmm_atomic(const Edges& edge_index, const Tensor& x, const SpmmAtomicOptions& options) {
  const detail::Call call("spmm_atomic", {"x", x}, options.stream);
  expect_matrix(call, x);
  const GatherScatterOptions as_sum{options.edge_weight, Reduce::Sum, options.num_targets, options.out};
  if (edge_index.graph() != nullptr || call.target().is_deterministic || call.target().is_shape_generic)
    return detail::gather_scatter(call, x, edge_index, as_sum);

  const Tensor& ends = edge_index.edge_index();
  detail::Prepared prepared = prepare_gather_scatter(call, x, edge_index, as_sum);
  Tensor out = prepared.out;
  if (hub_method(call, prepared.edges, detail::Side::Target, x.dtype()) == detail::HubMethod::All) {
    check_entries(call, x, prepared);
    aggregate(detail::Aggregation{call, prepared.edges, x, options.edge_weight, Reduce::Sum}, out);
    return out;
  }
  prepared.edges.target.may_be_bad = call.on_gpu();
  detail::MaybeRuns runs;
  const detail::Numbers numbers = numbers_if(options.edge_weight.has_value());
  if (should_use_runs(call, prepared.edges, detail::Side::Target, numbers, out)) {
    check_entries(call, x, prepared);
    runs = make_runs_if_scattered(call, prepared.edges, detail::Side::Target, numbers);
  }
  const Shape& shape = out.shape();
  const Stream& stream = call.stream();
  // Sums of 16-bit floats are rounded once, at the end.
  const bool rounds = detail::is_half(x.dtype());
  const Tensor sums = rounds ? Tensor::empty<float>(shape, stream) : out;

  const Kernel* kernel = nullptr;
  detail::visit_dtype(detail::index_types, ends.dtype(), [&]<class Index> {
    detail::visit_dtype(detail::float_types, x.dtype(), [&]<class T> { kernel = &spmm_kernel<Index, T>(); });
  });
  const int64_t features = shape[1];
  const auto sizes = tile_spmm(call.target(), features, runs.table.has_value());
  const auto launch = [&](Stage stage) {
    const int64_t edges = ends.size(1);
    const bool is_short = sizes.prefers_short(call.target(), edges);
    const detail::tuning::EdgeTiling& tile = is_short ? sizes.short_tile : sizes.long_tile;
    const int64_t slices = stage == Stage::Check || features == 0 ? 1 : tile.slices;
    kernel->launch(stream, {cdiv(edges, tile.edges), slices}, ends, x, options.edge_weight.value_or(x), sums,
                   runs.exist, runs.table, is_short, stage, call.poisons() && shape[0] > 0,
                   options.edge_weight.has_value(), x.is_contiguous() && sums.is_contiguous(), features,
                   sizes.short_tile.edges, sizes.short_tile.slice, sizes.long_tile.edges,
                   sizes.long_tile.slice);
  };
  std::optional<detail::Hubs> hubs;
  call.run_checked(
      options.out && !rounds, [&] { hubs.emplace(call, prepared.edges, detail::Side::Target, sums); },
      launch);
  hubs->add_up<detail::weighted_source<float>>(prepared.edges, x, options.edge_weight);
  if (rounds) detail::copy(stream, out, sums);
  return out;
}

ops::MessageGradients ops::spmm_atomic_backward(const Tensor& grad, const Edges& edge_index, const Tensor& x,
                                                const SpmmAtomicBackwardOptions& options) {
  const detail::Call call("spmm_atomic_backward", {"x", x}, options.stream);
  expect_matrix(call, x);
  return detail::gather_scatter_backward(call, grad, x, edge_index,
                                         {.edge_weight = options.edge_weight,
                                          .needs_x = options.needs_x,
                                          .needs_edge_weight = options.needs_edge_weight});
}

}  // namespace tilewright
