"""Turns the indices by which a region gathers and aggregates into the edges of a message."""

from weakref import WeakSet, WeakValueDictionary

import torch
from tilewright._fuse.nodes import End, Place
from tilewright._fuse.program import Edges
from tilewright._graph import Graph
from tilewright._torch_internals import without_modes
from torch import Tensor

# Those that were built from plain tensors, while the last call of some layer has used them.
_BUILT: WeakSet[Graph] = WeakSet()


_MOST_KEPT = 8  # by one layer


def address_of(tensor: Tensor) -> int:
    return int(torch.func.debug_unwrap(tensor).untyped_storage().data_ptr())


def as_edge_index(graph: Graph) -> Tensor:
    if not isinstance(graph._edges, Tensor):
        raise TypeError("fuse: the Graph must be built from a torch tensor")
    return graph.edge_index


class Preparation:
    def __init__(self) -> None:
        self.built: list[Graph] = []  # for the present layer to keep
        self._copies: WeakValueDictionary[int, Tensor] = WeakValueDictionary()  # by their addresses

    def stand_in_for(self, graph: Graph) -> Tensor:
        """A copy of its edges, which has its attributes, and stands for it until something writes there."""
        copy = next((x for x in self._copies.values() if x._graph is graph), None)
        if copy is None:
            copy = as_edge_index(graph)
            vars(copy).update(
                _graph=graph,
                num_sources=graph.num_sources,
                num_targets=graph.num_targets,
                num_edges=graph.num_edges,
                edge_index=copy.detach(),
            )
            self._copies[address_of(copy)] = copy
        return copy

    def forget(self, address: int) -> None:
        if (copy := self._copies.pop(address, None)) is not None:
            del copy._graph

    def close(self) -> None:
        for address in list(self._copies):
            self.forget(address)

    def edges_between(self, ends: list[End], sorts: bool = True) -> tuple[Edges, dict[End, Place]]:
        """The first end is the target, unless a Graph has it the other way round."""
        rows = [self._row_of(end) for end in ends]
        graph = rows[0][0]
        if graph is not None and all(own is graph for own, _ in rows) and len(set(rows)) == len(rows):
            return _edges_of(graph), {end: side for end, (_, side) in zip(ends, rows, strict=True)}
        source, target = ends[-1], ends[0]
        sides = {source: Place.SOURCE, target: Place.TARGET}
        if sorts and target.index.tensor.is_cpu:
            return _edges_of(self._graph_between(source, target)), sides
        # Building a Graph would wait for a GPU.
        return Edges(_stacked(source, target), source.count, target.count), sides

    def _row_of(self, end: End) -> tuple[Graph | None, Place]:
        index = end.index.tensor
        copy = self._copies.get(address_of(index))
        if copy is not None and index.shape == copy.shape[1:] and index.stride() == (1,):
            graph, offset = copy._graph, index.storage_offset()
            if offset == 0 and end.count == graph.num_sources:
                return graph, Place.SOURCE
            if offset == graph.num_edges and end.count == graph.num_targets:
                return graph, Place.TARGET
        return None, Place.SHARED

    def _graph_between(self, source: End, target: End) -> Graph:
        """Comparing every entry costs far less than sorting, and no change can escape it."""
        edge_index = torch.stack([source.index.tensor, target.index.tensor])
        sizes = source.count, target.count
        alike = [g for g in list(_BUILT) if g._sizes == sizes and g._edges.shape == edge_index.shape]
        graph = next((g for g in alike if torch.equal(g._edges, edge_index)), None)
        if graph is None:
            with without_modes():
                graph = Graph(_stacked(source, target), *sizes)
            _BUILT.add(graph)
        self.built[:] = *self.built[1 - _MOST_KEPT :], graph
        return graph


def _edges_of(graph: Graph) -> Edges:
    return Edges(graph._edges, graph.num_sources, graph.num_targets)


def _stacked(*ends: End) -> Tensor:
    def wrapped(end: End) -> Tensor:
        index = end.index.tensor
        return torch.where(index < 0, index + end.count, index) if end.may_be_negative else index

    return torch.stack([wrapped(end) for end in ends])
