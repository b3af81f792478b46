#include "kernels/ops/normalization.hpp"

#include "kernels/support/rows.hpp"
#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"
#include "kernels/tuning/tiles.hpp"

namespace tilewright::detail {
namespace {

// Welford's method, a tile at a time: the mean of each channel of a run, and the sum of its squared
// deviations. So that a large mean costs no digits, it is measured from the channel's first element, and
// handed on as measured from the group's.
template <class T>
void measure_runs(const Runs& runs, In<T> x, tl::View<T> means, tl::View<T> squares,
                  tl::Scalar<int64_t> any_size, tl::Constexpr<int64_t> SIZE) {
  auto group_size = size_of_group(any_size, SIZE);
  const auto first_of = [&](const auto& channel) { return tl::load(x(tl::program_id(2), channel, 0)); };
  auto pivot = first_of(runs.channel());
  tl::Var mean = tl::zeros<T>(runs.CHANNELS);
  tl::Var square = tl::zeros<T>(runs.CHANNELS);
  for (auto first : tl::range(runs.begin(), runs.end(x.size(2)), runs.POSITIONS)) {
    auto tile = runs.tile(x, first);
    auto value = tl::load(tile) - runs.by_channel(pivot);
    auto before = tl::cast<T>(first - runs.begin());
    auto count = tl::cast<T>(tl::minimum(runs.POSITIONS, x.size(2) - first));
    auto own_mean = tl::sum(tl::where(tile.mask, value, 0), runs.position_axis()) * (1 / count);
    auto deviation = tl::where(tile.mask, value - runs.by_channel(own_mean), 0);
    auto own_square = tl::sum(deviation * deviation, runs.position_axis());

    auto share = count / (before + count);
    square += own_square + (own_mean - mean) * (own_mean - mean) * (before * share);
    mean += (own_mean - mean) * share;
  }
  tl::store(runs.of_run(means), mean + (pivot - first_of(runs.channel() / group_size * group_size)));
  tl::store(runs.of_run(squares), square);
}

template <class T>
void merge_runs(const GroupParts& group, In<T> x, tl::View<const T> means, tl::View<const T> squares,
                std::optional<In<T>> weight, std::optional<In<T>> bias, tl::View<T> mean_out,
                tl::View<T> scale_out, tl::View<T> shift_out, tl::Scalar<int64_t> run_length,
                tl::Scalar<T> eps) {
  const auto length_of = [&](const auto& run) {
    return tl::cast<T>(tl::clamp(x.size(2) - run * run_length, 0, run_length));
  };
  auto pivot = tl::load(x.at(group.sample(), group.first_channel(), 0));
  auto count = tl::cast<T>(x.size(2) * group.size());
  auto offset = group.sum<T>(means.size(1), [&](const auto& run, const auto& channel, const auto& present) {
    return tl::load(means.at(group.sample(), run, channel), present) * length_of(run);
  }) / count;
  auto variance = group.sum<T>(means.size(1), [&](const auto& run, const auto& channel, const auto& present) {
    auto gap = tl::load(means.at(group.sample(), run, channel), present, offset) - offset;
    return tl::load(squares.at(group.sample(), run, channel), present) + gap * gap * length_of(run);
  }) / count;

  auto mean = pivot + offset;
  auto lost = (pivot - mean) + offset;  // in rounding the mean
  auto inverse = 1 / tl::sqrt(variance + eps);
  group.for_channels([&](const auto& channel, const auto& present) {
    const auto given = [&](const std::optional<In<T>>& values, T otherwise) {
      return values ? tl::load(values->at(channel), present) : tl::full<T>(group.CHANNELS, otherwise);
    };
    auto scale = inverse * given(weight, 1);
    tl::store(mean_out.at(group.sample(), channel), mean, present);
    tl::store(scale_out.at(group.sample(), channel), scale, present);
    tl::store(shift_out.at(group.sample(), channel), given(bias, 0) - lost * scale, present);
  });
}

const Tensor& checked(const Call& call, const Tensor& x, int64_t groups) {
  call.expect_floats({"x", x});
  if (x.rank() < 2)
    call.reject(ErrorKind::Value, "x has shape {}, but must have shape [samples, channels, ...]", x.shape());
  if (groups < 1 || x.size(1) % groups != 0)
    call.reject(ErrorKind::Value, "num_groups is {}, but must be positive and divide the {} channels", groups,
                x.size(1));
  return x;
}

// Whether a step to the next channel is shorter than any to another position.
bool is_channels_last(const Tensor& x) {
  for (int dim = 2; dim < x.rank(); ++dim) {
    if (x.size(dim) > 1 && (x.size(1) == 1 || std::abs(x.stride(dim)) <= std::abs(x.stride(1)))) return false;
  }
  return true;
}

}  // namespace

Normalization::Normalization(const Call& call, const Tensor& x, int64_t groups,
                             const std::optional<Tensor>& weight, double eps)
    : call_(call),
      x_(checked(call, x, groups)),
      rows_(as_rows(call, x, 1)),
      groups_(groups),
      eps_(eps),
      channels_last_(is_channels_last(rows_)) {
  call.expect_like({"weight", weight}, x.dtype(), {x.size(1)});
  if (!(eps >= 0)) call.reject(ErrorKind::Value, "eps is {}, but cannot be negative", eps);
  call.expect_in_range("eps", eps, x.dtype());
  const tuning::Target& target = call.target();
  // Where positions are last, one warp has a program to itself, so that its sums need no barrier.
  warps_ = channels_last_ ? 4 : 1;
  const int elements = target.pick(warps_ * tuning::gpu::kNormBytesOfAWarp / (is_half(x.dtype()) ? 2 : 4),
                                   tuning::cpu::kNormElements);
  const bool is_generic = target.is_shape_generic;
  const int64_t positions = !is_generic           ? next_power_of_two(std::max<int64_t>(rows_.size(2), 1))
                            : rows_.size(2) <= 64 ? 64
                                                  : 1024;
  if (channels_last_) {
    channels_ = even_slice(target, x.size(1), target.pick(elements / 8, tuning::cpu::kWidestSlice));
    positions_ = static_cast<int>(std::min(is_generic ? 1024 : positions,
                                           std::max<int64_t>(elements / next_power_of_two(channels_), 8)));
  } else {
    positions_ = static_cast<int>(std::min<int64_t>(positions, 1024));
    channels_ = static_cast<int>(std::clamp<int64_t>(
        is_generic ? elements : x.size(1), 1, call.on_gpu() || positions < 1024 ? elements / positions_ : 1));
  }
  // Long runs leave less to merge, but there must be programs for every thread.
  const int64_t tiles = cdiv(x.numel(), int64_t{channels_} * positions_);
  const int64_t programs =
      target.pick(target.scaled(channels_last_ ? tuning::gpu::kWideNormPrograms : tuning::gpu::kNormPrograms),
                  tuning::cpu::kNormPrograms);
  run_length_ = positions_ * std::clamp<int64_t>(cdiv(tiles, programs), 1, 64);
}

Tensor Normalization::empty_like_x() const {
  if (!is_channels_last(x_)) return call_.result_like(x_);
  Shape stored = x_.shape();
  stored.erase(1);
  stored.push_back(x_.size(1));
  Shape order{0, x_.rank() - 1};
  for (int dim = 1; dim < x_.rank() - 1; ++dim) order.push_back(dim);
  return call_.result(x_.dtype(), stored).permute(order);
}

Tensor Normalization::empty_by_sample() const {
  return call_.empty(working_type(), {x_.size(0), x_.size(1)});
}
Tensor Normalization::empty_by_run() const {
  return call_.empty(working_type(), {x_.size(0), runs(), x_.size(1)});
}

Coefficients Normalization::measure(const std::optional<Tensor>& weight,
                                    const std::optional<Tensor>& bias) const {
  const Tensor means = empty_by_run();
  const Tensor squares = empty_by_run();
  Coefficients result{empty_by_sample(), empty_by_sample(), empty_by_sample()};
  with_real(x_.dtype(), [&]<class T> {
    static const Kernel measure_kernel{"group_norm_measure", spread(measure_runs<T>)};
    static const Kernel merge_kernel{"group_norm_merge", spread(merge_runs<T>)};
    launch_on_runs(measure_kernel, rows_, means, squares, group_size(), constant_size());
    launch_on_groups(merge_kernel, rows_, means, squares, weight, bias, result.mean, result.scale,
                     result.shift, run_length_, eps_);
  });
  return result;
}

}  // namespace tilewright::detail
