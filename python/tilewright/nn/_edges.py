"""How the layers read a call's edges and sizes, and how they word what is wrong with them."""

from contextlib import suppress
from typing import NoReturn, TypeAlias

import torch
from tilewright._graph import Graph
from tilewright._runtime import synchronize
from torch import Tensor
from torch.nn import Module
from torch_geometric import EdgeIndex

Edges: TypeAlias = Tensor | Graph
Size = tuple[int | None, int | None] | None


def is_index(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.int64, torch.int32)


def is_dense(edge_index: object) -> bool:
    """Whether it is a Graph or a tensor of [2, edges] that the operators take."""
    if isinstance(edge_index, Graph):
        return isinstance(edge_index._edges, Tensor)
    return (
        isinstance(edge_index, Tensor)
        and edge_index.layout == torch.strided
        and is_index(edge_index)
        and edge_index.dim() == 2
        and edge_index.shape[0] == 2
        and (edge_index.is_cuda or edge_index.is_cpu)
    )


def for_operators(edge_index: Edges) -> Edges:
    return edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index


def for_pyg(layer: Module, edge_index: Edges) -> Tensor:
    """A Graph's edges are copied, since the user's code may change them."""
    if not isinstance(edge_index, Graph):
        return edge_index
    if not isinstance(edge_index._edges, Tensor):
        raise TypeError(f"{type(layer).__name__}: the Graph must be built from a torch tensor")
    return edge_index.edge_index


def size_for_pyg(edge_index: Edges, size: Size) -> Size:
    """The sizes that a Graph would lose as a tensor."""
    if not isinstance(edge_index, Graph):
        return size
    sources, targets = size or (None, None)
    return (
        edge_index.num_sources if sources is None else sources,
        edge_index.num_targets if targets is None else targets,
    )


def as_tensor(edges: Edges) -> Tensor:
    """The result must only be read."""
    return edges._edges if isinstance(edges, Graph) else edges


def stated_size(edge_index: Edges, size: Size = None) -> Size:
    """As in PyG, an EdgeIndex's own size replaces the call's."""
    return edge_index.sparse_size() if isinstance(edge_index, EdgeIndex) else size


def count_targets(layer: Module, edges: Edges, sources: int, targets: int | None, size: Size) -> int:
    """From x, else from `size`, else from the Graph, else as many as there are sources. All must agree."""
    if size is not None:
        for kind, rows, given in (("sources", sources, size[0]), ("targets", targets, size[1])):
            if rows is not None and given is not None and rows != given:
                raise ValueError(f"{type(layer).__name__}: size gives {given} {kind}, but x has {rows}")
        targets = size[1] if targets is None else targets
    if not isinstance(edges, Graph):
        return sources if targets is None else targets
    targets = edges.num_targets if targets is None else targets
    if edges.num_sources != sources or edges.num_targets != targets:
        raise ValueError(
            f"{type(layer).__name__}: the Graph has {edges.num_sources} sources and {edges.num_targets} "
            f"targets, but the call has {sources} and {targets}"
        )
    return targets


def has_row_per_edge(layer: Module, name: str, values: Tensor, edges: Edges) -> bool:
    """It is False where PyG may broadcast them instead. Any other shape is an error."""
    count, rows = as_tensor(edges).shape[1], values.shape[0] if values.dim() > 0 else 1
    if rows != count and rows != 1:
        raise ValueError(
            f"{type(layer).__name__}: {name} has shape {list(values.shape)}, but there are {count} edges"
        )
    return values.dim() > 0 and rows == count


def raise_for_argument(
    layer: Module,
    error: IndexError,
    edges: Edges,
    sources: int,
    targets: int,
    *more: tuple[str, Tensor, int, str],
) -> NoReturn:
    """Words an operator's error by the layer's own arguments. It stays as it is if none is at fault.

    Each of `more` is an index's name, its values, its limit, and what that counts.
    """
    source, target = as_tensor(edges)
    ends = (
        ("edge_index[0]", source, sources, "source nodes"),
        ("edge_index[1]", target, targets, "target nodes"),
    )
    for name, index, limit, counted in (*ends, *more):
        positions = ((index < 0) | (index >= limit)).nonzero()
        if len(positions) > 0:
            position = int(positions[0])
            with suppress(IndexError):  # On a GPU, the layer's other operators may have met it too.
                synchronize(index.device)
            raise IndexError(
                f"{type(layer).__name__}: {name}[{position}] is {int(index[position])}, "
                f"but there are {limit} {counted}"
            ) from None
    raise error
