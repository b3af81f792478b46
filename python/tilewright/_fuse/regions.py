"""Chooses how to compute what was put off: as one message where that gains, and else as torch would have."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from tilewright._fuse.nodes import NARROW, End, Kind, Node, Operation, Place, cone, pending, viewed_by
from tilewright._fuse.report import Report
from tilewright._fuse.translation import Input, describe_input, place_at, translate
from tilewright._library import allows_tf32
from torch import Tensor

# Putting a layer's operations off costs the host a millisecond or more. Torch takes as long to compute so
# many numbers on edges, forward and backward.
LEAST_WORK = {"cpu": 1 << 19, "cuda": 3 << 28}
# On a GPU, its gathers and atomics cost as much as so many further numbers on each edge.
WORK_OF_INDEXING = {"cuda": 512}
# For each edge, until a layer has shown how many it computes.
ASSUMED_WORK = 1 << 10

REUSE = "a second use"


def may_gain(min_edges: int | None, edges: int, device: torch.device, work: int) -> bool:
    """`work` counts the numbers that torch would compute for each edge."""
    if min_edges is not None:
        return edges >= max(min_edges, 2)
    kind = device.type
    return edges > 1 and edges * (work + WORK_OF_INDEXING.get(kind, 0)) >= LEAST_WORK.get(kind, 0)


class Region:
    """Some results, with all the operations between them and tensors that exist."""

    def __init__(self, results: Sequence[Operation], nodes: list[Operation], sides: dict[End, Place]) -> None:
        self.results = results
        self.nodes = nodes
        self.sides = sides
        self.inputs: list[Node] = []
        self.steps: dict[Node, int] = {x: n for n, x in enumerate(nodes)}
        known: dict[tuple[int, Place, int | None], int] = {}
        inputs: list[Input] = []
        steps = []
        for node in nodes:
            side, sources = self._side_of(node), []
            for slot, place in node.recipe.reads.items():
                x = node.operands[slot]
                source = self.steps.get(x)
                if source is None:
                    key = id(x.tensor), place_at(place, side), x.version
                    source = known.setdefault(key, ~len(inputs))
                    if source == ~len(inputs):
                        inputs.append(describe_input(x.tensor, key[1]))
                        self.inputs.append(x)
                sources.append(source)
            steps.append((node.recipe, side, tuple(sources)))
        self.program, self.numbers, self._positions = translate(
            tuple(steps), tuple(inputs), tuple(self.steps[x] for x in results)
        )

    def _side_of(self, node: Operation) -> Place:
        return Place.SHARED if node.end is None else self.sides[node.end]

    def place_of(self, node: Operation) -> Place:
        return place_at(node.recipe.place, self._side_of(node))

    def position_of(self, node: Operation) -> int:
        return self._positions[self.steps[node]]

    def allows_tf32(self) -> bool:
        """A message may compute in f32 where autocast has asked for fewer digits than tf32 has."""
        narrowed = [x.recipe.modes.autocast for x in self.nodes if x.recipe.kind is Kind.PRODUCT]
        return allows_tf32() or (bool(narrowed) and all(narrowed))


class Planner(ABC):
    """A subclass carries the choice out: at once, or by rewriting a graph that torch.compile has captured."""

    def __init__(self, min_edges: int | None) -> None:
        self.min_edges = min_edges
        # A plain tensor with so many rows is taken to have one for each edge.
        self.edge_counts: set[int] = set()
        self.report = Report(ASSUMED_WORK)

    @abstractmethod
    def node_of(self, tensor: Tensor) -> Node: ...

    @abstractmethod
    def end_of(self, index: Tensor, nodes: Tensor) -> End:
        """The index points into the rows of `nodes`."""

    @abstractmethod
    def _replay(self, node: Operation) -> None:
        """Has torch compute it from its operands, which are done."""

    @abstractmethod
    def _pass_message(self, results: list[Operation], nodes: list[Operation], ends: list[End]) -> bool:
        """Computes the results, or else some of the nodes that must come first. It is False if it cannot."""

    def is_on_edges(self, shape: Sequence[int]) -> bool:
        return len(shape) > 0 and shape[0] in self.edge_counts

    def may_gain(self, edges: int, device: torch.device, work: int | None = None) -> bool:
        return may_gain(self.min_edges, edges, device, self.report.assumed_work if work is None else work)

    def force(self, nodes: Sequence[Node], cause: str) -> None:
        """Computes the nodes."""
        # A view is taken of what it views, so that the two share their memory.
        bases = pending(list({viewed_by(x): None for x in nodes}))
        # A message gives contiguous results, and the user's code can tell.
        for group in _sharing_work([x for x in bases if not x.recipe.is_permuted]):
            self._fuse(group, cause)
        for node in pending(nodes):
            if not node.is_done:
                Planner.force(self, node.operands, cause)
                self._replay(node)
                self._note_stored(node, cause)

    def _fuse(self, results: list[Operation], cause: str) -> None:
        """It leaves the results as they are if a message would not gain."""
        while results := pending(results):
            nodes = cone(results)
            ends = _choose_ends(nodes, results[0])
            if not self._gains(nodes, ends):
                return
            if causes := _to_store_first(nodes, results, ends):
                for node, own in causes.items():
                    self.force([node], own)
            elif not self._pass_message(results, nodes, ends):
                return
            for node in results:
                if node.is_done:
                    self._note_stored(node, cause)

    def _gains(self, nodes: list[Operation], ends: list[End]) -> bool:
        """Whether what torch would store on edges outweighs preparing them."""
        recipes = [x.recipe for x in nodes]
        widths = [x.width for x in recipes if x.place is Place.EDGE and x.kind is not Kind.VIEW]
        aggregates, is_wide = any(x.kind is Kind.AGGREGATE for x in recipes), max(widths, default=0) > NARROW
        if not ((aggregates and is_wide) or (len(ends) == 2 and (aggregates or is_wide))):
            return False
        edges, work = ends[0].index.tensor.shape[0], sum(widths)
        self.report.work = max(self.report.work, work)
        gains = self.may_gain(edges, recipes[0].device, work)
        if not gains:
            self.report.left(f"{edges:,} edges, which are too few to gain")
        return gains

    def _note_stored(self, node: Operation, cause: str) -> None:
        recipe = node.recipe
        if recipe.place is Place.EDGE and recipe.kind is not Kind.VIEW and self.is_on_edges(recipe.shape):
            self.report.stored(recipe.shape, cause)


def _sharing_work(nodes: list[Operation]) -> list[list[Operation]]:
    """Those on the same rows that have an operation in common become one message."""
    if len(nodes) < 2:
        return [nodes]
    groups: list[tuple[Any, list[Operation], set[Operation]]] = []
    for node in nodes:
        recipe, below = node.recipe, set(cone([node]))
        kind = node.rows, recipe.shape[0], recipe.requires_grad, recipe.dtype is torch.bool
        group = next((own for own in groups if own[0] == kind and own[2] & below), None)
        if group is None:
            groups.append((kind, [node], below))
        else:
            group[1].append(node)
            group[2].update(below)
    return [members for _, members, _ in groups]


def _choose_ends(nodes: list[Operation], result: Operation) -> list[End]:
    """A message has two: those by which it aggregates, and then those with the most nodes."""
    ends = {x.end: None for x in nodes if x.end is not None}
    reduced = {x.end for x in nodes if x.recipe.kind is Kind.AGGREGATE}
    return sorted(ends, key=lambda end: (end is result.rows, end in reduced, end.count), reverse=True)[:2]


def _to_store_first(
    nodes: list[Operation], results: list[Operation], ends: list[End]
) -> dict[Operation, str]:
    """What the message cannot or should not compute on the way, and why."""
    used = {x for node in nodes for x in node.operands}
    causes = {}
    for node in nodes:
        if node.end is not None and node.end not in ends and node.recipe.kind is Kind.GATHER:
            causes[node] = "a gather by a third index"
        elif node in used and node in results:  # so that gradients pass through it
            causes[node] = "its own use"
        elif node in used and node.absorbed_in and has_product(node):
            causes[node] = REUSE
    return causes


def has_product(node: Operation) -> bool:
    """Computing it again would cost more than storing it."""
    return any(x.recipe.kind is Kind.PRODUCT for x in cone([node]))
