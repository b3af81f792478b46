// With a for an edge's attention before dropout and b after it, the gradient of its score is
//
//   b * pull - a * expected[target],   where pull = dot(grad[target], x[source]) + grad_attention[edge]
//
// and `expected` is the sum of b * pull over the target's edges. Most of that sum is dot(grad, out), which
// needs no edges. Both terms can be far larger than their difference, so neither may come from a rounded
// result. So one pass over the edges, by source, gives the gradients of x and of the scores. For alpha_dst
// those are summed by target: on the way where a GPU may use atomics, else by a second pass.
#include <bit>

#include "kernels/edges/messages.hpp"
#include "kernels/edges/reduce.hpp"
#include "kernels/ops/gat.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright {
namespace detail {
namespace {

// What an edge needs of its target lies together: a row of records has all fields of one program's heads,
// and then those of the next.
enum Field : uint8_t { kAlpha, kShift, kScale, kExpected, kFields };

template <class T>
tl::Window<T, 2> field_of(const tl::View<T>& records, Field field, const Heads& heads,
                          const tl::Tile<int64_t, 1>& targets, const tl::Tile<bool, 1>& mask) {
  auto cells = heads.of(records, targets, mask);
  return {cells.pointers + (kFields - 1) * heads.first + field * heads.count, cells.mask};
}

template <class T>
void describe_targets(In<T> grad, In<T> out, In<T> alpha_dst, In<T> shifts, In<T> scales,
                      std::optional<In<T>> from_attention, tl::View<T> records, tl::Constexpr<int> ROWS,
                      tl::Constexpr<int> HEADS, tl::Constexpr<int> CHANNELS, tl::Constexpr<bool> is_padded) {
  const Heads heads(HEADS, CHANNELS, is_padded, grad.size(2));
  const tl::Tile target = tl::program_id(0) * ROWS + tl::arange(0, ROWS);
  const tl::Tile present = target < grad.size(0);
  const auto load = [&](const In<T>& view) { return tl::load(heads.of(view, target, present)); };
  const auto put = [&](Field field, const auto& values) {
    tl::store(field_of(records, field, heads, target, present), values);
  };
  tl::Var expected =
      tl::sum(heads.load_features(grad, {target}, present) * heads.load_features(out, {target}, present), 2);
  if (from_attention) expected += load(*from_attention);
  put(kAlpha, load(alpha_dst));
  put(kShift, load(shifts));
  put(kScale, load(scales));
  put(kExpected, expected);
}

template <class T>
void propagate(const WorkItems& items, In<T> grad, std::optional<In<T>> grad_attention, In<T> x,
               In<T> alpha_src, std::optional<In<T>> alpha_edge, tl::View<const T> records, Out<T> grad_x,
               Out<T> grad_src, tl::View<T> grad_scores, std::optional<tl::Ptr<const int64_t>> hubs,
               std::optional<tl::View<T>> hub_scores, tl::Scalar<int> copies, tl::Scalar<int64_t> copy_size,
               tl::View<T> partial_sums, tl::View<T> partial_totals, tl::Scalar<T> slope,
               tl::Scalar<T> dropout, tl::Scalar<uint64_t> seed, std::optional<Indices> offset,
               tl::Constexpr<bool> drops, tl::Constexpr<bool> by_target, tl::Constexpr<int> HEADS,
               tl::Constexpr<int> CHANNELS, tl::Constexpr<bool> is_padded) {
  const Heads heads(HEADS, CHANNELS, is_padded, grad.size(2));
  auto own_copy = (tl::program_id(0) & (copies - 1)) * copy_size;
  const tl::Scalar<bool> has_hubs = hubs ? tl::Scalar<bool>(tl::load(*hubs) > 0) : false;
  items.for_each([&](const WorkItem& item) {
    const tl::Tile own_alpha = tl::load(heads.of(alpha_src, item.group, item.exists));
    const tl::Tile own_row = tl::load(heads.features(x, item.group, item.exists));
    tl::Var sums = tl::zeros<T>({items.LANES, HEADS});
    tl::Var totals = tl::zeros<T>({items.LANES, HEADS, heads.channel.shape()[0]});
    items.shallow().for_edges(item, [&](const EdgeTile& edges) {
      const Cells at{edges, heads};
      const auto field = [&](Field which) {
        return tl::load(field_of(records, which, heads, at.target.number, at.present));
      };
      at.target.prefetch(kFields * HEADS,
                         [&](const auto& row) { return records.at(row, int{kFields} * heads.first); });
      at.edge.prefetch(HEADS, [&](const auto& row) { return grad_scores.at(row, heads.first); });

      // First, so that it is on its way while the weights are worked out.
      auto grad_row = heads.load_features(grad, at.target, at.present);
      auto sum = add_alphas<T>(at, own_alpha, field(kAlpha), alpha_edge);
      auto is_edge = tl::expand_dims(at.present, 1);
      const tl::Tile weight = at.poisoned<T>(
          tl::where(is_edge, tl::exp(leaky_relu(sum, slope) - field(kShift)) * field(kScale), 0));
      auto kept = drops ? drop_out(at, weight, x.size(1), dropout, seed, offset) : weight;
      totals += tl::expand_dims(kept, 2) * grad_row;
      tl::Var pull = tl::sum(grad_row * own_row, 2);
      if (grad_attention) pull += at.load(*grad_attention, at.edge);
      auto grad_score = (kept * pull - weight * field(kExpected)) * tl::where(sum > 0, 1, slope);
      // An idle lane's own row need not be finite.
      sums += tl::where(tl::expand_dims(at.arrives(), 1), grad_score, 0);

      if (by_target) {
        auto cells = at.destination(grad_scores, at.target);
        tl::atomic_add(cells.pointers + own_copy, grad_score, cells.mask, tl::relaxed);
        if (hubs) tl::store(at.of(*hub_scores, at.edge), grad_score, has_hubs);
      } else {
        tl::store(at.destination(grad_scores, at.edge), grad_score);
      }
    });
    items.add_partials(item, sums, [&](const auto& chunk, const auto& present) {
      return tl::load(heads.of(partial_sums, chunk, present));
    });
    items.add_partials(item, totals, [&](const auto& chunk, const auto& present) {
      return heads.load_features(partial_totals, {chunk}, present);
    });

    auto sum = item.sum(sums.get());
    auto total = item.sum(totals.get());
    const auto into = [&](const auto& to_sums, const auto& to_totals) {
      return [&](const auto& rows, const auto& mask) {
        tl::store(heads.of(to_sums, rows, mask), sum);
        tl::store(heads.features(to_totals, rows, mask), total);
      };
    };
    item.finish(into(partial_sums, partial_totals), into(grad_src, grad_x));
  });
}

// Atomics on one row serialise, so those of a hub would outlast the rest of the launch. Programs share them
// out over 2^n copies of the sums, which together have no more rows than there are edges.
int count_copies(const EdgeSet& edges) {
  if (!edges.target.is_sorted_by_degree()) return 1;  // the longest group is not known
  const int64_t wanted = tuning::gpu::kMostScoreCopies * edges.target.csr->max_degree / edges.count;
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::max<int64_t>(std::min(wanted, edges.count / edges.target.nodes), 1)));
}

// Whether the scores' gradients are summed by target on the way, with atomics.
bool sums_on_the_way(const Call& call, const EdgeSet& edges, DType type) {
  if (!call.on_gpu() || call.target().is_deterministic || call.target().is_shape_generic ||
      edges.target.nodes == 0)
    return false;
  if (edges.target.csr) return edges.target.csr->max_degree <= tuning::kLongestSum * count_copies(edges);
  return hub_method(call, edges, Side::Target, type) != HubMethod::All;
}

template <class T>
tl::Tile<T, 2> pull_of_attention(const Cells& at, In<T> grad_attention, In<T> alpha_src, In<T> alpha_dst,
                                 std::optional<In<T>> alpha_edge, In<T> shifts, In<T> scales,
                                 tl::Scalar<T> slope, tl::Scalar<T> dropout, tl::Scalar<uint64_t> seed,
                                 std::optional<Indices> offset, tl::Constexpr<bool> drops) {
  return at.load(grad_attention, at.edge) *
         attention(at, alpha_src, alpha_dst, alpha_edge, shifts, scales, slope, dropout, seed, offset, drops);
}

template <class T>
tl::Tile<T, 2> sum_of_copies(const Cells& at, In<T> sums, tl::Scalar<int64_t> targets) {
  tl::Var total = at.load(sums, at.edge);
  for (auto first : tl::range(targets, sums.size(0), targets))
    total += at.load(sums, {first + at.edge.number});
  return total;
}

}  // namespace
}  // namespace detail

ops::GatGradients ops::gat_aggregate_backward(const Tensor& grad, const GatResult& result, const Tensor& x,
                                              const Tensor& alpha_src, const Tensor& alpha_dst,
                                              const Edges& edge_index,
                                              const GatAggregateBackwardOptions& options) {
  using namespace detail;
  const Call call("gat_aggregate_backward", {"x", x}, options.stream);
  EdgeSet edges = take_gat_edges(call, x, alpha_src, alpha_dst, result.alpha_edge, edge_index);
  const int64_t targets = edges.target.nodes;
  const int64_t heads = x.size(1);
  const Shape by_edge{edges.count, heads};
  call.expect_like({"grad", grad}, x.dtype(), with_size(x.shape(), 0, targets));
  expect_offset(call, result.rng_offset);
  call.expect_like({"result.out", result.out}, x.dtype(), grad.shape());
  call.expect_like({"result.attention", result.attention}, x.dtype(), by_edge);
  call.expect_like({"grad_attention", options.grad_attention}, x.dtype(), by_edge);
  call.expect_like({"result.unrounded", result.unrounded}, DType::F32, grad.shape());
  if (is_half(x.dtype()) && !result.unrounded)
    call.reject(ErrorKind::Value, "the forward call had needs_backward = false");
  if (options.grad_attention && !result.attention)
    call.reject(ErrorKind::Value,
                "grad_attention is given, but the forward call did not return the attention");

  return with_real(x.dtype(), [&]<class T> {
    static const Kernel describe_kernel{"gat_describe_targets", describe_targets<T>};
    static const Kernel propagate_kernel{"gat_propagate", spread(propagate<T>)};
    call.expect_like({"result.normalizers", result.normalizers}, dtype_of<T>, {targets, 2, heads});
    const HeadTiling tile(call, x, edges, Side::Source);
    const Tensor shifts = result.normalizers.select(1, 0);
    const Tensor scales = result.normalizers.select(1, 1);
    const bool drops = result.dropout > 0;
    std::optional<Tensor> from_attention;
    if (options.grad_attention) {
      from_attention = reduced<pull_of_attention<T>>(
          call, edges, Side::Target, Reduce::Sum, alpha_dst, options.grad_attention, alpha_src, alpha_dst,
          result.alpha_edge, shifts, scales, result.negative_slope, result.dropout, result.rng_seed,
          result.rng_offset, drops);
    }
    const Tensor records = call.empty(dtype_of<T>, {targets, kFields * heads});
    const int rows =
        std::clamp(call.target().pick(tuning::gpu::kTargetTileElements, tuning::cpu::kTargetTileElements) /
                       std::max(tile.heads * tile.channels, 1),
                   1, 256);
    describe_kernel.launch(call.stream(), {cdiv(targets, rows), tile.slices}, grad,
                           result.unrounded.value_or(result.out), alpha_dst, shifts, scales, from_attention,
                           records, rows, tile.heads, tile.channels, tile.is_padded);

    GatGradients gradients{call.result_like(x), call.result_like(alpha_src), call.result_like(alpha_dst), {}};
    const bool by_target = !result.alpha_edge && sums_on_the_way(call, edges, dtype_of<T>);
    const int copies = count_copies(edges);
    const Tensor scores = call.empty(dtype_of<T>, by_target ? Shape{copies * targets, heads} : by_edge);
    const auto hubs = by_target ? std::optional(Hubs(call, edges, Side::Target, scores)) : std::nullopt;
    const std::optional<Tensor> hub_table = hubs ? hubs->table() : std::nullopt;
    const auto hub_scores = hub_table ? std::optional(call.empty(dtype_of<T>, by_edge)) : std::nullopt;
    const WorkPlan plan(call, edges, Side::Source, {x.size(2), x.dtype()}, tile.heads * tile.channels);
    plan.launch(propagate_kernel, tile.slices, 1, grad, options.grad_attention, x, alpha_src,
                result.alpha_edge, records, gradients.x, gradients.alpha_src, scores, hub_table, hub_scores,
                copies, targets * heads, call.empty(dtype_of<T>, {plan.chunks(), heads}),
                call.empty(dtype_of<T>, with_size(x.shape(), 0, plan.chunks())), result.negative_slope,
                result.dropout, result.rng_seed, result.rng_offset, drops, by_target, tile.heads,
                tile.channels, tile.is_padded);
    if (by_target) {
      if (hub_scores) hubs->template add_up<edge_value<T>>(edges, hub_scores);
      map_rows<sum_of_copies<T>>(call, gradients.alpha_dst, scores, targets);
    } else {
      reduce_edges<edge_value<T>>(call, edges, Side::Target, Reduce::Sum, gradients.alpha_dst, scores);
    }
    if (result.alpha_edge) {
      gradients.alpha_edge = is_half(x.dtype()) ? call.result_like(*result.alpha_edge) : scores;
      if (is_half(x.dtype())) copy(call.stream(), *gradients.alpha_edge, scores);
    }
    return gradients;
  });
}

}  // namespace tilewright
