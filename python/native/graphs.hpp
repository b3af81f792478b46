// In Python, a Graph travels as its own copy of its edge_index: an ordinary tensor, which keeps the Graph
// alive. So it passes through torch's dispatcher and compiler, and any copy that those make of it is still
// the same edges.
#pragma once

#include <nanobind/nanobind.h>

#include "tilewright/ops/types/graph.hpp"

namespace tilewright::python {

Tensor make_graph(const Stream& stream, const Tensor& edge_index, int64_t num_sources, int64_t num_targets);

// The Graph whose copy this is, or else the tensor.
ops::Edges edges_of(const Tensor& edge_index);

// Tells the Graph that other code has put a read of its copy on the stream.
void record_use(const Stream& stream, const Tensor& edge_index);

// Keeps `value` until the GPU is done with the Graph, as the Graph's own memory is kept.
void keep_with_graph(nanobind::handle edge_index, nanobind::object value);

}  // namespace tilewright::python
