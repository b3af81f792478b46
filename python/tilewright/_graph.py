"""Edges that are prepared once."""

from contextlib import nullcontext
from typing import Any, ClassVar
from weakref import WeakValueDictionary, ref

import numpy as np
from tilewright import _native
from tilewright._environment import HAS_TORCH

if HAS_TORCH:
    import torch


class Graph:
    """Edges that are checked and sorted once, and accepted wherever an `edge_index` is.

    It keeps a copy of them, which never changes. Weights, and all else that belongs to an edge, stay in the
    caller's order. Building one waits for the device.
    """

    __module__ = "tilewright"  # what a pickle names
    _living: ClassVar[WeakValueDictionary[int, "Graph"]] = WeakValueDictionary()  # by the id of `_edges`

    def __init__(self, edge_index: Any, num_sources: int, num_targets: int) -> None:
        if hasattr(edge_index, "as_tensor"):  # PyG's EdgeIndex
            edge_index = edge_index.as_tensor()
        elif isinstance(edge_index, bytearray):  # a NumPy array, as `__reduce__` writes it
            edge_index = np.frombuffer(edge_index, "<i8").reshape(2, -1)
        # Autograd could not save a tensor that was made in inference mode.
        with torch.inference_mode(False) if HAS_TORCH else nullcontext():
            # The native module knows this array by its address, so it must not reach the caller.
            self._edges = _native.Graph(edge_index, num_sources, num_targets)
        self._sizes = int(num_sources), int(num_targets)
        self._memo = Memo(self)
        self._living[id(self._edges)] = self

    @property
    def num_sources(self) -> int:
        """The nodes that edges may start from."""
        return self._sizes[0]

    @property
    def num_targets(self) -> int:
        """The nodes that edges may lead to."""
        return self._sizes[1]

    @property
    def num_edges(self) -> int:
        """The columns of `edge_index`."""
        return int(self._edges.shape[1])

    @property
    def device(self) -> Any:
        """A `torch.device`, or "cpu" for a Graph of a NumPy array."""
        return getattr(self._edges, "device", "cpu")

    @property
    def edge_index(self) -> Any:
        """A new int64 copy of the edges, in the order given."""
        edges = self._edges
        if isinstance(edges, np.ndarray):
            return edges.astype(np.int64)
        copy = edges.long() if edges.element_size() == 4 else edges.clone()
        if edges.is_cuda and not torch.compiler.is_compiling():
            _native.record_use(edges)
        return copy

    def to(self, device: Any, non_blocking: bool = False) -> "Graph":
        """This graph if it is on `device`, else a copy there. It always waits."""
        del non_blocking
        if isinstance(self._edges, np.ndarray):
            if str(device) == "cpu":
                return self
            raise ValueError(
                f"a Graph of a NumPy array cannot move to {device}; build it from a torch tensor"
            )
        moved = self._edges.to(device=device)
        return self if moved is self._edges else Graph(moved, *self._sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        """With its defaults, torch.load refuses a NumPy array, but takes its bytes."""
        edges = self.edge_index
        if isinstance(edges, np.ndarray):
            edges = bytearray(np.ascontiguousarray(edges, "<i8"))
        return Graph, (edges, *self._sizes)

    def __repr__(self) -> str:
        return (
            f"Graph(num_edges={self.num_edges}, num_sources={self.num_sources}, "
            f"num_targets={self.num_targets}, device='{self.device}')"
        )


def graph_or(edge_index: Any) -> Any:
    """The Graph for which a tensor stands in a fused call, or else the argument."""
    is_stand_in = HAS_TORCH and type(edge_index) is torch.Tensor and not torch.compiler.is_compiling()
    return vars(edge_index).get("_graph", edge_index) if is_stand_in else edge_index


class Memo:
    """Holds what the layers have derived from a Graph. Reading a missing attribute derives it."""

    def __init__(self, graph: Graph) -> None:
        self._graph: Any = ref(graph)  # A cycle would keep the Graph's memory until the next collection.

    def __getattr__(self, name: str) -> Any:
        from tilewright._derived import derive

        return derive(self._graph(), name)
