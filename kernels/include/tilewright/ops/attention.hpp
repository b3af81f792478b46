// Softmax over the edges of each node. A group of only -inf gives zeros, and one with +inf gives NaN.
#pragma once

#include "tilewright/ops/types/graph.hpp"

namespace tilewright::ops {

struct EdgeSoftmaxOptions {
  // Defaults to the largest index plus one, which waits for the stream.
  std::optional<int64_t> num_nodes = {};
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// The softmax among the rows of `src` that share an index.
Tensor edge_softmax(const Tensor& src, const Tensor& index, const EdgeSoftmaxOptions& options = {});

struct EdgeSoftmaxBackwardOptions {
  std::optional<int64_t> num_nodes = {};
  std::optional<Stream> stream = {};
};

// `result` is that of the forward call.
Tensor edge_softmax_backward(const Tensor& grad, const Tensor& result, const Tensor& index,
                             const EdgeSoftmaxBackwardOptions& options = {});

struct GatAggregateOptions {
  double negative_slope = 0.2;
  std::optional<Tensor> alpha_edge = {};  // [edges, heads]
  double dropout = 0;
  std::optional<uint64_t> rng_seed = {};  // by default a new one for each call, and for each replay
  // One i64, which the device adds to the seed. So the caller decides what each replay draws.
  std::optional<Tensor> rng_offset = {};
  bool return_attention = false;
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
  bool needs_backward = true;  // without it, 16-bit floats save a copy of the result in f32
};

struct GatResult {
  Tensor out;                       // [targets, heads, channels]
  std::optional<Tensor> attention;  // [edges, heads], after dropout

  // For the backward.
  Tensor normalizers;  // of each softmax, in a layout that may change
  std::optional<Tensor> alpha_edge;
  double negative_slope;
  double dropout;
  uint64_t rng_seed;
  std::optional<Tensor> rng_offset;
  std::optional<Tensor> unrounded = {};  // `out` in f32, where that has 16 bits
};

// The sum of each target's sources, weighted by the softmax of leaky_relu(alpha_src + alpha_dst +
// alpha_edge). `x` is [sources, heads, channels], and the alphas have a column for each head. No self loops
// are added.
GatResult gat_aggregate(const Tensor& x, const Tensor& alpha_src, const Tensor& alpha_dst,
                        const Edges& edge_index, const GatAggregateOptions& options = {});

struct GatAggregateBackwardOptions {
  std::optional<Tensor> grad_attention = {};  // if the attention was returned, and used
  std::optional<Stream> stream = {};
};

struct GatGradients {
  Tensor x;
  Tensor alpha_src;
  Tensor alpha_dst;
  std::optional<Tensor> alpha_edge;
};

GatGradients gat_aggregate_backward(const Tensor& grad, const GatResult& result, const Tensor& x,
                                    const Tensor& alpha_src, const Tensor& alpha_dst, const Edges& edge_index,
                                    const GatAggregateBackwardOptions& options = {});

}  // namespace tilewright::ops
