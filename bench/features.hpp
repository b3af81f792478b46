// One kernel for each of the language's costlier operations, on the rows of a matrix. triton_kernels.py has
// the same.
#pragma once

#include <map>
#include <string>
#include <tilewright/tilewright.hpp>

#include "examples/05_layer_norm.hpp"

namespace bench {

namespace tw = tilewright;
namespace tl = tilewright::lang;

struct Rows {
  tl::Tile<float, 2> x;
  tl::Tile<int64_t, 2> cell;
  tl::Scalar<int> seven;  // known only at run time
};

// `function` gives a value for each element, or a column with one for each row. The tiles divide the matrix.
template <class Function>
std::pair<std::string, tw::Autotuner> feature(const std::string& name, Function function) {
  const tw::Kernel kernel{name, [=](tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> seven,
                                    tl::Constexpr<int> COLUMNS, tl::Constexpr<int> TILE) {
                            auto row = tl::expand_dims(
                                tl::program_id(0) * (TILE / COLUMNS) + tl::arange(0, TILE / COLUMNS), 1);
                            auto cell = row * COLUMNS + tl::arange(0, COLUMNS);
                            auto result = function(Rows{tl::load(in + cell), cell, seven});
                            const int64_t width = result.shape()[1];
                            tl::store(out + row * width + tl::arange(0, width), result);
                          }};
  return {name, {kernel, tw::all_configs({{1024, 4096}}, {4, 8})}};
}

inline void launch_feature(const std::string& name, const tw::Stream& stream, const tw::Tensor& in,
                           const tw::Tensor& out) {
  static const std::map<std::string, tw::Autotuner> features{
      feature("argmax", [](const Rows& rows) { return tl::argmax(rows.x, 1, tl::keep_dims); }),
      feature("welford",
              [](const Rows& rows) {
                auto zero = tl::zeros_like(rows.x);
                return tl::expand_dims(
                    tl::reduce(tutorial::Moments<2>{zero + 1, rows.x, zero}, 1, tutorial::merge<0>).squares,
                    1);
              }),
      feature("cumsum", [](const Rows& rows) { return tl::cumsum(rows.x, 1); }),
      feature("cummax",
              [](const Rows& rows) {
                return tl::associative_scan(rows.x, 1, [](auto a, auto b) { return tl::maximum(a, b); });
              }),
      feature("sort", [](const Rows& rows) { return tl::sort(rows.x); }),
      feature("gelu", [](const Rows& rows) { return 0.5 * rows.x * (1 + tl::erf(rows.x * 0.70710678)); }),
      // Every draw is below 7, so the result can be checked.
      feature("rand",
              [](const Rows& rows) {
                return tl::where(tl::rand(rows.seven, rows.cell) < rows.seven, rows.x, 0);
              }),
      feature("divide", [](const Rows& rows) { return rows.x + rows.cell % rows.seven; })};
  const auto grid = [&](const tw::Config& config) { return tw::Grid{in.numel() / config[0]}; };
  features.at(name).launch(stream, grid, in, out, 7, in.size(1));
}

}  // namespace bench
