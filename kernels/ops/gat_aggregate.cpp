#include <cmath>

#include "kernels/edges/graph.hpp"
#include "kernels/edges/map.hpp"
#include "kernels/edges/softmax.hpp"
#include "kernels/edges/work_items.hpp"
#include "kernels/ops/gat.hpp"
#include "kernels/support/rows.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright {
namespace detail {
namespace {

constexpr int kMaxChannels = tuning::kGenericChannels.back();

// Softmax in two passes: a work item first finds its highest score, and then adds up the exponentials and the
// sources that they weight. A partial result holds those three, and its group takes it like one edge with
// that score.
template <class T>
void attend(const WorkItems& items, In<T> x, In<T> alpha_src, In<T> alpha_dst,
            std::optional<In<T>> alpha_edge, Out<T> out, std::optional<tl::View<T>> unrounded,
            tl::View<T> shifts, tl::View<T> scales, tl::View<T> partial_peaks, tl::View<T> partial_sums,
            tl::View<T> partial_totals, tl::Scalar<T> slope, tl::Scalar<T> dropout, tl::Scalar<uint64_t> seed,
            std::optional<Indices> offset, tl::Constexpr<bool> drops, tl::Constexpr<int> HEADS,
            tl::Constexpr<int> CHANNELS, tl::Constexpr<bool> is_padded) {
  const Heads heads(HEADS, CHANNELS, is_padded, x.size(2));
  const auto partial_scores = [&](const auto& chunk, const auto& present) {
    return tl::load(heads.of(partial_peaks, chunk, present), true, -kInfinity<T>);
  };

  const WorkItems max_pass = items.widened();
  items.for_each([&](const WorkItem& item) {
    const tl::Tile own_alpha = tl::load(heads.of(alpha_dst, item.group, item.exists));
    const auto edge_scores = [&](const EdgeTile& edges) -> tl::Tile<T, 2> {
      const Cells at{edges, heads};
      auto score = leaky_relu(add_alphas<T>(at, at.load(alpha_src, at.source), own_alpha, alpha_edge), slope);
      return at.poisoned<T>(tl::where(tl::expand_dims(at.present, 1), score, -kInfinity<T>));
    };
    tl::Var peaks = tl::full<T>({max_pass.LANES, HEADS}, -kInfinity<T>);
    max_pass.for_edges(item, [&](const EdgeTile& edges) { peaks = tl::maximum(peaks, edge_scores(edges)); });
    max_pass.for_partials(item, [&](const auto& chunk, const auto& present) {
      peaks = tl::maximum(peaks, partial_scores(chunk, present));
    });
    auto peak = item.total(peaks.get(), [](const auto& lanes) { return tl::max(lanes, 0); });
    auto shift = softmax_shift(peak);

    tl::Var sums = tl::zeros<T>({items.LANES, HEADS});
    tl::Var totals = tl::zeros<T>({items.LANES, HEADS, heads.channel.shape()[0]});
    items.for_edges(item, [&](const EdgeTile& edges) {
      tl::Tile weight = tl::exp(edge_scores(edges) - shift);
      sums += weight;
      tl::Var kept = drops ? drop_out({edges, heads}, weight, x.size(1), dropout, seed, offset) : weight;
      totals += tl::expand_dims(kept, 2) * heads.load_features(x, edges.source, edges.present);
    });
    items.add_partials(item, sums, [&](const auto& chunk, const auto& present) {
      return tl::exp(partial_scores(chunk, present) - shift) *
             tl::load(heads.of(partial_sums, chunk, present));
    });
    items.add_partials(item, totals, [&](const auto& chunk, const auto& present) {
      return tl::expand_dims(tl::exp(partial_scores(chunk, present) - shift), 2) *
             heads.load_features(partial_totals, {chunk}, present);
    });
    auto sum = item.sum(sums.get());
    auto total = item.sum(totals.get());

    item.finish(
        [&](const auto& chunk, const auto& mask) {
          tl::store(heads.of(partial_peaks, chunk, mask), peak);
          tl::store(heads.of(partial_sums, chunk, mask), sum);
          tl::store(heads.features(partial_totals, chunk, mask), total);
        },
        [&](const auto& group, const auto& mask) {
          auto scale = softmax_scale(sum);
          tl::store(heads.of(shifts, group, mask), shift);
          tl::store(heads.of(scales, group, mask), scale);
          auto result = total * tl::expand_dims(scale, 2);
          tl::store(heads.features(out, group, mask), result);
          if (unrounded) tl::store(heads.features(*unrounded, group, mask), result);
        });
  });
}

}  // namespace

EdgeSet take_gat_edges(const Call& call, const Tensor& x, const Tensor& alpha_src, const Tensor& alpha_dst,
                       const std::optional<Tensor>& alpha_edge, const ops::Edges& edge_index) {
  call.expect_floats({"x", x});
  if (x.rank() != 3)
    call.reject(ErrorKind::Value, "x has shape {}, but must have shape [sources, heads, channels]",
                x.shape());
  if (x.size(2) > kMaxChannels)
    call.reject(ErrorKind::Value, "x has {} channels in a head, but the limit is {}", x.size(2),
                kMaxChannels);
  call.expect_like({"alpha_src", alpha_src}, x.dtype(), {x.size(0), x.size(1)});
  call.expect_rows({"alpha_dst", alpha_dst});
  call.expect_like({"alpha_dst", alpha_dst}, x.dtype(), {alpha_dst.size(0), x.size(1)});
  const Limit sources{x.size(0), "x has {} rows"};
  const Limit targets{alpha_dst.size(0), "alpha_dst has {} rows"};
  EdgeSet edges = take_edges(call, edge_index, sources, targets);
  call.expect_like({"alpha_edge", alpha_edge}, x.dtype(), {edges.count, x.size(1)});
  check_edges(call, edges, sources, targets);
  return edges;
}

HeadTiling::HeadTiling(const Call& call, const Tensor& x, const EdgeSet& edges, Side side)
    : channels(static_cast<int>(x.size(2))), is_padded(call.target().is_shape_generic) {
  if (is_padded) channels = *std::ranges::lower_bound(tuning::kGenericChannels, channels);
  const int widest = edges[side].is_sorted_by_degree()
                         ? tuning::gpu::kSortedHeadSlice
                         : call.target().pick(tuning::gpu::kHeadSlice, tuning::cpu::kWidestSlice);
  const int most = is_padded ? 1 : widest / std::max(channels, 1);
  heads = static_cast<int>(std::max<int64_t>(std::min<int64_t>(x.size(1), most), 1));
  while (x.size(1) % heads != 0) --heads;
  slices = x.size(1) / heads;
}

}  // namespace detail

ops::GatResult ops::gat_aggregate(const Tensor& x, const Tensor& alpha_src, const Tensor& alpha_dst,
                                  const Edges& edge_index, const GatAggregateOptions& options) {
  using namespace detail;
  const Call call("gat_aggregate", {"x", x}, options.stream);
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout > 1)
    call.reject(ErrorKind::Value, "dropout is {}, but must be from 0 to 1", options.dropout);
  EdgeSet edges = take_gat_edges(call, x, alpha_src, alpha_dst, options.alpha_edge, edge_index);
  expect_offset(call, options.rng_offset);
  call.expect_in_range("negative_slope", options.negative_slope, x.dtype());
  const int64_t targets = edges.target.nodes;
  const int64_t heads = x.size(1);
  const bool drops = options.dropout > 0;
  const Inputs inputs = {{"x", x},
                         {"alpha_src", alpha_src},
                         {"alpha_dst", alpha_dst},
                         {"alpha_edge", options.alpha_edge},
                         {"edge_index", edge_index.edge_index()}};
  const Tensor out = call.output(options.out, x.dtype(), with_size(x.shape(), 0, targets), inputs);
  const Seed seed = drops ? take_seed(call, options.rng_seed, options.rng_offset) : Seed{};

  return with_real(x.dtype(), [&]<class T> {
    static const Kernel kernel{"gat_aggregate", spread(attend<T>)};
    GatResult result{out,
                     {},
                     call.result(dtype_of<T>, {targets, 2, heads}),
                     options.alpha_edge,
                     options.negative_slope,
                     options.dropout,
                     seed.value,
                     seed.offset};
    if (is_half(x.dtype()) && options.needs_backward) result.unrounded = call.result(DType::F32, out.shape());
    const Tensor shifts = result.normalizers.select(1, 0);
    const Tensor scales = result.normalizers.select(1, 1);
    const HeadTiling tile(call, x, edges, Side::Target);
    const WorkPlan plan(call, edges, Side::Target, {x.size(2), x.dtype()}, tile.heads * tile.channels);
    const Shape by_head{plan.chunks(), heads};
    plan.launch(kernel, tile.slices, 1, x, alpha_src, alpha_dst, options.alpha_edge, out, result.unrounded,
                shifts, scales, call.empty(dtype_of<T>, by_head), call.empty(dtype_of<T>, by_head),
                call.empty(dtype_of<T>, with_size(x.shape(), 0, plan.chunks())), result.negative_slope,
                result.dropout, result.rng_seed, result.rng_offset, drops, tile.heads, tile.channels,
                tile.is_padded);
    if (options.return_attention) {
      map_edges<attention<T>>(call, edges,
                              result.attention.emplace(call.result(x.dtype(), {edges.count, heads})),
                              alpha_src, alpha_dst, options.alpha_edge, shifts, scales, result.negative_slope,
                              result.dropout, result.rng_seed, result.rng_offset, drops);
    }
    return result;
  });
}

}  // namespace tilewright
