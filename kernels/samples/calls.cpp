#include "kernels/samples/calls.hpp"

#include <map>

#include "kernels/support/copy.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/ops.hpp"

namespace tilewright::detail {
namespace {

using ops::Reduce;
using Maybe = std::optional<Tensor>;
using In = const SampleInputs&;

constexpr std::array kReductions{Reduce::Sum, Reduce::Mean, Reduce::Min, Reduce::Max, Reduce::Mul};

std::array<Maybe, 2> or_absent(const Tensor& tensor) { return {std::nullopt, tensor}; }

std::array<ops::Edges, 2> edges_of(In in) {
  const Tensor listed = in.indices({2, in.edges});
  return {listed, Graph(listed, in.nodes, in.nodes)};
}

// Rows along dimension 0, or else along dimension 1.
Tensor rows(In in, int64_t count, int dim = 0) {
  return in.numbers(dim == 0 ? Shape{count, in.width} : Shape{2, count, in.width});
}

void aggregate_edges(In in, std::span<const Reduce> reductions, bool backward) {
  const Tensor x = rows(in, in.nodes);
  for (const ops::Edges& edges : edges_of(in)) {
    for (const Maybe& weight : or_absent(in.numbers({in.edges}))) {
      for (const Reduce reduce : reductions) {
        if (!backward) {
          ops::gather_scatter(x, edges, {.edge_weight = weight, .reduce = reduce});
          continue;
        }
        for (const Maybe& result : or_absent(x)) {
          for (const bool needs_x : {true, false})
            ops::gather_scatter_backward(
                x, x, edges, {.edge_weight = weight, .reduce = reduce, .result = result, .needs_x = needs_x});
        }
      }
    }
  }
}

void scatter(In in, bool backward) {
  const Tensor index = in.indices({in.edges});
  for (const int dim : {0, 1}) {
    for (const Reduce reduce : kReductions) {
      const Tensor src = rows(in, in.edges, dim);
      if (!backward) {
        ops::scatter(src, index, {.dim = dim, .reduce = reduce});
        continue;
      }
      for (const Maybe& result : or_absent(rows(in, in.nodes, dim)))
        ops::scatter_backward(rows(in, in.nodes, dim), src, index,
                              {.dim = dim, .reduce = reduce, .result = result});
    }
  }
}

void segment_reduce(In in, bool backward) {
  const Tensor ptr = in.indices({in.nodes + 1});
  for (const Reduce reduce : kReductions) {
    if (!backward) {
      ops::segment_reduce(rows(in, in.edges), ptr, {.reduce = reduce});
      continue;
    }
    for (const Maybe& result : or_absent(rows(in, in.nodes)))
      ops::segment_reduce_backward(rows(in, in.nodes), rows(in, in.edges), ptr,
                                   {.reduce = reduce, .result = result});
  }
}

void index_add(In in, bool backward) {
  const Tensor index = in.indices({in.edges});
  for (const int dim : {0, 1}) {
    const Tensor input = rows(in, in.nodes, dim);
    if (backward) {
      ops::index_add_backward(input, dim, index);
      continue;
    }
    ops::index_add(input, dim, index, rows(in, in.edges, dim));
    ops::index_add_(input, dim, index, rows(in, in.edges, dim));
  }
}

void index_select(In in, bool backward) {
  const Tensor index = in.indices({in.edges});
  for (const int dim : {0, 1}) {
    const Tensor input = rows(in, in.nodes, dim);
    backward ? ops::index_select_backward(rows(in, in.edges, dim), input.shape(), dim, index)
             : ops::index_select(input, dim, index);
  }
}

void edge_softmax(In in, bool backward) {
  const Tensor src = rows(in, in.edges);
  backward ? ops::edge_softmax_backward(src, src, in.indices({in.edges}))
           : ops::edge_softmax(src, in.indices({in.edges}));
}

void sampled_op(In in, bool backward) {
  using enum ops::Arithmetic;
  const Tensor x = rows(in, in.edges);
  for (const Maybe& left : or_absent(in.indices({in.edges}))) {
    for (const Maybe& right : or_absent(in.indices({in.edges}))) {
      for (const ops::Arithmetic op : {Add, Sub, Mul, Div}) {
        if (backward) {
          ops::sampled_op_backward(x, x, x, {.left_index = left, .right_index = right, .op = op});
        } else {
          ops::sampled_op(x, x, {.left_index = left, .right_index = right, .op = op});
        }
      }
    }
  }
}

void attend(In in, int64_t heads, int64_t channels, bool backward) {
  const Tensor x = in.numbers({in.nodes, heads, channels});
  const Tensor alpha = in.numbers({in.nodes, heads});
  const Tensor by_edge = in.numbers({in.edges, heads});
  const Tensor offset = in.zeros(DType::I64, {1});
  for (const ops::Edges& edges : edges_of(in)) {
    for (const Maybe& alpha_edge : or_absent(by_edge)) {
      for (const auto& [dropout, rng_offset] : {std::pair<double, Maybe>{0, {}}, {0.5, {}}, {0.5, offset}}) {
        const ops::GatResult result = ops::gat_aggregate(x, alpha, alpha, edges,
                                                         {.alpha_edge = alpha_edge,
                                                          .dropout = dropout,
                                                          .rng_offset = rng_offset,
                                                          .return_attention = true});
        if (!backward) continue;
        for (const Maybe& grad_attention : or_absent(by_edge))
          ops::gat_aggregate_backward(x, result, x, alpha, alpha, edges, {.grad_attention = grad_attention});
      }
    }
  }
}

// The width serves as the number of heads, and as that of channels.
void gat_aggregate(In in, bool backward) {
  attend(in, in.width <= 128 ? 2 : 1, in.width, backward);
  if (in.width <= 128) attend(in, std::min<int64_t>(in.width, 24), 4, backward);
}

void group_norm(In in, bool backward) {
  if (in.width == 0) return;
  const Tensor contiguous = in.numbers({2, in.width, in.edges});
  for (const Tensor& x : {contiguous, in.numbers({2, in.edges, in.width}).transpose(1, 2)}) {
    for (const Maybe& weight : or_absent(in.numbers({in.width}))) {
      if (backward) {
        ops::group_norm_backward(x, x, 1, {.weight = weight});
        continue;
      }
      for (const Maybe& bias : or_absent(in.numbers({in.width})))
        ops::group_norm(x, 1, {.weight = weight, .bias = bias});
    }
  }
}

// Deeper than one sum of any type may be. It takes no memory, and the products below have no rows.
Tensor long_matrix(In in, const Shape& shape) { return in.numbers({1, 1}).expand(shape); }
constexpr int64_t kLongDepth = 1 << 18;

void segment_matmul(In in, bool backward) {
  const Tensor x = rows(in, in.edges);
  const Tensor ptr = in.indices({2});
  const Tensor other = in.numbers({1, in.width, in.width});
  for (const bool tf32 : {false, true}) {
    for (const Maybe& bias : or_absent(in.numbers({1, 1}))) {
      if (backward && bias) continue;
      ops::segment_matmul(long_matrix(in, {0, kLongDepth}), ptr, long_matrix(in, {1, kLongDepth, 1}),
                          {.bias = bias, .allow_tf32 = tf32});
    }
    if (backward) {
      ops::segment_matmul_backward(x, x, ptr, other, {.needs_bias = true, .allow_tf32 = tf32});
      continue;
    }
    for (const Maybe& bias : or_absent(rows(in, 1)))
      ops::segment_matmul(x, ptr, other, {.bias = bias, .allow_tf32 = tf32});
    ops::segment_matmul(x, ptr, other.transpose(1, 2), {.allow_tf32 = tf32});
  }
}

void grouped_matmul(In in, bool backward) {
  const std::vector x{rows(in, in.edges)};
  const std::vector others{rows(in, in.width)};
  const Tensor cell = in.numbers({1, 1});
  for (const bool tf32 : {false, true}) {
    for (const size_t biases : {0, backward ? 0 : 2}) {
      ops::grouped_matmul({cell, long_matrix(in, {0, kLongDepth})}, {cell, long_matrix(in, {kLongDepth, 1})},
                          {.biases = std::vector(biases, in.numbers({1})), .allow_tf32 = tf32});
    }
    if (backward) {
      ops::grouped_matmul_backward(x, x, others, {.needs_biases = true, .allow_tf32 = tf32});
      continue;
    }
    ops::grouped_matmul(x, others, {.allow_tf32 = tf32});
    ops::grouped_matmul(x, others, {.biases = {in.numbers({in.width})}, .allow_tf32 = tf32});
  }
  // That is how the backward takes a long group.
  if (backward) segment_matmul({in.device, in.type, DType::I64, in.width, in.nodes, in.edges}, true);
}

void random_walk(In in, bool /*backward*/) {
  // A row that falls, so that it is sorted.
  const Tensor rowptr = in.indices({in.nodes + 2});
  const Tensor col = in.indices({in.edges + 1});
  fill(in.device, rowptr.slice(0, 1, in.nodes + 2), in.edges + 1);
  for (const bool is_sorted : {true, false}) {
    if (!is_sorted) fill(in.device, col.select(0, 0), 1);
    for (const Maybe& offset : or_absent(in.zeros(DType::I64, {1}))) {
      for (const double p : {1, 2})
        ops::random_walk(rowptr, col, in.indices({in.nodes}), 2,
                         {.p = p, .rng_offset = offset, .col_is_sorted = is_sorted});
    }
  }
}

void cumsum(In in, bool /*backward*/) {
  for (const bool exclusive : {false, true}) ops::cumsum(in.numbers({in.edges}), {.exclusive = exclusive});
}

void sort(In in, bool /*backward*/) {
  for (const bool descending : {false, true}) {
    ops::sort(in.numbers({in.edges}), {.descending = descending});
    ops::sort(in.indices({in.edges}), {.descending = descending, .key_limit = 1000});
  }
}

void spmm_atomic(In in, bool backward) { aggregate_edges(in, std::array{Reduce::Sum}, backward); }
void gather_scatter(In in, bool backward) { aggregate_edges(in, kReductions, backward); }

struct Operator {
  void (*call)(In, bool backward);
  bool backward = false;
};

const std::map<std::string_view, Operator>& operators() {
  static const std::map<std::string_view, Operator> all{{"cumsum", {cumsum}},
                                                        {"edge_softmax", {edge_softmax}},
                                                        {"edge_softmax_backward", {edge_softmax, true}},
                                                        {"gat_aggregate", {gat_aggregate}},
                                                        {"gat_aggregate_backward", {gat_aggregate, true}},
                                                        {"gather_scatter", {gather_scatter}},
                                                        {"gather_scatter_backward", {gather_scatter, true}},
                                                        {"group_norm", {group_norm}},
                                                        {"group_norm_backward", {group_norm, true}},
                                                        {"grouped_matmul", {grouped_matmul}},
                                                        {"grouped_matmul_backward", {grouped_matmul, true}},
                                                        {"index_add", {index_add}},
                                                        {"index_add_backward", {index_add, true}},
                                                        {"index_select", {index_select}},
                                                        {"index_select_backward", {index_select, true}},
                                                        {"random_walk", {random_walk}},
                                                        {"sampled_op", {sampled_op}},
                                                        {"sampled_op_backward", {sampled_op, true}},
                                                        {"scatter", {scatter}},
                                                        {"scatter_backward", {scatter, true}},
                                                        {"segment_matmul", {segment_matmul}},
                                                        {"segment_matmul_backward", {segment_matmul, true}},
                                                        {"segment_reduce", {segment_reduce}},
                                                        {"segment_reduce_backward", {segment_reduce, true}},
                                                        {"sort", {sort}},
                                                        {"spmm_atomic", {spmm_atomic}},
                                                        {"spmm_atomic_backward", {spmm_atomic, true}}};
  return all;
}

}  // namespace

Tensor SampleInputs::zeros(DType of, const Shape& shape) const {
  const Tensor memory = Tensor::zeros(of, {offset + shape.product() * step}, device);
  Shape strides = row_major_strides(shape);
  for (int dim = 0; dim < shape.size(); ++dim) strides[dim] *= step;
  return Tensor::wrap(static_cast<std::byte*>(memory.data()) + offset * size_of(of), of, shape, strides,
                      device, std::make_shared<Tensor>(memory));
}

std::vector<std::string_view> sampled_operators() {
  std::vector<std::string_view> names;
  names.reserve(operators().size());
  for (const auto& [name, calls] : operators()) names.push_back(name);
  return names;
}

void call_operator(std::string_view name, const SampleInputs& inputs) {
  const auto found = operators().find(name);
  if (found == operators().end())
    fail(ErrorKind::Value, "OPERATORS has '{}', but there are only {}", name, join(sampled_operators()));
  const bool was_deterministic = is_deterministic();
  for (const bool deterministic : {false, true}) {
    set_deterministic(deterministic);
    found->second.call(inputs, found->second.backward);
  }
  set_deterministic(was_deterministic);
}

}  // namespace tilewright::detail
