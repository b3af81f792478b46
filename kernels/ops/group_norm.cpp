#include "tilewright/ops/group_norm.hpp"

#include "kernels/edges/aggregate.hpp"
#include "kernels/ops/normalization.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/rows.hpp"

namespace tilewright {
namespace detail {
namespace {

template <class T>
struct Normalizer {
  Normalizer(const Runs& runs, const tl::View<const T>& means, const tl::View<const T>& scales,
             const tl::View<const T>& shifts)
      : mean(runs.by_channel(tl::load(runs.of_sample(means)))),
        scale(runs.by_channel(tl::load(runs.of_sample(scales)))),
        shift(runs.by_channel(tl::load(runs.of_sample(shifts)))) {}

  tl::Tile<T, 2> operator()(const tl::Tile<T, 2>& x) const { return (x - mean) * scale + shift; }

  tl::Tile<T, 2> mean;
  tl::Tile<T, 2> scale;
  tl::Tile<T, 2> shift;
};

template <class T>
void normalize(const Runs& runs, In<T> x, tl::View<const T> means, tl::View<const T> scales,
               tl::View<const T> shifts, Out<T> out, tl::Constexpr<bool> backwards) {
  const Normalizer<T> normalized(runs, means, scales, shifts);
  auto last = (runs.end(x.size(2)) - 1) / runs.POSITIONS * runs.POSITIONS;
  for (auto ahead : tl::range(runs.begin(), runs.end(x.size(2)), runs.POSITIONS)) {
    const tl::Scalar<int64_t> first = backwards ? tl::Scalar<int64_t>(last - (ahead - runs.begin())) : ahead;
    auto tile = runs.tile(x, first);
    tl::store(runs.tile(out, first).pointers, normalized(tl::load(tile)), tile.mask);
  }
}

// Each run's share of the gradients of the bias and the weight.
template <class T>
void sum_gradients(const Runs& runs, In<T> grad, In<T> x, tl::View<const T> means, tl::View<const T> scales,
                   tl::View<const T> shifts, tl::View<T> to_bias, tl::View<T> to_weight) {
  const Normalizer<T> normalized(runs, means, scales, shifts);
  tl::Var plain = tl::zeros<T>(runs.CHANNELS);
  tl::Var weighted = tl::zeros<T>(runs.CHANNELS);
  for (auto first : tl::range(runs.begin(), runs.end(x.size(2)), runs.POSITIONS)) {
    auto tile = runs.tile(x, first);
    auto slope = tl::load(runs.tile(grad, first).pointers, tile.mask);
    plain += tl::sum(slope, runs.position_axis());
    weighted += tl::sum(tl::where(tile.mask, slope * normalized(tl::load(tile)), 0), runs.position_axis());
  }
  tl::store(runs.of_run(to_bias), plain);
  tl::store(runs.of_run(to_weight), weighted);
}

// The mean over a group of weight * `sums`, for each of its channels.
template <class T>
void average_groups(const GroupParts& group, tl::View<const T> sums, std::optional<In<T>> weight,
                    tl::View<T> averages, tl::Scalar<int64_t> positions) {
  auto total = group.sum<T>(sums.size(1), [&](const auto& run, const auto& channel, const auto& present) {
    auto sum = tl::load(sums.at(group.sample(), run, channel), present);
    return weight ? tl::Tile(sum * tl::load(weight->at(channel), present)) : sum;
  });
  group.for_channels([&](const auto& channel, const auto& present) {
    tl::store(averages.at(group.sample(), channel), total / tl::cast<T>(positions * group.size()), present);
  });
}

template <class T>
void input_gradient(const Runs& runs, In<T> grad, In<T> x, std::optional<In<T>> weight,
                    tl::View<const T> means, tl::View<const T> scales, tl::View<const T> shifts,
                    tl::View<const T> plain, tl::View<const T> weighted, Out<T> out) {
  const Normalizer<T> normalized(runs, means, scales, shifts);
  const auto average = [&](const tl::View<const T>& view) {
    return runs.by_channel(tl::load(runs.of_sample(view)));
  };
  for (auto first : tl::range(runs.begin(), runs.end(x.size(2)), runs.POSITIONS)) {
    auto tile = runs.tile(x, first);
    tl::Var slope = tl::load(runs.tile(grad, first).pointers, tile.mask);
    if (weight) slope *= runs.by_channel(tl::load((*weight)(runs.channel())));
    auto centred = slope - average(plain) - normalized(tl::load(tile)) * average(weighted);
    tl::store(runs.tile(out, first).pointers, centred * normalized.scale, tile.mask);
  }
}

// Of [samples, runs, channels], over all but the channels.
void sum_runs(const Call& call, const Tensor& by_run, const Tensor& out) {
  const int64_t rows = by_run.size(0) * by_run.size(1);
  const Tensor ends = Tensor::zeros<int64_t>({2}, call.stream());
  fill(call.stream(), ends.select(0, 1), rows);
  const EdgeSet one_segment{rows, {rows}, {.nodes = 1, .csr = Csr{ends}}};
  aggregate({call, one_segment, by_run.reshape({rows, out.size(0)}), {}, ops::Reduce::Sum},
            out.reshape({1, out.size(0)}));
}

}  // namespace
}  // namespace detail

Tensor ops::group_norm(const Tensor& x, int64_t num_groups, const GroupNormOptions& options) {
  using namespace detail;
  const Call call("group_norm", {"x", x}, options.stream);
  const Normalization norm(call, x, num_groups, options.weight, options.eps);
  call.expect_like({"bias", options.bias}, x.dtype(), {x.size(1)});
  Tensor out = options.out ? call.output(options.out, x.dtype(), x.shape(),
                                         {{"x", x}, {"weight", options.weight}, {"bias", options.bias}})
                           : norm.empty_like_x();
  if (x.numel() == 0) return out;
  const Coefficients by = norm.measure(options.weight, options.bias);
  return write_rows(call, out, 1, [&](const Tensor& rows) {
    with_real(x.dtype(), [&]<class T> {
      static const Kernel kernel{"group_norm_apply", spread(normalize<T>)};
      // What the statistics have read last is still in a GPU's cache.
      norm.launch_on_runs(kernel, norm.rows(), by.mean, by.scale, by.shift, rows, call.on_gpu());
    });
  });
}

ops::GroupNormGradients ops::group_norm_backward(const Tensor& grad, const Tensor& x, int64_t num_groups,
                                                 const GroupNormBackwardOptions& options) {
  using namespace detail;
  const Call call("group_norm_backward", {"x", x}, options.stream);
  const Normalization norm(call, x, num_groups, options.weight, options.eps);
  call.expect_like({"grad", grad}, x.dtype(), x.shape());
  const auto zeros = [&] { return Tensor::zeros(x.dtype(), {x.size(1)}, call.stream()); };
  GroupNormGradients gradients{norm.empty_like_x(), zeros(), zeros()};
  if (x.numel() == 0) return gradients;

  const Coefficients by = norm.measure({}, {});
  const Tensor slopes = as_rows(call, grad, 1);
  const Tensor to_bias = norm.empty_by_run();
  const Tensor to_weight = norm.empty_by_run();
  const Tensor plain = norm.empty_by_sample();
  const Tensor weighted = norm.empty_by_sample();
  with_real(x.dtype(), [&]<class T> {
    static const Kernel sum_kernel{"group_norm_sum_gradients", spread(sum_gradients<T>)};
    static const Kernel average_kernel{"group_norm_average", spread(average_groups<T>)};
    static const Kernel input_kernel{"group_norm_input_gradient", spread(input_gradient<T>)};
    norm.launch_on_runs(sum_kernel, slopes, norm.rows(), by.mean, by.scale, by.shift, to_bias, to_weight);
    norm.launch_on_groups(average_kernel, to_bias, options.weight, plain, slopes.size(2));
    norm.launch_on_groups(average_kernel, to_weight, options.weight, weighted, slopes.size(2));
    norm.launch_on_runs(input_kernel, slopes, norm.rows(), options.weight, by.mean, by.scale, by.shift, plain,
                        weighted, as_rows(call, gradients.x, 1));
  });
  sum_runs(call, to_bias, gradients.bias);
  sum_runs(call, to_weight, gradients.weight);
  return gradients;
}

}  // namespace tilewright
