#include "operators.hpp"

#include <nanobind/stl/variant.h>

namespace tilewright::python {
namespace {

using Size = std::optional<int64_t>;
using Factor = std::variant<int64_t, uint64_t, double>;

ops::Number number_of(Factor factor) {
  return std::visit([](auto value) { return ops::Number(value); }, factor);
}

Tensor spmm_atomic(const Stream& stream, Array edge_index, Array x, MaybeArray edge_weight,
                   Size num_targets) {
  return ops::spmm_atomic(edges_of(edge_index), x,
                          {.edge_weight = edge_weight, .num_targets = num_targets, .stream = stream});
}

Tensor gather_scatter(const Stream& stream, Array x, Array edge_index, MaybeArray edge_weight, Name reduce,
                      Size num_targets) {
  return ops::gather_scatter(x, edges_of(edge_index),
                             {.edge_weight = edge_weight,
                              .reduce = reduce_of(reduce),
                              .num_targets = num_targets,
                              .stream = stream});
}

Tensor scatter(const Stream& stream, Array src, Array index, int dim, Size dim_size, Name reduce) {
  return ops::scatter(src, index,
                      {.dim = dim, .dim_size = dim_size, .reduce = reduce_of(reduce), .stream = stream});
}

Tensor segment_reduce(const Stream& stream, Array src, Array ptr, Name reduce) {
  return ops::segment_reduce(src, ptr, {.reduce = reduce_of(reduce), .stream = stream});
}

Tensor index_add(const Stream& stream, Array input, int dim, Array index, Array source, Factor alpha) {
  return ops::index_add(input, dim, index, source, {.alpha = number_of(alpha), .stream = stream});
}

void index_add_in_place(const Stream& stream, Array input, int dim, Array index, Array source, Factor alpha) {
  ops::index_add_(input, dim, index, source, {.alpha = number_of(alpha), .stream = stream});
}

Tensor index_select(const Stream& stream, Array input, int dim, Array index) {
  return ops::index_select(input, dim, index, {.stream = stream});
}

Tensor sampled_op(const Stream& stream, Array left, Array right, MaybeArray left_index,
                  MaybeArray right_index, Name op) {
  return ops::sampled_op(left, right,
                         {.left_index = left_index,
                          .right_index = right_index,
                          .op = ops::parse_arithmetic(op),
                          .stream = stream});
}

Tensor edge_softmax(const Stream& stream, Array src, Array index, Size num_nodes) {
  return ops::edge_softmax(src, index, {.num_nodes = num_nodes, .stream = stream});
}

std::vector<Tensor> gat_aggregate(const Stream& stream, Array x, Array alpha_src, Array alpha_dst,
                                  Array edge_index, double negative_slope, MaybeArray alpha_edge,
                                  double dropout, int64_t rng_seed, MaybeArray rng_offset,
                                  bool return_attention, bool needs_backward) {
  const ops::GatResult result = ops::gat_aggregate(x, alpha_src, alpha_dst, edges_of(edge_index),
                                                   {.negative_slope = negative_slope,
                                                    .alpha_edge = alpha_edge,
                                                    .dropout = dropout,
                                                    .rng_seed = static_cast<uint64_t>(rng_seed),
                                                    .rng_offset = rng_offset,
                                                    .return_attention = return_attention,
                                                    .stream = stream,
                                                    .needs_backward = needs_backward});
  return present({result.out, result.normalizers, result.attention, result.unrounded});
}

Tensor group_norm(const Stream& stream, Array x, int64_t num_groups, MaybeArray weight, MaybeArray bias,
                  double eps) {
  return ops::group_norm(x, num_groups, {.weight = weight, .bias = bias, .eps = eps, .stream = stream});
}

Tensor random_walk(const Stream& stream, Array rowptr, Array col, Array seed, int64_t walk_length, double p,
                   double q, int64_t rng_seed, MaybeArray rng_offset, bool col_is_sorted) {
  return ops::random_walk(rowptr, col, seed, walk_length,
                          {.p = p,
                           .q = q,
                           .rng_seed = static_cast<uint64_t>(rng_seed),
                           .rng_offset = rng_offset,
                           .col_is_sorted = col_is_sorted,
                           .stream = stream});
}

Tensor segment_matmul(const Stream& stream, Array inputs, Array ptr, Array other, MaybeArray bias,
                      bool allow_tf32) {
  return ops::segment_matmul(inputs, ptr, other, {.bias = bias, .allow_tf32 = allow_tf32, .stream = stream});
}

std::vector<Tensor> grouped_matmul(const Stream& stream, Arrays inputs, Arrays others, Arrays biases,
                                   bool allow_tf32) {
  return ops::grouped_matmul(inputs, others, {.biases = biases, .allow_tf32 = allow_tf32, .stream = stream});
}

}  // namespace

void define_operators(nanobind::module_& module) {
  def(module, "spmm_atomic", spmm_atomic, "edge_index", "x", "edge_weight", "num_targets");
  def(module, "gather_scatter", gather_scatter, "x", "edge_index", "edge_weight", "reduce", "num_targets");
  def(module, "scatter", scatter, "src", "index", "dim", "dim_size", "reduce");
  def(module, "segment_reduce", segment_reduce, "src", "ptr", "reduce");
  def(module, "index_add", index_add, "input", "dim", "index", "source", "alpha");
  def(module, "index_add_", index_add_in_place, "input", "dim", "index", "source", "alpha");
  def(module, "index_select", index_select, "input", "dim", "index");
  def(module, "sampled_op", sampled_op, "left", "right", "left_index", "right_index", "op");
  def(module, "edge_softmax", edge_softmax, "src", "index", "num_nodes");
  def(module, "gat_aggregate", gat_aggregate, "x", "alpha_src", "alpha_dst", "edge_index", "negative_slope",
      "alpha_edge", "dropout", "rng_seed", "rng_offset", "return_attention", "needs_backward");
  def(module, "group_norm", group_norm, "x", "num_groups", "weight", "bias", "eps");
  def(module, "random_walk", random_walk, "rowptr", "col", "seed", "walk_length", "p", "q", "rng_seed",
      "rng_offset", "col_is_sorted");
  def(module, "segment_matmul", segment_matmul, "inputs", "ptr", "other", "bias", "allow_tf32");
  def(module, "grouped_matmul", grouped_matmul, "inputs", "others", "biases", "allow_tf32");
}

}  // namespace tilewright::python
