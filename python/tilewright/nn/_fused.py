"""What all layers refuse, and how they read their edges."""

from typing import Any, ClassVar, NoReturn, TypeAlias

import torch
from tilewright import ops
from tilewright._graph import Graph
from torch import Tensor
from torch_geometric import EdgeIndex

Edges: TypeAlias = Tensor | Graph
Size = tuple[int | None, int | None] | None

_TALL = 1 << 23  # elements, from which a step waits for the GPU and not for Python
_HOOKS = [
    (step, f"_{step}_forward_pre_hooks", f"_{step}_forward_hooks")
    for step in ("propagate", "message", "aggregate", "edge_update")
]


class Fused:
    """Comes before one of PyG's layers among the bases. That then only makes the parameters."""

    AGGREGATIONS: ClassVar[tuple[str, ...]] = ("add", "sum", "mean", "min", "max", "mul")
    aggr: str
    explain: bool | None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        for name, default in (
            ("flow", "source_to_target"),
            ("decomposed_layers", 1),
            ("aggr_kwargs", None),
            ("node_dim", -2),
        ):
            if options.get(name, default) not in (default, {}):
                self.refuse(f"{name}={options[name]!r}")
        super().__init__(*arguments, **options)
        if self.aggr not in self.AGGREGATIONS:
            self.refuse(f"aggr={self.aggr!r}, only {', '.join(self.AGGREGATIONS)}")

    def refuse(self, what: str) -> NoReturn:
        raise ValueError(f"tilewright.nn.{type(self).__name__} does not support {what}")

    def take(self, edge_index: object) -> Edges:
        """Checks a call's edges, and what may have been switched on since the last call."""
        if self.explain:
            self.refuse("explain")
        for step, before, after in _HOOKS:
            if getattr(self, before) or getattr(self, after):
                self.refuse(f"hooks on {step}")
        if isinstance(edge_index, Graph) and not isinstance(edge_index._edges, Tensor):
            raise TypeError(f"{type(self).__name__}: the Graph must be built from a torch tensor")
        if isinstance(edge_index, EdgeIndex):
            return edge_index.as_tensor()
        if isinstance(edge_index, Graph) or (
            isinstance(edge_index, Tensor) and edge_index.layout == torch.strided
        ):
            return edge_index
        raise TypeError(
            f"tilewright.nn.{type(self).__name__} does not support a sparse adjacency or any other "
            f"{type(edge_index).__name__} as edge_index; pass a tensor of [2, edges] or a tilewright.Graph"
        )

    def expect_by_edge(self, name: str, values: Tensor | None, edges: Edges) -> None:
        count = as_tensor(edges).shape[-1]
        if values is not None and values.shape[:1] != (count,):
            raise ValueError(
                f"{type(self).__name__}: {name} has shape {list(values.shape)}, but there are {count} edges"
            )

    def expect_nodes(self, edges: Edges, sources: int, targets: int) -> None:
        if isinstance(edges, Graph) and (edges.num_sources != sources or edges.num_targets != targets):
            raise ValueError(
                f"{type(self).__name__}: the Graph has {edges.num_sources} sources and {edges.num_targets} "
                f"targets, but the call has {sources} and {targets}"
            )

    def count_targets(self, edges: Edges, sources: int, targets: int | None, size: Size) -> int:
        """From x, else from `size`, else from the Graph, else as many as there are sources."""
        for kind, rows, given in zip(
            ("sources", "targets"), (sources, targets), size or (None, None), strict=True
        ):
            if rows is not None and given is not None and rows != given:
                raise ValueError(f"{type(self).__name__}: size gives {given} {kind}, but x has {rows}")
        if targets is not None:
            return targets
        if size is not None and size[1] is not None:
            return size[1]
        return edges.num_targets if isinstance(edges, Graph) else sources


def aggregate(x: Tensor, edges: Edges, weight: Tensor | None, reduce: str, targets: int) -> Tensor:
    """Along the last dimension but one, as PyG does."""
    if x.dim() == 2:
        return ops.gather_scatter(x, edges, weight, reduce, targets)
    return ops.gather_scatter(x.movedim(-2, 0), edges, weight, reduce, targets).movedim(0, -2)


def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    """On a GPU, the gradient of a tall matrix is summed several times faster as a product with ones."""
    is_plain = x.dim() == 2 and x.dtype == bias.dtype and not torch.is_autocast_enabled()
    if x.is_cuda and is_plain and not torch.compiler.is_compiling() and x.numel() >= _TALL:
        return torch.addr(x, x.new_ones(x.shape[0]), bias)
    return x + bias


def as_tensor(edges: Edges) -> Tensor:
    """To be read only."""
    return edges._edges if isinstance(edges, Graph) else edges
