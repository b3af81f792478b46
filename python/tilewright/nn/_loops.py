"""Self loops."""

import torch
from tilewright._derived import derived
from tilewright._graph import Graph
from tilewright.nn._edges import Edges, as_tensor
from torch import Tensor


def with_loops(edges: Edges, count: int) -> tuple[Edges, Tensor]:
    """Drops all self loops, and appends one for each of the `count` nodes that are both source and target.

    It also returns the numbers of the edges that stay. For a tensor, that waits for the device.
    """
    if not isinstance(edges, Graph):
        return _replace_loops(edges, count)
    looped: tuple[Edges, Tensor] = derived(edges, _looped)
    return looped


def _looped(graph: Graph) -> tuple[Graph, Tensor]:
    edges, kept = _replace_loops(as_tensor(graph), min(graph.num_sources, graph.num_targets))
    return Graph(edges, graph.num_sources, graph.num_targets), kept


def _replace_loops(edges: Tensor, count: int) -> tuple[Tensor, Tensor]:
    kept = (edges[0] != edges[1]).nonzero().view(-1)
    loops = torch.arange(count, dtype=edges.dtype, device=edges.device).expand(2, count)
    return torch.cat([edges.index_select(1, kept), loops], 1), kept
