// What the forward and the backward of gat_aggregate share.
#pragma once

#include "kernels/edges/cells.hpp"
#include "kernels/support/seeds.hpp"
#include "tilewright/ops/attention.hpp"

namespace tilewright::detail {

// Checks the arguments, and the entries of an edge_index.
EdgeSet take_gat_edges(const Call& call, const Tensor& x, const Tensor& alpha_src, const Tensor& alpha_dst,
                       const std::optional<Tensor>& alpha_edge, const ops::Edges& edge_index);

// A program takes all channels of some heads.
struct HeadTiling {
  HeadTiling(const Call& call, const Tensor& x, const EdgeSet& edges, Side side);

  int heads;
  int channels;
  bool is_padded;  // a head may have fewer channels
  int64_t slices;
};

// This program's heads, along grid axis 1, and their channels.
struct Heads : Columns {
  Heads(int heads, int channels, bool is_padded, const tl::Scalar<int64_t>& real_channels)
      : Columns(tl::program_id(1), 0, heads, true),
        head(tl::expand_dims(number, 1)),
        channel(tl::arange(0, std::max(channels, 1))),
        has_channel(channel < tl::where(is_padded, real_channels, channels)) {}

  // [rows, heads, channels]
  template <class T>
  tl::Window<T, 3> features(const tl::View<T>& view, const tl::Tile<int64_t, 1>& rows,
                            const tl::Tile<bool, 1>& mask) const {
    const auto spread = [](const auto& by_row) { return tl::expand_dims(tl::expand_dims(by_row, 1), 2); };
    return {view.at(spread(rows), head, channel), spread(mask) && has_channel};
  }

  template <class T>
  auto load_features(const tl::View<T>& view, const Rows& rows, const tl::Tile<bool, 1>& mask) const {
    rows.prefetch(count * channel.shape()[0], [&](const auto& row) { return view.at(row, first, 0); });
    return tl::load(features(view, rows.number, mask));
  }

  tl::Tile<int64_t, 2> head;
  tl::Tile<int64_t, 1> channel;
  tl::Tile<bool, 1> has_channel;
};

// The sum of an edge's alphas.
template <class T>
tl::Tile<T, 2> add_alphas(const Cells& at, const tl::Tile<T, 2>& of_source, const tl::Tile<T, 2>& of_target,
                          const std::optional<In<T>>& alpha_edge) {
  auto of_ends = of_source + of_target;
  return alpha_edge ? tl::Tile<T, 2>(of_ends + at.load(*alpha_edge, at.edge)) : of_ends;
}

template <class T>
tl::Tile<T, 2> leaky_relu(const tl::Tile<T, 2>& x, const tl::Scalar<T>& slope) {
  return tl::where(x > 0, x, x * slope);
}

// `weights` where they are kept, scaled up, and else 0. The choice depends on the seed, the edge's number in
// the caller's order, and the head.
template <class T>
tl::Tile<T, 2> drop_out(const Cells& at, const tl::Tile<T, 2>& weights, const tl::Scalar<int64_t>& heads,
                        const tl::Scalar<T>& rate, const tl::Scalar<uint64_t>& seed,
                        const std::optional<Indices>& offset) {
  auto is_kept = tl::rand(whole_seed(seed, offset),
                          tl::expand_dims(at.edge.number, 1) * heads + at.columns.number) >= rate;
  return weights * tl::where(is_kept, 1 / (1 - rate), 0);
}

// The message of each edge's attention, after dropout.
template <class T>
tl::Tile<T, 2> attention(const Cells& at, In<T> alpha_src, In<T> alpha_dst, std::optional<In<T>> alpha_edge,
                         In<T> shifts, In<T> scales, tl::Scalar<T> slope, tl::Scalar<T> dropout,
                         tl::Scalar<uint64_t> seed, std::optional<Indices> offset,
                         tl::Constexpr<bool> drops) {
  auto score = leaky_relu(
      add_alphas<T>(at, at.load(alpha_src, at.source), at.load(alpha_dst, at.target), alpha_edge), slope);
  const tl::Tile weight = tl::exp(score - at.load(shifts, at.target)) * at.load(scales, at.target);
  return drops ? drop_out(at, weight, alpha_src.size(1), dropout, seed, offset) : weight;
}

}  // namespace tilewright::detail
