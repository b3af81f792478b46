"""Computes operations that were put off: as one message where that gains, and else as torch would have."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tilewright._fuse.application import Application
from tilewright._fuse.nodes import (
    NARROW,
    End,
    Kind,
    Node,
    Operation,
    Place,
    cone,
    expect_unchanged,
    pending,
    viewed_by,
)
from tilewright._fuse.program import Edges
from tilewright._fuse.stand_ins import renew_stand_ins, tap
from tilewright._fuse.translation import Input, describe_input, place_at, translate
from tilewright._library import allows_tf32

if TYPE_CHECKING:
    from tilewright._fuse.scope import Scope

_REUSE = "a second use"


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
        self.translation = translate(tuple(steps), tuple(inputs), tuple(self.steps[x] for x in results))

    def _side_of(self, node: Operation) -> Place:
        return Place.SHARED if node.end is None else self.sides[node.end]

    def position_of(self, node: Operation) -> int:
        return self.translation.positions[self.steps[node]]

    def is_varied(self, node: Operation) -> bool:
        return self.translation.varied_steps[self.steps[node]]

    def application(self, edges: Edges) -> Application:
        program, numbers, _, _, varied = self.translation
        # A message may compute in f32 where autocast has asked for fewer digits than tf32 has.
        narrowed = [x.recipe.modes.autocast for x in self.nodes if x.recipe.kind is Kind.PRODUCT]
        tf32 = allows_tf32() or (bool(narrowed) and all(narrowed))
        made = Application(program.message, edges, tf32, self.inputs, varied, numbers, program)
        for node in self.nodes:
            if node.is_tapped and self.is_varied(node) and node not in self.results:
                made.taps[node] = self.position_of(node), place_at(node.recipe.place, self._side_of(node))
        return made


def force(scope: "Scope", nodes: Sequence[Node]) -> None:
    """Gives each node its tensor."""
    # A view is taken of what it views, so that the two share their memory.
    for group in _sharing_work(pending(list({viewed_by(x): None for x in nodes}))):
        _fuse(scope, group)
    for node in pending(nodes):
        if not node.is_done:
            force(scope, node.operands)
            expect_unchanged(node.operands)
            scope.settle(node, node.recipe.run([x.tensor for x in node.operands]))


def _sharing_work(nodes: list[Operation]) -> list[list[Operation]]:
    """Those on the same rows that have an operation in common become one message."""
    if len(nodes) < 2:
        return [nodes]
    groups: list[tuple[Any, list[Operation], set[Operation]]] = []
    for node in nodes:
        kind, below = (node.rows, node.recipe.shape[0], node.recipe.requires_grad), set(cone([node]))
        group = next((own for own in groups if own[0] == kind and own[2] & below), None)
        if group is None:
            groups.append((kind, [node], below))
        else:
            group[1].append(node)
            group[2].update(below)
    return [members for _, members, _ in groups]


def _fuse(scope: "Scope", results: list[Operation]) -> None:
    """It leaves the results as they are if a message would not gain."""
    while results := pending(results):
        nodes = cone(results)
        ends = _choose_ends(nodes, results[0])
        if not _gains(scope, nodes, ends):
            return
        if causes := _to_store_first(nodes, results, ends):
            for node, cause in causes.items():
                scope.force([node], cause)
            continue
        try:
            edges, sides = scope.preparation.edges_between(ends)
        except IndexError:
            return  # Torch accepts some such indices, and has its own words for the others.
        region = Region(results, nodes, sides)
        held = [x for x in nodes if x.holder() is not None and x not in results]
        if reused := [x for x in held if region.position_of(x) in region.translation.program.reused]:
            scope.force(reused, _REUSE)
            continue
        _run(scope, region, held, edges)


def _run(scope: "Scope", region: Region, held: list[Operation], edges: Edges) -> None:
    model, program = region.results[-1].recipe, region.translation.program
    with model.modes._replace(grad=model.requires_grad).restored(model.device.type):
        for node in held:
            node.absorbed_in = program, region.position_of(node)
        if held:
            renew_stand_ins(scope)
            tap(held)
        expect_unchanged(region.inputs)
        values = region.application(edges).apply()
    scope.report.fused([x.recipe for x in region.nodes], program.message, edges.edge_index.shape[1])
    for node, value in zip(region.results, values, strict=True):
        scope.settle(node, value)


def _choose_ends(nodes: list[Operation], result: Operation) -> list[End]:
    """A message has two: those by which it aggregates, and then those with the most nodes."""
    ends = {x.end: None for x in nodes if x.end is not None}
    reduced = {x.end for x in nodes if x.recipe.kind is Kind.AGGREGATE}
    return sorted(ends, key=lambda end: (end is result.rows, end in reduced, end.count), reverse=True)[:2]


def _gains(scope: "Scope", nodes: list[Operation], ends: list[End]) -> bool:
    """Whether what torch would store on edges outweighs preparing them."""
    recipes = [x.recipe for x in nodes]
    widths = [x.width for x in recipes if x.place is Place.EDGE and x.kind is not Kind.VIEW]
    aggregates, is_wide = any(x.kind is Kind.AGGREGATE for x in recipes), max(widths, default=0) > NARROW
    if not ((aggregates and is_wide) or (len(ends) == 2 and (aggregates or is_wide))):
        return False
    return scope.gains(len(ends[0].index.tensor), sum(widths), recipes[0].device)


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
        elif node in used and node.absorbed_in and any(x.recipe.kind is Kind.PRODUCT for x in cone([node])):
            causes[node] = _REUSE
    return causes
