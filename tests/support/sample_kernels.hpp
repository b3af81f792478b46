// Kernels that several tests use. The first two introduce the language, word for word.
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

// Rows of 32 floats, each summed over the rows that an index names.
const Kernel sum_rows{
    "sum_rows",
    [](tl::Ptr<const int32_t> index, tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> n) {
      auto row = tl::expand_dims(tl::program_id(0) * 16 + tl::arange(0, 16), 1);
      auto column = tl::arange(0, 32);
      auto count = tl::load(index + row, row < n);
      tl::Var totals = tl::zeros<float>({16, 32});
      for (auto step : tl::range(n))
        totals += tl::load(in + tl::load(index + row + step, step < count) * 32 + column, step < count);
      tl::store(out + count * 32 + column, totals, row < n);
    }};

const Kernel add_heads{
    "add_heads", [](tl::Ptr<const int32_t> index, tl::Ptr<const float> in, tl::Ptr<float> out) {
      auto row = tl::load(index + tl::expand_dims(tl::arange(0, 4), 1));
      auto head = row * 8 + tl::arange(0, 8);
      tl::atomic_add(out + head, tl::sum(tl::load(in + tl::expand_dims(head, 2) * 16 + tl::arange(0, 16)), 2),
                     tl::relaxed);
    }};

const Kernel column_sums{"column_sums", [](tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> rows,
                                           tl::Constexpr<int> WIDTH) {
                           auto column = tl::arange(0, WIDTH);
                           tl::Var totals = tl::zeros<float>(WIDTH);
                           for (auto row : tl::range(rows)) totals += tl::load(in + row * WIDTH + column);
                           tl::store(out + column, totals);
                         }};

}  // namespace tilewright::testing
