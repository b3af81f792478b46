// The two kernels with which the language is introduced, word for word.
#pragma once

#include "tests/support/devices.hpp"

namespace tilewright::testing {

// clang-format off
// C[target] += B[source] for every edge. Row 0 of edge_index holds the sources, row 1 the targets.
const tw::Kernel spmm_atomic{"spmm_atomic",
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

// One program a row, any row length.
const tw::Kernel row_sums{"row_sums",
    [](tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int64_t> cols, tl::Constexpr<int> BLOCK) {
      auto row = tl::program_id(0);
      tl::Var total = tl::zeros<float>(BLOCK);
      for (auto start : tl::range(0, cols, BLOCK)) {
        auto c = start + tl::arange(0, BLOCK);
        total += tl::load(in + row * cols + c, c < cols, 0.0f);
      }
      tl::store(out + row, tl::sum(total, 0));
    }};
// clang-format on

}  // namespace tilewright::testing
