from typing import Any

import torch
import torch_geometric
from tilewright import ops
from tilewright._derived import derived, remembered
from tilewright._graph import Graph
from tilewright.nn._arithmetic import add_bias, aggregate, widened
from tilewright.nn._edges import (
    Edges,
    as_tensor,
    count_targets,
    for_operators,
    has_row_per_edge,
    raise_for_argument,
    stated_size,
)
from tilewright.nn._fused import Fused, is_float, is_fusable, reduction_of
from tilewright.nn._loops import with_loops
from torch import Tensor

Weighted = tuple[Edges, Tensor]


class GCNConv(Fused, torch_geometric.nn.GCNConv):
    """As `torch_geometric.nn.GCNConv`. With `cached`, it turns the first edges that it sees into a Graph."""

    _NODE_DIM = -2
    _HELPERS = ("gcn_norm",)
    _cached_edge_index: Any

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        cache = self._cached_edge_index if self.normalize else None
        if not (is_fusable(self, edge_index) and _takes(self, x, edge_index, edge_weight, cache)):
            if cache is None or not isinstance(cache[0], Graph):
                return self._pygs_forward(x, edge_index, edge_weight)
            self._cached_edge_index = cache[0].edge_index, cache[1]
            try:
                return self._pygs_forward(x, edge_index, edge_weight)
            finally:
                self._cached_edge_index = cache

        given, nodes = for_operators(cache[0] if cache else edge_index), x.shape[-2]
        count_targets(self, given, nodes, nodes, None)
        edges, weight = given, None if edge_weight is None else edge_weight.reshape(-1)
        try:
            if cache or (self.normalize and self.cached):
                edges, weight = _cached(self, x, edges, weight)
            elif self.normalize:
                edges, weight = _normalize(self, x, edges, weight)
            out = aggregate(self.lin(x), for_operators(edges), weight, reduction_of(self), nodes)
        except IndexError as error:
            raise_for_argument(self, error, given, nodes, nodes)
        return add_bias(out, self.bias)


def _takes(layer: GCNConv, x: Tensor, edges: Edges, weight: Tensor | None, cache: Weighted | None) -> bool:
    """Whether the call has a square adjacency with a row for each row of `x`, and a number for each edge."""
    if not is_float(x) or x.dim() < 2:
        return False
    if cache is not None:
        edges, weight = cache
        if isinstance(edges, Graph):
            return edges.num_sources == x.shape[-2]
        if weight is None:  # PyG has cached a sparse adjacency.
            return False
    for size in stated_size(edges) or ():
        if size is not None and size != x.shape[-2]:
            return False
    return weight is None or (
        has_row_per_edge(layer, "edge_weight", weight, edges) and not weight.is_complex()
    )


def _cached(layer: GCNConv, x: Tensor, edges: Edges, weight: Tensor | None) -> Weighted:
    if torch.compiler.is_compiling():
        if layer._cached_edge_index is None:
            layer._cached_edge_index = _normalize(layer, x, edges, weight)
        return layer._cached_edge_index

    def prepare() -> Weighted:
        looped, normalized = _normalize(layer, x, edges, weight)
        return looped if isinstance(looped, Graph) else Graph(looped, x.shape[-2], x.shape[-2]), normalized

    return remembered(layer, "_cached_edge_index", x.device, prepare)


def _normalize(layer: GCNConv, x: Tensor, edges: Edges, weight: Tensor | None) -> Weighted:
    """As in PyG, the weights keep their type. Without any, they have that of the layer's input."""
    nodes, has_loops = x.shape[-2], layer.add_self_loops
    dtype = weight.dtype if weight is not None and weight.is_floating_point() else x.dtype
    if has_loops and weight is not None:
        loop_weights = _loop_weights(as_tensor(edges), weight, nodes, 2 if layer.improved else 1)
        edges, kept = with_loops(edges, nodes)
        weight = torch.cat([weight[kept], loop_weights])
    elif has_loops:
        edges = with_loops(edges, nodes)[0]
    if isinstance(edges, Graph) and weight is None:
        return edges, derived(edges, _unit_weights_normalized, dtype)
    return edges, _normalized(edges, weight, nodes, dtype, weight is not None or not has_loops)


def _unit_weights_normalized(graph: Graph, dtype: torch.dtype) -> Tensor:
    return _normalized(graph, None, graph.num_targets, dtype, True)


def _normalized(
    edges: Edges, weight: Tensor | None, nodes: int, dtype: torch.dtype, may_be_zero: bool
) -> Tensor:
    """Each weight over the roots of the weighted degrees of its ends, which are summed in at least f32."""
    source, target = as_tensor(edges).unbind()
    ones = source.new_ones(nodes, dtype=torch.promote_types(dtype, torch.float32))
    weight = None if weight is None else widened(weight, ones.dtype)
    # This call checks both ends first, so a GPU's error names `edge_index`.
    degree = ops.gather_scatter(ones, edges, weight, "sum", nodes)
    scale = (torch.where(degree == 0, torch.inf, degree) if may_be_zero else degree).rsqrt()
    scales = ops.sampled_op(scale, scale, source, target, "mul")
    return (scales if weight is None else weight * scales).to(dtype)


def _loop_weights(edges: Tensor, weight: Tensor, nodes: int, default: int) -> Tensor:
    """A node that has loops keeps the weight of the last."""
    numbers = torch.arange(1, weight.shape[0] + 1, device=weight.device)
    last = ops.scatter(numbers * (edges[0] == edges[1]), edges[1], 0, nodes, "max")
    return torch.cat([weight.new_full((1,), default), weight])[last]
