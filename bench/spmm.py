"""The suites of spmm_atomic: on an edge list, and on a Graph."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch

from bench import graphs, peers, reference, timing
from bench.bridge import TilewrightError
from bench.case import FLAT, OPERATOR, Call, Case, Contender
from bench.context import Context
from bench.graphs import Graph, Recipe

# Each yields the cases of a graph, which it gets a name and a loader for, at one width.
Cases = Callable[[Context, str, Callable[[], Graph], int], Iterator[Case]]

ODD_WIDTHS = (1, 7, 100, 602)
BUILT = (
    Recipe("skew-1M", 74_000, 1_000_000, 0.7),
    graphs.SKEW_170K,
    Recipe("skew-10M", 740_000, 10**7, 0.7),
    graphs.Communities("communities-1M", 51_000, 10**6, 1500, 0.15),
    graphs.Communities("communities-10M", 510_000, 10**7, 1500, 0.15),
)
HALVED = (graphs.DENSE_233K, graphs.LARGE_2M)
HALVED_WIDTHS = (64, 128)
IDS = ("natural", "arbitrary")


def on_edges(context: Context, name: str, load: Callable[[], Graph], width: int) -> Iterator[Case]:
    label = f"{name}/{width}"
    orders = [order for order in ("sorted", "shuffled") if context.wants(label, order)]
    if not orders:
        return
    x, out = _features(context, label, load(), width)
    expected = reference.spmm(load(), x)
    for order in orders:
        graph = load().sorted() if order == "sorted" else load().shuffled(context.random(f"{name} order"))
        flat = partial(context.bridge.flat_spmm, graph, x, out)
        contenders = [
            Contender(OPERATOR, partial(context.bridge.spmm_atomic, graph, x, out)),
            *(Contender(FLAT, partial(flat, n, context.warps), f"XBLOCK {n}") for n in context.xblocks),
            *(peers.csr_spmm(context.bridge, graph, x, out) if order == "sorted" else ()),
            *peers.spmm(graph, x, out),
        ]
        yield _case(label, order, contenders, expected, graph, x, graph.edge_index.nbytes)


def on_graph(context: Context, name: str, load: Callable[[], Graph], width: int) -> Iterator[Case]:
    """The Graph and the peer's CSR matrix are both built outside the timed call, from sorted edges."""
    label = f"{name}/{width}"
    for group in ("plain", "weighted"):
        if not context.wants(label, group):
            continue
        weights = context.normal(f"{name} weights", (load().num_edges,)) if group == "weighted" else None
        yield _graph_case(context, label, group, replace(load(), weights=weights).sorted(), width)


def standard(cases: Cases, context: Context) -> Iterator[Case]:
    for recipe in graphs.STANDARD[context.device.type]:
        yield from _synthetic(cases, context, recipe, graphs.STANDARD_WIDTHS)


def odd_widths(cases: Cases, context: Context) -> Iterator[Case]:
    for width in ODD_WIDTHS:
        is_slow = width > 128 and context.device.type == "cpu"  # the peers would take minutes
        yield from _synthetic(cases, context, graphs.SKEW_17K if is_slow else graphs.SKEW_170K, [width])


def structured(context: Context) -> Iterator[Case]:
    """On a Graph. The peer's CSR has the same ids."""
    for recipe, ids in itertools.product(graphs.STRUCTURED[context.device.type], IDS):
        widths = [width for width in graphs.STRUCTURED_WIDTHS if context.wants(f"{recipe.name}/{width}", ids)]
        if not widths:
            continue
        graph = recipe.generate(context.random(recipe.name))
        graph = (graph.relabelled(context.random("ids")) if ids == "arbitrary" else graph).sorted()
        for width in widths:
            yield _graph_case(context, f"{recipe.name}/{width}", ids, graph, width)


def halves(context: Context) -> Iterator[Case]:
    """A Graph with bf16, beside the same with f32."""
    for recipe, width in itertools.product(HALVED if context.device.type == "cuda" else (), HALVED_WIDTHS):
        if context.wants(label := f"{recipe.name}/{width}", "bf16"):
            graph = recipe.generate(context.random(recipe.name)).sorted()
            x, out = (rows.bfloat16() for rows in _features(context, label, graph, width))
            contenders = [
                Contender(OPERATOR, partial(context.bridge.spmm_on_graph, graph, x, out)),
                Contender(
                    "Ours in f32", partial(context.bridge.spmm_on_graph, graph, x.float(), out.float())
                ),
            ]
            yield _case(label, "bf16", contenders, reference.spmm(graph, x), graph, x, 4 * graph.num_edges)


def real(cases: Cases, context: Context) -> Iterator[Case]:
    for path in context.graph_files():
        load = functools.cache(partial(context.read_graph, path))
        try:
            for width in graphs.STANDARD_WIDTHS:
                yield from cases(context, path.name, load, width)
        except TilewrightError as error:
            context.note(f"{path.name} was left out: {error}")


def building(context: Context) -> str:
    """What a Graph costs to build from shuffled edges, with arbitrary ids."""
    lines = [
        "| Graph | Edges | Building | For an edge | Peak bytes for an edge | Calls at 128 features |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for recipe in BUILT:
        graph = recipe.generate(context.random(recipe.name)).relabelled(context.random("ids"))
        nodes = (graph.num_sources, graph.num_targets)
        seconds = _wall_seconds(
            context, context.bridge.operator("graph", [graph.edge_index], [], numbers=nodes)
        )
        peak = context.bridge.peak_bytes
        use = context.bridge.spmm_on_graph(graph, *_features(context, recipe.name, graph, 128))
        lines.append(
            f"| {recipe.name} | {recipe.edges:,} | {seconds * 1e3:.3g} ms "
            f"| {seconds / recipe.edges * 1e9:.3g} ns | {peak / recipe.edges:.0f} "
            f"| {seconds / _wall_seconds(context, use):.1f} |"
        )
    return "\n".join(lines) + "\n"


def _graph_case(context: Context, label: str, group: str, graph: Graph, width: int) -> Case:
    x, out = _features(context, label, graph, width)
    ours = Contender(OPERATOR, partial(context.bridge.spmm_on_graph, graph, x, out))
    weight_bytes = 0 if graph.weights is None else graph.weights.nbytes
    matrix_bytes = 4 * (graph.num_targets + graph.num_edges) + weight_bytes
    contenders = [ours, *peers.csr_spmm(context.bridge, graph, x, out)]
    return _case(label, group, contenders, reference.spmm(graph, x), graph, x, matrix_bytes)


def _wall_seconds(context: Context, call: Call) -> float:
    clock = (timing.WallClock if context.device.type == "cuda" else timing.HostClock)(call)
    return statistics.median(clock.sample(1)[0] for _ in range(timing.ROUNDS))


def _synthetic(cases: Cases, context: Context, recipe: Recipe, widths: Iterable[int]) -> Iterator[Case]:
    """A graph that no wanted case uses is never generated."""
    load = functools.cache(lambda: recipe.generate(context.random(recipe.name)))
    for width in widths:
        yield from cases(context, recipe.name, load, width)


def _features(context: Context, label: str, graph: Graph, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    x = context.normal(label, (graph.num_sources, width))
    return x, x.new_empty(graph.num_targets, width)


def _case(
    label: str,
    group: str,
    contenders: list[Contender],
    expected: torch.Tensor,
    graph: Graph,
    x: torch.Tensor,
    edge_bytes: int,
) -> Case:
    fixed = edge_bytes + graph.num_targets * x[0].nbytes
    traffic = fixed + graph.num_edges * x[0].nbytes
    read_rows = len(graph.edge_index[0].unique())
    return Case(label, group, contenders, expected, traffic, least_traffic=fixed + read_rows * x[0].nbytes)
