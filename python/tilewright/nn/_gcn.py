from typing import Any

import torch
import torch_geometric
from tilewright import ops
from tilewright._graph import Graph
from tilewright.nn._fused import Edges, Fused, add_bias, aggregate, as_tensor
from tilewright.nn._loops import derived, with_loops
from torch import Tensor


class GCNConv(Fused, torch_geometric.nn.GCNConv):
    """As `torch_geometric.nn.GCNConv`. With `cached`, it turns the first edges that it sees into a Graph."""

    _cached_edge_index: Any

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        if isinstance(x, tuple | list):
            self.refuse("a pair of node features: as in PyG, it is not bipartite")
        edges = self.take(edge_index)
        x = self.lin(x)
        self.expect_nodes(edges, x.shape[-2], x.shape[-2])
        self.expect_by_edge("edge_weight", edge_weight, edges)
        if self.normalize:
            edges, edge_weight = self._cached_edge_index or self._normalize(edges, edge_weight, x)
        weight = None if edge_weight is None else edge_weight.view(-1).to(x.dtype)
        out = aggregate(x, edges, weight, self.aggr, x.shape[-2])
        return out if self.bias is None else add_bias(out, self.bias)

    def _normalize(self, edges: Edges, weight: Tensor | None, x: Tensor) -> tuple[Edges, Tensor]:
        nodes, dtype = x.shape[-2], torch.promote_types(x.dtype, torch.float32)
        if isinstance(edges, Graph) and weight is None:
            edges = with_loops(edges, nodes)[0] if self.add_self_loops else edges
            assert isinstance(edges, Graph)
            normalized: tuple[Edges, Tensor] = edges, derived(edges, _unit_weights_normalized, dtype)
        else:
            loop_weight = (2 if self.improved else 1) if self.add_self_loops else 0
            normalized = _normalized(edges, weight, nodes, loop_weight, dtype)
        if self.cached:
            edges, weight = normalized
            is_ready = isinstance(edges, Graph) or torch.compiler.is_compiling()
            normalized = self._cached_edge_index = edges if is_ready else Graph(edges, nodes, nodes), weight
        return normalized


def _unit_weights_normalized(graph: Graph, dtype: torch.dtype) -> Tensor:
    return _normalized(graph, None, graph.num_targets, 0, dtype)[1]


def _normalized(
    edges: Edges, weight: Tensor | None, nodes: int, loop_weight: int, dtype: torch.dtype
) -> tuple[Edges, Tensor]:
    """Each weight over the roots of the weighted degrees of its ends. A `loop_weight` of 0 adds no loops."""
    if loop_weight:
        original = as_tensor(edges)
        edges, kept = with_loops(edges, nodes)
        if weight is not None:
            weight = torch.cat(
                [weight.view(-1)[kept], _loop_weights(original, weight.view(-1), nodes, loop_weight)]
            )
    source, target = as_tensor(edges).unbind()
    given = None if weight is None else weight.view(-1).to(dtype)
    degree = ops.scatter(
        source.new_ones(source.shape, dtype=dtype) if given is None else given, target, 0, nodes
    )
    may_be_zero = given is not None or not loop_weight
    scale = (torch.where(degree == 0, torch.inf, degree) if may_be_zero else degree).rsqrt()
    scales = ops.sampled_op(scale, scale, source, target, "mul")
    return edges, scales if given is None else given * scales


def _loop_weights(edges: Tensor, weight: Tensor, nodes: int, default: int) -> Tensor:
    """A node that has loops keeps the weight of the last."""
    numbers = torch.arange(1, weight.shape[0] + 1, device=weight.device)
    last = ops.scatter(numbers * (edges[0] == edges[1]), edges[1], 0, nodes, "max")
    return torch.cat([weight.new_full((1,), default), weight])[last]
