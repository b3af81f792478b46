// What the forward and the backward of group_norm share. Tensors are seen as [samples, channels, positions].
#pragma once

#include "kernels/support/call.hpp"
#include "kernels/support/spread.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

// The first parameters of a kernel whose program takes a run of positions in a slice of the channels of a
// sample. It works by channel, so that where channels are last, vectors are full whatever the size of a
// group.
struct Runs {
  auto fields() const { return std::tuple(length, channels_last, CHANNELS, POSITIONS); }

  int position_axis() const { return channels_last ? 0 : 1; }
  tl::Tile<int64_t, 1> channel() const { return tl::program_id(1) * CHANNELS + tl::arange(0, CHANNELS); }
  tl::Scalar<int64_t> begin() const { return tl::program_id(0) * length; }
  tl::Scalar<int64_t> end(const tl::Scalar<int64_t>& positions) const {
    return tl::minimum(begin() + length, positions);
  }

  // A value for each channel, spread over a tile.
  template <class X>
  auto by_channel(const X& values) const {
    return tl::expand_dims(values, position_axis());
  }

  // The tile whose first position is `first`.
  template <class T>
  tl::Window<T, 2> tile(const tl::View<T>& view, const tl::Scalar<int64_t>& first) const {
    auto position = tl::expand_dims(first + tl::arange(0, POSITIONS), 1 - position_axis());
    return {view.at(tl::program_id(2), by_channel(channel()), position),
            by_channel(channel()) < view.size(1) && position < view.size(2)};
  }

  // This program's cells of a view of [samples, channels].
  template <class T>
  auto of_sample(const tl::View<T>& view) const {
    return view(tl::program_id(2), channel());
  }
  // Of one of [samples, runs, channels].
  template <class T>
  auto of_run(const tl::View<T>& view) const {
    return view(tl::program_id(2), tl::program_id(0), channel());
  }

  tl::Scalar<int64_t> length;
  tl::Constexpr<bool> channels_last;
  tl::Constexpr<int> CHANNELS;
  tl::Constexpr<int> POSITIONS;
};

// A kernel gets a group's size twice: as a number, and as a constant that is 0 in a shape-generic kernel.
inline tl::Scalar<int64_t> size_of_group(const tl::Scalar<int64_t>& number, int64_t constant) {
  return tl::where(constant > 0, constant, number);
}

// The first parameters of a kernel whose program takes what the runs have left for one group of a sample.
struct GroupParts {
  auto fields() const { return std::tuple(any_size, SIZE, RUNS, CHANNELS); }

  tl::Scalar<int64_t> size() const { return size_of_group(any_size, SIZE); }

  tl::Scalar<int64_t> sample() const { return tl::program_id(1); }
  tl::Scalar<int64_t> first_channel() const { return tl::program_id(0) * size(); }

  // Calls `body(channel, present)` for each slice of the group's channels.
  template <class Body>
  void for_channels(const Body& body) const {
    if (SIZE == CHANNELS)
      return body(first_channel() + tl::arange(0, CHANNELS), tl::full<bool>(CHANNELS, true));
    for (auto first : tl::range(0, size(), CHANNELS))
      body(first_channel() + first + tl::arange(0, CHANNELS), first + tl::arange(0, CHANNELS) < size());
  }

  // The sum of `term(run, channel, present)`, which must be 0 where that is not present.
  template <class T, class Term>
  tl::Scalar<T> sum(const tl::Scalar<int64_t>& runs, const Term& term) const {
    tl::Var totals = tl::zeros<T>({RUNS, CHANNELS});
    for (auto first : tl::range(0, runs, RUNS)) {
      auto run = tl::expand_dims(first + tl::arange(0, RUNS), 1);
      for_channels([&](const auto& channel, const auto& present) {
        totals += term(run, channel, present && run < runs);
      });
    }
    return tl::sum(totals);
  }

  tl::Scalar<int64_t> any_size;
  tl::Constexpr<int64_t> SIZE;
  tl::Constexpr<int> RUNS;
  tl::Constexpr<int> CHANNELS;
};

// For each sample and channel, the result is (x - mean) * scale + shift.
struct Coefficients {
  Tensor mean;
  Tensor scale;
  Tensor shift;
};

class Normalization {
 public:
  // Checks these.
  Normalization(const Call& call, const Tensor& x, int64_t groups, const std::optional<Tensor>& weight,
                double eps);

  const Tensor& rows() const { return rows_; }
  // With the shape, the type and the layout of x.
  Tensor empty_like_x() const;
  // Workspace of [samples, channels], and of [samples, runs, channels].
  Tensor empty_by_sample() const;
  Tensor empty_by_run() const;

  Coefficients measure(const std::optional<Tensor>& weight, const std::optional<Tensor>& bias) const;

  template <class... Rest>
  void launch_on_runs(const Kernel& kernel, const Rest&... rest) const {
    kernel.with({.warps = warps_})
        .launch(call_.stream(), {runs(), cdiv(rows_.size(1), channels_), rows_.size(0)}, run_length_,
                channels_last_, channels_, positions_, rest...);
  }

  template <class... Rest>
  void launch_on_groups(const Kernel& kernel, const Rest&... rest) const {
    const int64_t channels = call_.target().is_shape_generic ? 16 : std::min<int64_t>(group_size(), 256);
    // Where channels are last, there are many runs to merge and few groups.
    const int warps = channels_last_ ? 32 : 4;
    kernel.with({.warps = warps})
        .launch(call_.stream(), {groups_, rows_.size(0)}, group_size(), constant_size(),
                call_.on_gpu() ? cdiv(256 * warps, next_power_of_two(channels)) : 1, channels, rest...);
  }

 private:
  int64_t group_size() const { return rows_.size(1) / groups_; }
  int64_t constant_size() const { return call_.target().is_shape_generic ? 0 : group_size(); }
  int64_t runs() const { return cdiv(rows_.size(2), run_length_); }
  DType working_type() const { return x_.dtype() == DType::F64 ? DType::F64 : DType::F32; }

  const Call& call_;
  const Tensor& x_;
  Tensor rows_;
  int64_t groups_;
  double eps_;
  bool channels_last_;
  int channels_;  // of a tile
  int positions_;
  int warps_;
  int64_t run_length_;
};

}  // namespace tilewright::detail
