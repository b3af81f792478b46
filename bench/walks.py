"""Random walks, in steps a second. They have no one right result, so each step is checked to be an edge."""

import statistics
import time

import torch

from bench import graphs
from bench.case import Call, tensors_of
from bench.context import Context
from bench.graphs import Graph

LENGTH = 20
BIASES = ((1.0, 1.0), (0.5, 2.0), (4.0, 0.25))


def report(context: Context) -> str:
    """A walk from every node. The time includes Tilewright's checks of the whole graph."""
    names = ["random_walk", *(["plain_walk"] if context.device.type == "cpu" else [])]
    lines = [
        f"Millions of steps a second, in walks of {LENGTH}.\n",
        "| Graph | p, q | Tilewright |" + " A plain OpenMP loop |" * (len(names) - 1),
        "|---|---|" + "--:|" * len(names),
    ]
    for recipe in graphs.STANDARD[context.device.type]:
        graph = recipe.generate(context.random(recipe.name))
        seeds = torch.arange(graph.num_targets, device=context.device)
        inputs = [graph.csr.row_starts.long(), graph.csr.columns.long(), seeds]
        for p, q in BIASES:
            shapes, numbers = [(len(seeds), LENGTH + 1)], [LENGTH, p, q]
            calls = [context.bridge.operator(name, inputs, shapes, numbers=numbers) for name in names]
            for call in calls:
                _check(graph, tensors_of(call())[0])
            rounds = [[_seconds(call, context.device) for call in calls] for _ in range(9)]
            rates = (
                len(seeds) * LENGTH / statistics.median(times) / 1e6 for times in zip(*rounds, strict=True)
            )
            lines.append(
                f"| {recipe.name} | {p:g}, {q:g} | " + " | ".join(f"{rate:,.1f}" for rate in rates) + " |"
            )
    return "\n".join(lines) + "\n"


def _check(graph: Graph, walks: torch.Tensor) -> None:
    """A row of the CSR matrix lists a target's sources, so a walk goes against the edges."""
    source, target = graph.edge_index
    here, there = walks[:, :-1], walks[:, 1:]
    is_edge = torch.isin(here * graph.num_sources + there, target * graph.num_sources + source)
    if not torch.where(graph.csr.row_starts.diff()[here] > 0, is_edge, here == there).all():
        raise ArithmeticError("a walk has left the graph's edges")


def _seconds(call: Call, device: torch.device) -> float:
    start = time.perf_counter()
    call()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start
