#include "graphs.hpp"

#include <map>

#include "../exchange/interpreter.hpp"
#include "tilewright/detail/fork.hpp"
#include "tilewright/python.hpp"

namespace tilewright::python {
namespace {

// Never destroyed, since tensors may die after this module's statics.
struct Registry {
  tilewright::detail::ForkSafeMutex mutex;
  std::map<const void*, const Graph*> graphs;  // by the address of the copy
};

Registry& registry() {
  static auto* const own = new Registry;
  return *own;
}

void forget(Graph* graph) {
  const std::unique_ptr<Graph> owner(graph);
  const std::lock_guard lock(registry().mutex);
  registry().graphs.erase(graph->edge_index().data());
}

std::shared_ptr<tilewright::detail::UseTracker> tracker_of(const Tensor& edge_index) {
  const ops::Edges edges = edges_of(edge_index);
  return edges.graph() != nullptr ? edges.graph()->uses() : nullptr;
}

}  // namespace

Tensor make_graph(const Stream& stream, const Tensor& edge_index, int64_t num_sources, int64_t num_targets) {
  const std::shared_ptr<Graph> graph(new Graph(edge_index, num_sources, num_targets, {stream}), forget);
  const Tensor& copy = graph->edge_index();
  if (copy.numel() > 0) {
    const std::lock_guard lock(registry().mutex);
    registry().graphs[copy.data()] = graph.get();
  }
  return Tensor::wrap(copy.data(), copy.dtype(), copy.shape(), copy.strides(), copy.device(), graph);
}

ops::Edges edges_of(const Tensor& edge_index) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().graphs.find(edge_index.data());
  if (found == registry().graphs.end()) return edge_index;
  const Tensor& copy = found->second->edge_index();
  const bool is_whole = copy.device() == edge_index.device() && copy.shape() == edge_index.shape() &&
                        copy.dtype() == edge_index.dtype() && edge_index.is_contiguous();
  return is_whole ? ops::Edges(*found->second) : ops::Edges(edge_index);
}

void record_use(const Stream& stream, const Tensor& edge_index) {
  if (const auto tracker = tracker_of(edge_index)) tracker->record_use(stream);
}

void keep_with_graph(nanobind::handle edge_index, nanobind::object value) {
  detail::Exchange exchange("keep_with_graph");
  if (const auto tracker = tracker_of(exchange.take(edge_index, "edge_index")))
    tracker->add(detail::keep_alive(std::move(value)));
}

}  // namespace tilewright::python
