"""PyG's own layers and models under `tilewright.fuse`, beside the same eager and compiled, by wall time."""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module, ReLU, Sequential

from bench import graphs, models
from bench.bridge import TilewrightError
from bench.case import COMPILED, OPERATOR, Call, Case, Contender, tensors_of
from bench.context import Context
from bench.message_formulas import CUTOFF, EDGE_FEATURES, GAUSSIANS, HEADS, WIDTH
from bench.messages import TOLERANCE, allowing_tf32
from bench.models import package

Compiler = Callable[[Any], Any] | None
# A layer, and the features of each of its arguments on edges.
Recipe = tuple[Callable[[], Module], tuple[tuple[int, ...], ...]]

ATOMS = {"cpu": graphs.UNIFORM_10K, "cuda": graphs.SKEW_170K}
INTERACTIONS = 3


def _recipes() -> dict[str, Recipe]:
    nn, schnet = package("torch_geometric.nn"), package("torch_geometric.nn.models.schnet")
    degrees = torch.ones(30, dtype=torch.int64)

    def mlp(features: int) -> Module:
        return Sequential(Linear(features, WIDTH), ReLU(), Linear(WIDTH, WIDTH))

    return {
        "GATv2Conv": (partial(nn.GATv2Conv, WIDTH, WIDTH // HEADS, HEADS), ()),
        "TransformerConv": (partial(nn.TransformerConv, WIDTH, WIDTH // HEADS, HEADS), ()),
        "ResGatedGraphConv": (partial(nn.ResGatedGraphConv, WIDTH, WIDTH), ()),
        "GINEConv": (lambda: nn.GINEConv(mlp(WIDTH), edge_dim=EDGE_FEATURES), ((EDGE_FEATURES,),)),
        "GENConv": (partial(nn.GENConv, WIDTH, WIDTH), ()),
        "EdgeConv": (lambda: nn.EdgeConv(mlp(2 * WIDTH)), ()),
        "PNAConv": (
            partial(nn.PNAConv, WIDTH, WIDTH, ["mean", "min", "max", "std"], ["identity"], degrees),
            (),
        ),
        "CFConv": (lambda: schnet.InteractionBlock(WIDTH, GAUSSIANS, WIDTH, CUTOFF).conv, ((), (GAUSSIANS,))),
    }


def _fused(model: Module) -> Any:
    return package("tilewright").fuse(model)


def _fused_and_compiled(model: Module) -> Any:
    return models.compiled(_fused(model))


def _case(
    context: Context, label: str, group: str, step: Callable[[Compiler], Call], compiles: bool = True
) -> Case:
    """Eager PyG gives the reference."""
    contenders = [Contender(OPERATOR, partial(step, _fused)), Contender("PyG", partial(step, None))]
    if compiles:
        contenders.append(
            Contender("Inductor", partial(step, partial(models.compiled, dynamic="batch" in group)))
        )
    expected = tuple(result.double() for result in tensors_of(step(None)()))
    return Case(label, group, contenders, expected, 0, True, rms_tolerance=TOLERANCE[context.device.type])


def _edges_for(compiler: Compiler, graph: graphs.Graph) -> Any:
    if compiler not in (_fused, _fused_and_compiled):
        return graph.edge_index
    return package("tilewright").Graph(graph.edge_index, graph.num_sources, graph.num_targets)


def _gradients(model: Module, *leaves: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    wanted = [*leaves, *model.parameters()]
    return lambda out, grad: torch.cat([x.flatten() for x in torch.autograd.grad(out, wanted, grad)])


def layers(context: Context) -> Iterator[Case]:
    """Forward and backward. Ours is given a Graph."""
    for recipe in (graphs.UNIFORM_10K, graphs.SKEW_170K):
        wanted = {
            name: own for name, own in _recipes().items() if context.wants(f"{recipe.name}/{name}", "layers")
        }
        if not wanted:
            continue
        graph = recipe.generate(context.random(recipe.name)).sorted()
        for name, own in wanted.items():
            step = partial(_layer_step, context, graph, own)
            case = _case(context, f"{recipe.name}/{name}", recipe.name, step)
            if case.is_cuda:  # where the host's time counts
                case.contenders.append(Contender(COMPILED, partial(step, _fused_and_compiled)))
            yield case


def _layer_step(context: Context, graph: graphs.Graph, recipe: Recipe, compiler: Compiler) -> Call:
    torch.manual_seed(0)
    layer = recipe[0]().to(context.device)
    x, grad = (context.normal(name, (graph.num_targets, WIDTH)) for name in ("x", "grad"))
    on_edges = [context.normal(f"edge {shape}", (graph.num_edges, *shape)) for shape in recipe[1]]
    forward, edges = compiler(layer) if compiler else layer, _edges_for(compiler, graph)
    backward = _gradients(layer, x.requires_grad_())

    def step() -> tuple[Tensor, Tensor]:
        with allowing_tf32():
            out = forward(x, edges, *on_edges)
            return out.detach(), backward(out, grad)

    return step


class Potential(Module):
    """SchNet's interactions, which give an energy and its forces."""

    def __init__(self) -> None:
        super().__init__()
        schnet = package("torch_geometric.nn.models.schnet")
        self.smearing = schnet.GaussianSmearing(0, CUTOFF, GAUSSIANS)
        block = schnet.InteractionBlock(WIDTH, GAUSSIANS, WIDTH, CUTOFF)
        self.blocks = torch.nn.ModuleList(copy.deepcopy(block) for _ in range(INTERACTIONS))

    def forward(self, h: Tensor, positions: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        distance = (positions[source] - positions[target]).norm(dim=-1)
        gaussians = self.smearing(distance)
        for block in self.blocks:
            h = h + block(h, edge_index, distance, gaussians)
        return -torch.autograd.grad(h.square().sum(), positions, create_graph=True)[0]


def forces(context: Context) -> Iterator[Case]:
    """torch.compile takes no second derivative."""
    recipe = ATOMS[context.device.type]
    if not context.wants(recipe.name, "forces"):
        return
    graph = recipe.generate(context.random(recipe.name)).sorted()
    graph = replace(graph, edge_index=graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]])
    h = context.normal("atoms", (graph.num_targets, WIDTH)) / 8
    positions, grad = (context.normal(name, (graph.num_targets, 3)) for name in ("positions", "grad"))

    def prepare(compiler: Compiler) -> Call:
        torch.manual_seed(0)
        model = Potential().to(context.device)
        forward, edges, backward = (
            compiler(model) if compiler else model,
            _edges_for(compiler, graph),
            _gradients(model),
        )

        def step() -> tuple[Tensor, Tensor]:
            with allowing_tf32():
                out = forward(h, positions.requires_grad_(), edges)
                return out.detach(), backward(out, grad)

        return step

    case = _case(context, recipe.name, "forces", prepare, compiles=False)
    yield case
    models.note_memory(context, f"{recipe.name} forces", case.contenders)


def steps(context: Context) -> Iterator[Case]:
    """Training steps on a plain edge_index, so that everyone adds loops and normalises in each."""
    for path, kind in itertools.product(context.graph_files(), models.KINDS):
        if not context.wants(path.name, f"{kind}, real"):
            continue
        try:
            graph = context.read_graph(path)
        except TilewrightError as error:
            context.note(f"{path.name} was left out: {error}")
            continue
        yield _case(context, f"{path.name}/{kind}", "real", partial(_whole_graph_step, context, graph, kind))
    batches = [models.sample(context, number) for number in range(models.BATCHES)]
    for kind in models.KINDS:
        if context.wants(label := f"{models.BATCHES} steps/{kind}", "mini-batches"):
            yield _case(
                context,
                label,
                "mini-batches",
                partial(models.epoch, context, batches, "torch_geometric", kind),
            )


def _whole_graph_step(context: Context, graph: graphs.Graph, kind: str, compiler: Compiler) -> Call:
    nodes = max(graph.num_sources, graph.num_targets)
    labels = torch.randint(WIDTH, (nodes,), generator=context.random("labels"), device=context.device)
    step = models.trainer(models.Model("torch_geometric", kind), context.device, compiler)
    return partial(
        step, labels, context.normal("features", (nodes, WIDTH)), [(graph.edge_index,)] * models.LAYERS
    )
