// First each target sums up what its edges need to know. Then each edge finds the gradient of its message
// from that, and passes it on to its source and to its weight.
#include "kernels/edges/aggregate.hpp"
#include "kernels/edges/messages.hpp"
#include "kernels/edges/reduce.hpp"

namespace tilewright::detail {
namespace {

using ops::Reduce;

template <class T>
using Weights = std::optional<In<T>>;

// Where there is a NaN, that is the extreme.
template <class T>
tl::Tile<bool, 2> is_extreme(const tl::Tile<T, 2>& message, const tl::Tile<T, 2>& extreme) {
  return message == extreme || message != message;
}

template <class T>
tl::Tile<T, 2> count_tie(const Cells& at, In<T> x, Weights<T> weights, In<T> extremes) {
  return tl::where(is_extreme(weighted_source(at, x, weights), at.load(extremes, at.target)), T{1}, T{0});
}

template <class T>
tl::Tile<T, 2> share_of_tie(const Cells& at, In<T> grad, In<T> ties) {
  return at.load(grad, at.edge) / tl::maximum(at.load(ties, at.edge), 1);
}

// A factor's gradient is the product divided by it. Zeros and infinities cannot be divided out, so they are
// counted instead, both in one number. A NaN counts as one of each.
constexpr double kOneInfinity = 0x1p32;

template <class T>
tl::Tile<T, 2> count_of(const tl::Tile<T, 2>& factor) {
  return tl::cast<T>(!(tl::abs(factor) > 0)) + tl::cast<T>(!(tl::abs(factor) < kInfinity<T>)) * kOneInfinity;
}

template <class T>
tl::Tile<T, 2> uncounted_part(const tl::Tile<T, 2>& factor) {
  return tl::where(count_of(factor) == 0, factor, tl::where(factor < 0, T{-1}, T{1}));
}

template <class T>
tl::Tile<T, 2> count_factor(const Cells& at, In<T> x, Weights<T> weights) {
  return count_of(weighted_source(at, x, weights));
}

template <class T>
tl::Tile<T, 2> uncounted_factor(const Cells& at, In<T> x, Weights<T> weights) {
  return uncounted_part(weighted_source(at, x, weights));
}

template <class T>
tl::Tile<T, 2> divide_out(const tl::Tile<T, 2>& factor, const tl::Tile<T, 2>& product,
                          const tl::Tile<T, 2>& count) {
  auto col = count - count_of(factor);
  auto has_zero = col != tl::floor(col / kOneInfinity) * kOneInfinity;
  return tl::where(has_zero, 0, product / uncounted_part(factor)) *
         tl::where(col >= kOneInfinity, kInfinity<T>, T{1});
}

// For each target:
//             share                                           summary
//   sum       its gradient
//   mean      its gradient                                    its degree, in a vector
//   min, max  its gradient over the number of ties            the extreme
//   mul       its gradient times the uncounted factors        the count of the others
struct Targets {
  Tensor share;
  std::optional<Tensor> summary = {};
};

template <class T>
Targets summarize(Aggregation& job, const Tensor& grad, const std::optional<Tensor>& result) {
  auto& [call, edges, x, weights, reduce] = job;
  if (reduce == Reduce::Sum) return {grad};
  if (reduce == Reduce::Mean) return {grad, count_degrees(call, edges.target)};
  if (reduce == Reduce::Mul) {
    const Tensor share = reduced<uncounted_factor<T>>(call, edges, Side::Target, Reduce::Mul, x, x, weights);
    map_rows<edge_product<T>>(call, share, grad, share);
    return {share, reduced<count_factor<T>>(call, edges, Side::Target, Reduce::Sum, x, x, weights)};
  }
  // A product that was rounded to 16 bits is equal to none of the messages.
  const bool is_exact = result && !(weights && is_half(x.dtype()));
  const Tensor extremes =
      is_exact ? *result : reduced<weighted_source<T>>(call, edges, Side::Target, reduce, x, x, weights);
  const Tensor share = reduced<count_tie<T>>(call, edges, Side::Target, Reduce::Sum, x, x, weights, extremes);
  map_rows<share_of_tie<T>>(call, share, grad, share);
  return {share, extremes};
}

template <class T>
tl::Tile<T, 2> message_gradient(const Cells& at, const In<T>& x, const Weights<T>& weights,
                                const In<T>& shares, const std::optional<In<T>>& summaries, Reduce reduce) {
  auto share = at.load(shares, at.target);
  if (reduce == Reduce::Sum) return share;
  if (reduce == Reduce::Mean) return share * (1 / at.load_one(*summaries, at.target));
  auto message = weighted_source(at, x, weights);
  auto summary = at.load(*summaries, at.target);
  if (reduce != Reduce::Mul) return tl::where(is_extreme(message, summary), share, 0);
  return divide_out(message, share, summary);
}

template <class T>
tl::Tile<T, 2> to_source(const Cells& at, In<T> x, Weights<T> weights, In<T> shares,
                         std::optional<In<T>> summaries, tl::Constexpr<Reduce> reduce) {
  auto gradient = message_gradient(at, x, weights, shares, summaries, reduce);
  return weights ? tl::Tile<T, 2>(gradient * at.load_one(*weights, at.edge)) : gradient;
}

template <class T>
tl::Tile<T, 2> to_weight(const Cells& at, In<T> x, Weights<T> weights, In<T> shares,
                         std::optional<In<T>> summaries, tl::Constexpr<Reduce> reduce) {
  return message_gradient(at, x, weights, shares, summaries, reduce) * at.load(x, at.source);
}

}  // namespace

void aggregate_backward(Aggregation job, const Tensor& grad, const std::optional<Tensor>& result,
                        const ops::MessageGradients& gradients) {
  if (!gradients.x && !gradients.edge_weight) return launch_pending_checks(job.call, job.edges);
  // A product may leave the range of f32 although its gradients do not.
  with_real(job.reduce == Reduce::Mul ? DType::F64 : job.x.dtype(), [&]<class T> {
    const auto [share, summary] = summarize<T>(job, grad, result);
    if (gradients.x) {
      reduce_edges<to_source<T>>(job.call, job.edges, Side::Source, Reduce::Sum, *gradients.x, job.x,
                                 job.weights, share, summary, job.reduce);
    }
    if (gradients.edge_weight) {
      sum_columns<to_weight<T>>(job.call, job.edges, *gradients.edge_weight, job.x.size(-1), job.x,
                                job.weights, share, summary, job.reduce);
    }
  });
}

}  // namespace tilewright::detail
