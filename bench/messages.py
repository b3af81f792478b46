"""The suites of tw::MessageKernel. Everyone allocates their results, and a GPU may use tf32."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from bench import graphs, peers, timing
from bench.case import OPERATOR, Call, Case, Contender
from bench.context import Context
from bench.formulas import Formula
from bench.graphs import Graph
from bench.message_formulas import FORCES, LAYERS, WIDE_TRANSFORMER, Ends, Layer

GRAPHS: dict[str, tuple[graphs.Generator, ...]] = {
    "cpu": (graphs.UNIFORM_10K, graphs.SKEW_170K, graphs.MESH_33K),
    "cuda": (graphs.UNIFORM_10K, graphs.SKEW_170K, graphs.MESH_384K),
}
TRANSFORMER_STEPS = ("forward", "training")
# Rounding moves a few of the millions of values across the kink of a relu or a maximum, where a gradient
# jumps. So these bound the root mean square of the error. With tf32, a thousandth of the values cross.
TOLERANCE = {"cpu": 2e-3, "cuda": 6e-2}
REFERENCE_ELEMENTS = {"cpu": 1 << 24, "cuda": 1 << 27}  # of an [edges, features] array in f64


@contextmanager
def allowing_tf32() -> Iterator[None]:
    before, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before


@dataclass(frozen=True)
class Step:
    """As in messages.hpp. The edges are sorted by target."""

    layer: Layer
    kind: str
    graph: Graph
    inputs: Sequence[Tensor]
    grads: Sequence[Tensor]

    @staticmethod
    def make(
        context: Context, layer: Layer, kind: str, graph: Graph, dtype: torch.dtype = torch.float32
    ) -> "Step":
        rows = {"nodes": (graph.num_targets,), "edges": (graph.num_edges,), "": ()}
        inputs = [
            context.normal(f"input {n}", rows[place] + shape, dtype) * (1 if place else shape[0] ** -0.5)
            for n, (place, shape) in enumerate(layer.inputs)
        ]
        shapes = {"forward": [], "training": [layer.result], "forces": [layer.result, (3,), (3,)]}[kind]
        grads = [context.normal(f"grad {n}", rows["nodes"] + shape, dtype) for n, shape in enumerate(shapes)]
        return Step(layer, kind, graph, inputs, grads)

    def in_torch(self, formula: Formula) -> Call:
        source, target = self.graph.edge_index
        at = Ends(source, target, self.graph.num_targets)
        leaves = [tensor.detach().requires_grad_(bool(self.grads)) for tensor in self.inputs]

        def call() -> tuple[Tensor, ...]:
            with allowing_tf32():
                out = formula(*leaves, at)
                if self.kind != "forces":
                    return (
                        out.detach(),
                        *(torch.autograd.grad(out, leaves, self.grads) if self.grads else ()),
                    )
                forces = torch.autograd.grad(out, leaves[:2], self.grads[0], create_graph=True)
                gradients = torch.autograd.grad(forces, leaves[2:-1], self.grads[1:])
                return (out.detach(), *(force.detach() for force in forces), *gradients)

        return call

    def shapes(self) -> list[tuple[int, ...]]:
        varied = {"forward": [], "training": self.inputs, "forces": self.inputs[:-1]}[self.kind]
        return [(self.graph.num_targets, *self.layer.result), *(tuple(tensor.shape) for tensor in varied)]

    def ours(self, context: Context) -> Call:
        return context.bridge.operator(
            self.layer.name,
            [*self.inputs, *self.grads],
            self.shapes(),
            graph=self.graph,
            option=self.kind,
            numbers=[context.device.type == "cuda"],
        )

    def exact(self) -> tuple[Tensor, ...]:
        """In f64, for some targets at a time."""
        target = self.graph.edge_index[1]
        totals = [target.new_zeros(shape, dtype=torch.float64) for shape in self.shapes()]
        on_edges = [place == "edges" for place, _ in self.layer.inputs]
        count = REFERENCE_ELEMENTS[target.device.type] // self.inputs[0][0].numel()
        nodes = [0, *target[count::count].unique().tolist(), self.graph.num_targets]
        edges = torch.searchsorted(target, target.new_tensor(nodes)).tolist()
        for rows, own in zip(map(slice, nodes, nodes[1:]), map(slice, edges, edges[1:]), strict=True):
            grads = [grad.to(torch.float64, copy=True) for grad in self.grads]
            for grad in grads[:1]:
                grad[: rows.start] = grad[rows.stop :] = 0
            inputs = [
                (x[own] if is_cut else x).double() for x, is_cut in zip(self.inputs, on_edges, strict=True)
            ]
            graph = replace(self.graph, edge_index=self.graph.edge_index[:, own])
            out, *gradients = Step(self.layer, self.kind, graph, inputs, grads).in_torch(self.layer.formula)()
            totals[0][rows] = out[rows]
            for total, gradient, is_cut in zip(totals[1:], gradients, on_edges, strict=False):
                total[own if is_cut else slice(None)] += gradient
        return tuple(totals)


def _case(context: Context, label: str, group: str, step: Step, rivals: list[Contender]) -> Case:
    return Case(
        label,
        group,
        [Contender(OPERATOR, partial(step.ours, context)), *rivals],
        step.exact(),
        step.graph.num_edges * step.inputs[0][0].nbytes * 8,
        rms_tolerance=TOLERANCE[context.device.type],
    )


def _steps(
    context: Context, layers: Sequence[Layer], kind: str, dtype: torch.dtype = torch.float32
) -> Iterator[tuple[str, Step]]:
    for recipe in GRAPHS[context.device.type]:
        wanted = [layer for layer in layers if context.wants(f"{recipe.name}/{layer.name}", kind)]
        graph = recipe.generate(context.random(recipe.name)).sorted() if wanted else None
        for layer in wanted:
            assert graph
            yield f"{recipe.name}/{layer.name}", Step.make(context, layer, kind, graph, dtype)


def _compiled(step: Step) -> Call:
    return step.in_torch(peers.compiled(step.layer.formula))


def layers(context: Context) -> Iterator[Case]:
    for label, step in _steps(context, LAYERS, "training"):
        eager = Contender("PyTorch", partial(step.in_torch, step.layer.formula))
        yield _case(context, label, step.kind, step, [Contender("Inductor", partial(_compiled, step)), eager])


def forces(context: Context) -> Iterator[Case]:
    """torch.compile takes no second derivative."""
    for label, step in _steps(context, [FORCES], "forces"):
        yield _case(
            context,
            label,
            step.kind,
            step,
            [Contender("PyTorch", partial(step.in_torch, step.layer.formula))],
        )


def transformer(context: Context) -> Iterator[Case]:
    if context.device.type != "cuda":
        return
    by_hand = importlib.import_module("bench.triton_transformer")
    for kind in TRANSFORMER_STEPS:
        for label, step in _steps(context, [WIDE_TRANSFORMER], kind, torch.bfloat16):
            rivals = [
                Contender(
                    "Triton",
                    partial(by_hand.prepare, step.graph, step.inputs, step.grads, *config),
                    str(config),
                )
                for config in by_hand.CONFIGS
            ]
            yield _case(context, label, kind, step, rivals)


def scaling(context: Context) -> str:
    """The same nodes with ten times the edges."""
    small = graphs.SKEW_170K if context.device.type == "cuda" else graphs.SKEW_17K
    both = [
        recipe.generate(context.random(small.name)).sorted()
        for recipe in (small, replace(small, edges=10 * small.edges))
    ]
    sizes = " | ".join(f"{graph.num_edges:,} edges, ms | MB" for graph in both)
    lines = [f"| {small.nodes:,} nodes | {sizes} |", "|---|--:|--:|--:|--:|"]
    for layer, kind in (*((layer, "training") for layer in LAYERS), (FORCES, "forces")):
        cells = []
        for graph in both if context.wants(layer.name, kind) else ():
            step = Step.make(context, layer, kind, graph)
            clock = (timing.WallClock if context.device.type == "cuda" else timing.HostClock)(
                step.ours(context)
            )
            seconds = min(clock.sample(1)[0] for _ in range(3))
            workspace = context.bridge.peak_bytes - sum(
                4 * torch.Size(shape).numel() for shape in step.shapes()
            )
            cells += [f"{seconds * 1e3:,.1f}", f"{workspace / 1e6:,.0f}"]
        lines.append(f"| {layer.name} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n\nMB are those beyond the inputs and the results.\n"
