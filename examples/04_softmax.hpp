// Tutorial 4: fusing reductions, and tuning.
#pragma once

#include <algorithm>
#include <bit>
#include <tilewright/tilewright.hpp>

namespace tutorial {

namespace tw = tilewright;
namespace tl = tilewright::lang;

// As many rows as fit in a tile of about `elements`.
inline int rows_in_tile(int64_t elements, int64_t columns) {
  return static_cast<int>(std::max<uint64_t>(1, elements / std::bit_ceil<uint64_t>(columns)));
}

// Memory is read once and written once. A tile may have any extent, so the columns need no mask.
inline void softmax_kernel(tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int64_t> rows,
                           tl::Constexpr<int> COLUMNS, tl::Constexpr<int> TILE) {
  const int ROWS = rows_in_tile(TILE, COLUMNS);
  auto row = tl::expand_dims(tl::program_id(0) * ROWS + tl::arange(0, ROWS), 1);
  auto cell = row * COLUMNS + tl::arange(0, COLUMNS);
  auto x = tl::load(in + cell, row < rows);
  // Subtracting the maximum changes nothing, but keeps exp from overflowing.
  auto weight = tl::exp(x - tl::max(x, 1, tl::keep_dims));
  tl::store(out + cell, weight * (1 / tl::sum(weight, 1, tl::keep_dims)), row < rows);
}

// Along the rows of a contiguous matrix.
inline void softmax(const tw::Stream& stream, const tw::Tensor& in, const tw::Tensor& out) {
  // An Autotuner supplies the last parameters. It times each choice once, and remembers the best on disk.
  static const tw::Autotuner kernel{{"softmax", softmax_kernel},
                                    tw::all_configs({{1024, 2048, 4096}}, {2, 4, 8})};
  const auto grid = [&](const tw::Config& config) {
    return tw::Grid{tw::cdiv(in.size(0), rows_in_tile(config[0], in.size(1)))};
  };
  kernel.launch(stream, grid, in, out, in.size(0), in.size(1));
}

}  // namespace tutorial
