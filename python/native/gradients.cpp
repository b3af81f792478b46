#include "operators.hpp"

namespace tilewright::python {
namespace {

using Tensors = std::vector<Tensor>;

Tensors gather_scatter(const Stream& stream, Array grad, Array x, Array edge_index, MaybeArray edge_weight,
                       Name reduce, MaybeArray result, bool needs_x, bool needs_edge_weight) {
  const auto to = ops::gather_scatter_backward(
      grad, x, edges_of(edge_index),
      {edge_weight, reduce_of(reduce), result, needs_x, needs_edge_weight, stream});
  return present({to.x, to.edge_weight});
}

Tensor scatter(const Stream& stream, Array grad, Array src, Array index, int dim, Name reduce,
               MaybeArray result) {
  return ops::scatter_backward(grad, src, index, {dim, reduce_of(reduce), result, stream});
}

Tensor segment_reduce(const Stream& stream, Array grad, Array src, Array ptr, Name reduce,
                      MaybeArray result) {
  return ops::segment_reduce_backward(grad, src, ptr, {reduce_of(reduce), result, stream});
}

std::tuple<Tensor, Tensor> sampled_op(const Stream& stream, Array grad, Array left, Array right,
                                      MaybeArray left_index, MaybeArray right_index, Name op) {
  const auto to = ops::sampled_op_backward(grad, left, right,
                                           {left_index, right_index, ops::parse_arithmetic(op), stream});
  return {to.left, to.right};
}

Tensor edge_softmax(const Stream& stream, Array grad, Array result, Array index,
                    std::optional<int64_t> num_nodes) {
  return ops::edge_softmax_backward(grad, result, index, {num_nodes, stream});
}

Tensors gat_aggregate(const Stream& stream, Array grad, MaybeArray grad_attention, Array out,
                      Array normalizers, MaybeArray attention, MaybeArray unrounded, Array x, Array alpha_src,
                      Array alpha_dst, Array edge_index, double negative_slope, MaybeArray alpha_edge,
                      double dropout, int64_t rng_seed, MaybeArray rng_offset) {
  const ops::GatResult result{out,
                              attention,
                              normalizers,
                              alpha_edge,
                              negative_slope,
                              dropout,
                              static_cast<uint64_t>(rng_seed),
                              rng_offset,
                              unrounded};
  const auto to = ops::gat_aggregate_backward(grad, result, x, alpha_src, alpha_dst, edges_of(edge_index),
                                              {grad_attention, stream});
  return present({to.x, to.alpha_src, to.alpha_dst, to.alpha_edge});
}

std::tuple<Tensor, Tensor, Tensor> group_norm(const Stream& stream, Array grad, Array x, int64_t num_groups,
                                              MaybeArray weight, double eps) {
  const auto to = ops::group_norm_backward(grad, x, num_groups, {weight, eps, stream});
  return {to.x, to.weight, to.bias};
}

Tensors segment_matmul(const Stream& stream, Array grad, Array inputs, Array ptr, Array other,
                       bool needs_inputs, bool needs_other, bool needs_bias, bool allow_tf32) {
  const auto to = ops::segment_matmul_backward(grad, inputs, ptr, other,
                                               {needs_inputs, needs_other, needs_bias, allow_tf32, stream});
  return present({to.inputs, to.other, to.bias});
}

// One list after the other.
Tensors grouped_matmul(const Stream& stream, Arrays grads, Arrays inputs, Arrays others, bool needs_inputs,
                       bool needs_others, bool needs_biases, bool allow_tf32) {
  auto to = ops::grouped_matmul_backward(grads, inputs, others,
                                         {needs_inputs, needs_others, needs_biases, allow_tf32, stream});
  for (const Tensors* list : {&to.others, &to.biases})
    to.inputs.insert(to.inputs.end(), list->begin(), list->end());
  return to.inputs;
}

}  // namespace

void define_gradients(nanobind::module_& module) {
  def(module, "gather_scatter_backward", gather_scatter, "grad", "x", "edge_index", "edge_weight", "reduce",
      "result", "needs_x", "needs_edge_weight");
  def(module, "scatter_backward", scatter, "grad", "src", "index", "dim", "reduce", "result");
  def(module, "segment_reduce_backward", segment_reduce, "grad", "src", "ptr", "reduce", "result");
  def(module, "sampled_op_backward", sampled_op, "grad", "left", "right", "left_index", "right_index", "op");
  def(module, "edge_softmax_backward", edge_softmax, "grad", "result", "index", "num_nodes");
  def(module, "gat_aggregate_backward", gat_aggregate, "grad", "grad_attention", "out", "normalizers",
      "attention", "unrounded", "x", "alpha_src", "alpha_dst", "edge_index", "negative_slope", "alpha_edge",
      "dropout", "rng_seed", "rng_offset");
  def(module, "group_norm_backward", group_norm, "grad", "x", "num_groups", "weight", "eps");
  def(module, "segment_matmul_backward", segment_matmul, "grad", "inputs", "ptr", "other", "needs_inputs",
      "needs_other", "needs_bias", "allow_tf32");
  def(module, "grouped_matmul_backward", grouped_matmul, "grads", "inputs", "others", "needs_inputs",
      "needs_others", "needs_biases", "allow_tf32");
}

}  // namespace tilewright::python
