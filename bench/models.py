"""Whole training steps through the Python package, beside PyG's: forward, loss, backward and Adam."""

import importlib
import itertools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench import graphs, peers, reference, timing
from bench.bridge import TilewrightError
from bench.case import OPERATOR, Call, Case, Contender, tensors_of
from bench.context import Context

KINDS = ("GCN", "GraphSAGE", "GAT")
WIDTH, HEADS, LAYERS = 128, 8, 3
SEEDS, FANOUT, BATCHES = 512, 10, 8
TINY_CALL_TARGET = 12  # µs


def package(name: str) -> Any:
    peers.pyg()
    return importlib.import_module(name)


@dataclass(frozen=True)
class Batch:
    x: Tensor
    edges: list[Tensor]  # for each layer
    targets: list[int]  # of each layer: the first of its sources
    labels: Tensor


class Model(torch.nn.Module):
    """With `is_prepared`, its edges come with their self loops, and a GCN's with their weights."""

    def __init__(self, source: str, kind: str, is_prepared: bool = False) -> None:
        super().__init__()
        nn = package(f"{source}.nn")
        makers = {
            "GCN": partial(nn.GCNConv, WIDTH, WIDTH, normalize=not is_prepared),
            "GraphSAGE": partial(nn.SAGEConv, WIDTH, WIDTH),
            "GAT": partial(nn.GATConv, WIDTH, WIDTH // HEADS, HEADS, add_self_loops=not is_prepared),
        }
        torch.manual_seed(0)  # both packages then draw the same weights
        self.layers = torch.nn.ModuleList(makers[kind]() for _ in range(LAYERS))
        self.is_bipartite = kind != "GCN"

    def forward(self, x: Tensor, edges: list[tuple[Any, ...]], targets: list[int] | None = None) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = torch.nn.functional.elu(x) if number > 0 else x
            if targets is None:
                x = layer(x, *edges[number])
            elif self.is_bipartite:
                x = layer((x, x[: targets[number]]), *edges[number])
            else:
                x = layer(x, *edges[number])[: targets[number]]
        return x


def trainer(
    model: Model, device: torch.device, compiler: Callable[[Any], Any] | None = None
) -> Callable[..., tuple[Tensor, Tensor]]:
    """A step gives the scores and all gradients. Its learning rate is 0, so that each can be checked."""
    model = model.to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0, fused=True)
    forward = compiler(model) if compiler else model

    def step(labels: Tensor, *inputs: Any) -> tuple[Tensor, Tensor]:
        optimizer.zero_grad()
        scores = forward(*inputs)
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        return scores.detach(), torch.cat([parameter.grad.flatten() for parameter in model.parameters()])

    return step


def _adjacency(edges: Tensor, weights: Tensor | None, shape: tuple[int, int]) -> Tensor:
    values = edges.new_ones(edges.shape[1], dtype=torch.float32) if weights is None else weights
    return torch.sparse_coo_tensor(edges.flip(0), values, shape, check_invariants=False).to_sparse_csr()


def _case(label: str, kind: str, contenders: list[Contender]) -> Case:
    eager = next(contender for contender in contenders if contender.name == "PyG")
    return Case(
        label, kind, contenders, tuple(t.double() for t in tensors_of(eager.prepare()())), 0, by_wall=True
    )


def models(context: Context) -> Iterator[Case]:
    """On a whole graph, without duplicate edges. Everyone prepares it outside the timed call."""
    loaders = [
        (graphs.SKEW_170K.name, "", partial(graphs.SKEW_170K.generate, context.random(graphs.SKEW_170K.name)))
    ]
    loaders += [(path.name, ", real", partial(context.read_graph, path)) for path in context.graph_files()]
    for (name, suffix, load), kind in itertools.product(loaders, KINDS):
        if not context.wants(name, kind + suffix):
            continue
        try:
            graph = load()
        except TilewrightError as error:
            context.note(f"{name} was left out: {error}")
            continue
        contenders = _whole_graph_contenders(context, kind, graph, compiles_ours=not suffix)
        yield _case(name, kind + suffix, contenders)
        if kind + suffix == "GAT":
            note_memory(context, f"{name} {kind}", contenders)


def _whole_graph_contenders(
    context: Context, kind: str, graph: graphs.Graph, compiles_ours: bool
) -> list[Contender]:
    nodes = max(graph.num_sources, graph.num_targets)
    keys = (graph.edge_index[1] * nodes + graph.edge_index[0]).unique()
    edges = torch.stack([keys % nodes, keys // nodes])
    x = context.normal("features", (nodes, WIDTH))
    labels = torch.randint(WIDTH, (nodes,), generator=context.random("labels"), device=context.device)

    def ours(compiler: Callable[[Any], Any] | None) -> Call:
        prepared = package("tilewright").Graph(edges, nodes, nodes)
        return partial(
            trainer(Model("tilewright", kind), context.device, compiler), labels, x, [(prepared,)] * LAYERS
        )

    def theirs(compiler: Callable[[Any], Any] | None, is_sparse: bool = False) -> Call:
        own, weights = edges, None
        if kind != "GraphSAGE":
            own, weights = package("torch_geometric.nn.conv.gcn_conv").gcn_norm(edges, num_nodes=nodes)
            own, weights = peers.pyg().sort_edge_index(own, weights, nodes, sort_by_row=False)
        prepared = (
            (_adjacency(own, weights, (nodes, nodes)),)
            if is_sparse
            else (own, weights)
            if kind == "GCN"
            else (own,)
        )
        return partial(
            trainer(Model("torch_geometric", kind, True), context.device, compiler),
            labels,
            x,
            [prepared] * LAYERS,
        )

    return [
        Contender(OPERATOR, partial(ours, None), "eager"),
        *([Contender(OPERATOR, partial(ours, compiled), "compiled")] if compiles_ours else []),
        Contender("PyG", partial(theirs, None)),
        Contender("Inductor", partial(theirs, compiled)),
        Contender("Sparse", partial(theirs, None, True)),
    ]


def compiled(model: Model, dynamic: bool = False) -> Any:
    peers.configure_compiler()
    return torch.compile(model, dynamic=dynamic)


def note_memory(context: Context, case: str, contenders: list[Contender]) -> None:
    peaks = []
    for contender in contenders:
        if contender.name in (OPERATOR, *context.peers):
            (call := contender.prepare())()
            peaks.append(
                f"{contender.name} {contender.variant}".strip() + f" {reference.peak_bytes(call) / 1e6:,.0f}"
            )
    context.note(f"Peak MB of a step, {case}: {', '.join(peaks)}")


def sample(context: Context, number: int) -> Batch:
    """Shaped like sampled neighbourhoods, with sizes of its own and shuffled edges without duplicates."""
    random = context.random(f"batch {number}")
    draw = partial(torch.randint, generator=random, device=context.device)
    sizes = [SEEDS - int(draw(SEEDS // 8, ()))]
    edges: list[Tensor] = []
    for _ in range(LAYERS):
        targets = sizes[0]
        sizes.insert(0, sources := targets * FANOUT // 2 + int(draw(targets, ())))
        keys = draw(sources * targets, (targets * FANOUT,)).unique()
        keys = keys[keys % sources != keys // sources]
        keys = keys[torch.randperm(len(keys), generator=random, device=context.device)]
        edges.insert(0, torch.stack([keys % sources, keys // sources]))
    return Batch(
        context.normal(f"batch {number} x", (sizes[0], WIDTH)), edges, sizes[1:], draw(WIDTH, (sizes[-1],))
    )


def epoch(
    context: Context,
    batches: list[Batch],
    source: str,
    kind: str,
    compiler: Callable[[Any], Any] | None = None,
    is_sparse: bool = False,
) -> Call:
    step = trainer(Model(source, kind), context.device, compiler)

    def train_on(batch: Batch) -> tuple[Tensor, Tensor]:
        edges = batch.edges
        if is_sparse:
            sources = [len(batch.x), *batch.targets[:-1]]
            rows = sources if kind == "GCN" else batch.targets
            edges = [_adjacency(own, None, (m, n)) for own, m, n in zip(edges, rows, sources, strict=True)]
        return step(batch.labels, batch.x, [(own,) for own in edges], batch.targets)

    return lambda: list(map(train_on, batches))[-1]


def minibatch(context: Context) -> Iterator[Case]:
    """A call takes a step on each of several batches, with all preparation timed."""
    stats = package("tilewright").compile_stats
    batches = [sample(context, number) for number in range(BATCHES)]
    for kind in KINDS:
        if not context.wants(label := f"{BATCHES} steps", kind):
            continue
        train = partial(epoch, context, batches)
        contenders = [
            Contender(OPERATOR, partial(train, "tilewright", kind)),
            Contender("PyG", partial(train, "torch_geometric", kind)),
            Contender("Inductor", partial(train, "torch_geometric", kind, partial(compiled, dynamic=True))),
            Contender("Sparse", partial(train, "torch_geometric", kind, is_sparse=True)),
        ]
        yield _case(label, kind, contenders)
        before = sum(stats())
        epoch(context, [sample(context, BATCHES + n) for n in range(2 * BATCHES)], "tilewright", kind)()
        context.note(f"{kind} needed {sum(stats()) - before} more kernels for {2 * BATCHES} further batches")


def tiny_calls(context: Context) -> str:
    """The wall time of calls in a row, without gradients."""
    ops = package("tilewright").ops
    x, source = context.normal("tiny", (2, 16, 32))
    edges = torch.randint(16, (2, 16), generator=context.random("tiny edges"), device=context.device)
    index = edges[0]
    calls: dict[str, tuple[Call, Call]] = {
        "index_select": (partial(ops.index_select, x, 0, index), partial(torch.index_select, x, 0, index)),
        "index_add_": (partial(ops.index_add_, x, 0, index, source), partial(x.index_add_, 0, index, source)),
        "spmm_atomic": (
            partial(ops.spmm_atomic, edges, x),
            lambda: torch.zeros_like(x).index_add_(0, edges[1], x[edges[0]]),
        ),
    }
    lines = ["| Call | Tilewright | PyTorch | Target |", "|---|--:|--:|---|"]
    for name, pair in calls.items():
        clocks = [(timing.WallClock if x.is_cuda else timing.HostClock)(call) for call in pair]
        rounds = [[statistics.median(clock.sample(500)) * 1e6 for clock in clocks] for _ in range(21)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        verdict = f"at most {TINY_CALL_TARGET} µs: {'met' if ours <= TINY_CALL_TARGET else 'missed'}"
        lines.append(f"| `{name}` | {ours:.1f} µs | {theirs:.1f} µs | {verdict if x.is_cuda else ''} |")
    return "\n".join(lines) + "\n"
