// Tutorial 5: broadcasting, and a reduction of your own.
#pragma once

#include "04_softmax.hpp"

namespace tutorial {

inline void layer_norm_kernel(tl::Ptr<const float> in, tl::Ptr<const float> weight, tl::Ptr<const float> bias,
                              tl::Ptr<float> out, tl::Scalar<int64_t> rows, tl::Scalar<float> epsilon,
                              tl::Constexpr<int> COLUMNS, tl::Constexpr<int> TILE) {
  const int ROWS = rows_in_tile(TILE, COLUMNS);
  auto row = tl::expand_dims(tl::program_id(0) * ROWS + tl::arange(0, ROWS), 1);
  auto column = tl::arange(0, COLUMNS);
  auto x = tl::load(in + row * COLUMNS + column, row < rows);
  const auto mean_of = [&](const auto& tile) { return tl::sum(tile, 1, tl::keep_dims) * (1.0 / COLUMNS); };
  // The mean comes off before the squares are taken, so a large one costs the variance no digits.
  auto centred = x - mean_of(x);
  auto scale = tl::rsqrt(mean_of(centred * centred) + epsilon);
  // [ROWS, COLUMNS] meets [ROWS, 1] and [COLUMNS].
  tl::store(out + row * COLUMNS + column,
            centred * scale * tl::load(weight + column) + tl::load(bias + column), row < rows);
}

// Along the rows of a contiguous matrix.
inline void layer_norm(const tw::Stream& stream, const tw::Tensor& in, const tw::Tensor& weight,
                       const tw::Tensor& bias, const tw::Tensor& out) {
  static const tw::Autotuner kernel{{"layer_norm", layer_norm_kernel},
                                    tw::all_configs({{1024, 2048, 4096}}, {2, 4, 8})};
  const auto grid = [&](const tw::Config& config) {
    return tw::Grid{tw::cdiv(in.size(0), rows_in_tile(config[0], in.size(1)))};
  };
  kernel.launch(stream, grid, in, weight, bias, out, in.size(0), 1e-5, in.size(1));
}

// A row that is too long for a tile gets its mean and variance in one pass from Welford's method. Its state
// is a struct.
template <int Rank>
struct Moments {
  tl::Tile<float, Rank> count;
  tl::Tile<float, Rank> mean;
  tl::Tile<float, Rank> squares;  // of the distances from the mean, added up
};

template <int Rank>
Moments<Rank> merge(const Moments<Rank>& a, const Moments<Rank>& b) {
  auto count = a.count + b.count;
  auto share = b.count / tl::maximum(count, 1);
  auto gap = b.mean - a.mean;
  return {count, a.mean + gap * share, a.squares + b.squares + gap * gap * a.count * share};
}

inline void moments_kernel(tl::View<const float> in, tl::Ptr<float> means, tl::Ptr<float> variances,
                           tl::Constexpr<int> BLOCK) {
  auto row = tl::program_id(0);
  auto zero = tl::zeros<float>(BLOCK);
  tl::Var count = zero;
  tl::Var mean = zero;
  tl::Var squares = zero;
  for (auto start : tl::range(0, in.size(1), BLOCK)) {
    // A window of a View masks its own edges.
    auto window = in.tile({row, start}, {BLOCK});
    auto next = merge<1>({count, mean, squares}, {window.mask, tl::load(window), zero});
    count = next.count;
    mean = next.mean;
    squares = next.squares;
  }
  auto total = tl::reduce(Moments<1>{count, mean, squares}, 0, merge<0>);
  tl::store(means + row, total.mean);
  tl::store(variances + row, total.squares / total.count);
}

}  // namespace tutorial
