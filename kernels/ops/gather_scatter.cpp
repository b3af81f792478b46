#include "kernels/ops/gather_scatter.hpp"

#include "kernels/edges/aggregate.hpp"
#include "kernels/edges/graph.hpp"
#include "kernels/support/rows.hpp"
#include "tilewright/ops/aggregation.hpp"

namespace tilewright {
namespace detail {
namespace {

Limit sources_of(const Tensor& x) { return {x.size(0), "x has {} rows"}; }

int64_t count_targets(const Tensor& x, const ops::Edges& edge_index,
                      const ops::GatherScatterOptions& options) {
  if (options.num_targets) return *options.num_targets;
  if (edge_index.graph() != nullptr) return edge_index.graph()->num_targets();
  return options.out && options.out->rank() == x.rank() ? options.out->size(0) : x.size(0);
}

}  // namespace

Prepared prepare_gather_scatter(const Call& call, const Tensor& x, const ops::Edges& edge_index,
                                const ops::GatherScatterOptions& options) {
  call.expect_floats({"x", x});
  call.expect_rows({"x", x});
  const int64_t targets = count_targets(x, edge_index, options);
  call.expect_size("num_targets", targets);
  EdgeSet edges = take_edges(call, edge_index, sources_of(x), {targets, "num_targets is {}"});
  call.expect_like({"edge_weight", options.edge_weight}, x.dtype(), {edges.count});
  return {
      std::move(edges),
      call.output(options.out, x.dtype(), with_size(x.shape(), 0, targets),
                  {{"edge_index", edge_index.edge_index()}, {"x", x}, {"edge_weight", options.edge_weight}})};
}

void check_entries(const Call& call, const Tensor& x, Prepared& prepared) {
  check_edges(call, prepared.edges, sources_of(x), {prepared.out.size(0), "there are {} targets"});
}

Tensor gather_scatter(const Call& call, const Tensor& x, const ops::Edges& edge_index,
                      const ops::GatherScatterOptions& options) {
  Prepared prepared = prepare_gather_scatter(call, x, edge_index, options);
  check_entries(call, x, prepared);
  return write_rows(call, prepared.out, 0, [&](const Tensor& rows) {
    aggregate({call, prepared.edges, as_rows(call, x), options.edge_weight, options.reduce}, rows);
  });
}

ops::MessageGradients gather_scatter_backward(const Call& call, const Tensor& grad, const Tensor& x,
                                              const ops::Edges& edge_index,
                                              const ops::GatherScatterBackwardOptions& options) {
  call.expect_floats({"x", x});
  call.expect_rows({"x", x});
  call.expect_rows({"grad", grad});
  const Limit targets{grad.size(0), "grad has {} rows"};
  EdgeSet edges = take_edges(call, edge_index, sources_of(x), targets);
  call.expect_like({"grad", grad}, x.dtype(), with_size(x.shape(), 0, targets.size));
  call.expect_like({"result", options.result}, x.dtype(), grad.shape());
  call.expect_like({"edge_weight", options.edge_weight}, x.dtype(), {edges.count});
  check_edges(call, edges, sources_of(x), targets);

  ops::MessageGradients gradients;
  if (options.needs_x) gradients.x = call.result_like(x);
  if (options.needs_edge_weight && options.edge_weight)
    gradients.edge_weight = call.result_like(*options.edge_weight);
  aggregate_backward({call, edges, as_rows(call, x), options.edge_weight, options.reduce},
                     as_rows(call, grad), as_rows(call, options.result),
                     {as_rows(call, gradients.x), gradients.edge_weight});
  return gradients;
}

}  // namespace detail

Tensor ops::gather_scatter(const Tensor& x, const Edges& edge_index, const GatherScatterOptions& options) {
  return detail::gather_scatter({"gather_scatter", {"x", x}, options.stream}, x, edge_index, options);
}

ops::MessageGradients ops::gather_scatter_backward(const Tensor& grad, const Tensor& x,
                                                   const Edges& edge_index,
                                                   const GatherScatterBackwardOptions& options) {
  return detail::gather_scatter_backward({"gather_scatter_backward", {"x", x}, options.stream}, grad, x,
                                         edge_index, options);
}

}  // namespace tilewright
