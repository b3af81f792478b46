// spmm_atomic as a user would first write it. It is never tuned: its speed must come from the compiler.
#pragma once

#include <cstdint>
#include <tilewright/tilewright.hpp>

namespace bench {

namespace tw = tilewright;
namespace tl = tilewright::lang;

// C[target] += B[source] for every edge. Row 0 of edge_index holds the sources, row 1 the targets.
inline const tw::Kernel flat_spmm{
    "spmm_atomic",
    [](tl::Ptr<const int64_t> edge_index, tl::Ptr<const float> B, tl::Ptr<float> C,
       tl::Scalar<int64_t> num_edges, tl::Constexpr<int> feature_size, tl::Constexpr<int> XBLOCK) {
      auto x = tl::program_id(0) * XBLOCK + tl::arange(0, XBLOCK);
      auto edge = x / feature_size;
      auto f = x % feature_size;
      auto mask = edge < num_edges;
      auto source = tl::load(edge_index + edge, mask);
      auto target = tl::load(edge_index + num_edges + edge, mask);
      auto value = tl::load(B + source * feature_size + f, mask);
      tl::atomic_add(C + target * feature_size + f, value, mask, tl::relaxed);
    }};

// Adds to `out`.
inline void launch_flat_spmm(const tw::Stream& stream, const tw::Tensor& edge_index, const tw::Tensor& x,
                             const tw::Tensor& out, int xblock, int warps = tw::LaunchOptions{}.warps) {
  const int64_t edges = edge_index.size(1);
  const auto features = static_cast<int>(x.size(1));
  const tw::Grid grid{tw::cdiv(edges * features, xblock)};
  flat_spmm.with({.warps = warps}).launch(stream, grid, edge_index, x, out, edges, features, xblock);
}

}  // namespace bench
