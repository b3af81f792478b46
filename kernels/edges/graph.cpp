#include "kernels/edges/graph.hpp"

#include "kernels/edges/row_order.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail {

namespace {

void point_at(EdgeSet& edges, const Tensor& edge_index) {
  edges.source.index = edge_index.select(0, 0);
  edges.target.index = edge_index.select(0, 1);
}

}  // namespace

EdgeSet take_edges(const Call& call, const ops::Edges& edges, Limit sources, Limit targets) {
  const Tensor& edge_index = edges.edge_index();
  if (const Graph* graph = edges.graph()) {
    call.expect_index({"the Graph", edge_index});
    const auto expect_nodes = [&](int64_t nodes, std::string_view kind, const Limit& limit) {
      if (nodes != limit.size)
        call.reject(ErrorKind::Value, "the Graph has {} {}, but {}", nodes, kind,
                    format(limit.reason, limit.size));
    };
    expect_nodes(graph->num_sources(), "sources", sources);
    expect_nodes(graph->num_targets(), "targets", targets);
    call.reads(graph->uses());
    return graph->prepared();
  }
  call.expect_index({"edge_index", edge_index});
  if (edge_index.rank() != 2 || edge_index.size(0) != 2)
    call.reject(ErrorKind::Value, "edge_index has shape {}, but must have shape [2, edges]",
                edge_index.shape());
  EdgeSet taken{edge_index.size(1), {sources.size}, {targets.size}};
  point_at(taken, edge_index);
  return taken;
}

void check_edges(const Call& call, EdgeSet& edges, Limit sources, Limit targets) {
  if (edges.target.csr) return;
  edges.source = checked_end(call, {"edge_index[0]", edges.source.index}, sources);
  edges.target = checked_end(call, {"edge_index[1]", edges.target.index}, targets);
}

}  // namespace tilewright::detail

namespace tilewright::ops {

using detail::EdgeSet;
using detail::Side;

Graph::Graph(const Tensor& edge_index, int64_t num_sources, int64_t num_targets, const GraphOptions& options)
    : edge_index_(edge_index) {
  const detail::Call call("Graph", {"edge_index", edge_index}, options.stream);
  call.expect_size("num_sources", num_sources);
  call.expect_size("num_targets", num_targets);
  const detail::Limit sources{num_sources, "num_sources is {}"};
  const detail::Limit targets{num_targets, "num_targets is {}"};
  EdgeSet edges = take_edges(call, edge_index, sources, targets);
  call.expect_not_capturing("building a Graph");
  detail::await_earlier_failure(call.stream(), call.name());
  check_edges(call, edges, sources, targets);
  launch_pending_checks(call, edges);
  call.stream().synchronize();
  edges.source.may_be_bad = edges.target.may_be_bad = false;

  edge_index_ = call.empty(detail::index_type_for(std::max(num_sources, num_targets)), edge_index.shape());
  detail::copy(call.stream(), edge_index_, edge_index);
  detail::point_at(edges, edge_index_);
  for (const Side side : {Side::Source, Side::Target}) edges[side].csr = sort_edges(call, edges, side);
  // These wait, so any stream may then read the Graph.
  const bool may_gain =
      !call.on_gpu() || edges.count >= call.target().scaled(detail::tuning::gpu::kFewestEdgesForLocality);
  const auto locality = may_gain ? find_locality(call, edges) : std::array<detail::Locality, 2>{};
  for (const Side side : {Side::Source, Side::Target})
    order_rows(call, edges[side], edges.count, locality[static_cast<size_t>(side)]);
  edges_ = std::make_shared<const EdgeSet>(std::move(edges));
  uses_ = detail::UseTracker::create(call.stream(), edges_);
}

int64_t Graph::num_edges() const { return edges_->count; }
int64_t Graph::num_sources() const { return edges_->source.nodes; }
int64_t Graph::num_targets() const { return edges_->target.nodes; }

Graph Graph::to(Device device) const {
  return device == this->device() ? *this : Graph(edge_index_.to(device), num_sources(), num_targets());
}

}  // namespace tilewright::ops
