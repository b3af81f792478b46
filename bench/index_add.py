"""The suites of index_add."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch

from bench import graphs, peers, reference
from bench.case import OPERATOR, Call, Case, Contender
from bench.context import Context
from bench.models import package

SHAPES = (
    (64, 64), (256, 256), (1024, 1024), (4096, 4096), (1024, 65536), (268_435_456,),
    (10_000, 1), (10_000, 256), (10_000, 65536), (100, 1, 100), (100, 256, 100), (100, 65536, 100),
)  # fmt: skip
CPU_ELEMENTS = range(1_000_000, 70_000_001)

# A shape, a dimension, and what is unusual.
AWKWARD = (
    *(((200, 40999, 3), dim, "") for dim in range(3)),
    *(((4096, 2048), dim, twist) for twist in ("transposed", "repeated") for dim in range(2)),
)
ODD_SIZES = (
    ((100_003, 77), 0), ((4099, 1021), 0), ((1021, 4099), 1), ((1_000_003, 3), 0), ((3_000_017,), 0),
    ((37, 5003, 19), 1), ((301, 33, 257), 2),
)  # fmt: skip
REPEATS = 16
ROW_WIDTH = 128


def shapes_for(device: str) -> list[tuple[int, ...]]:
    return [shape for shape in SHAPES if device == "cuda" or math.prod(shape) in CPU_ELEMENTS]


def plain(context: Context) -> Iterator[Case]:
    """Along dimension 1, if there is one."""
    for group, dtype in (("f32", torch.float32), ("f16", torch.float16)):
        for shape in shapes_for(context.device.type):
            if context.wants(label := "x".join(map(str, shape)), group):
                yield _out_of_place(context, label, group, dtype, shape, min(1, len(shape) - 1))


def awkward(context: Context) -> Iterator[Case]:
    for shape, dim, twist in AWKWARD:
        if context.wants(label := f"{'x'.join(map(str, shape))} along {dim} {twist}".strip(), "f32"):
            yield _out_of_place(context, label, "f32", torch.float32, shape, dim, twist)


def from_python(context: Context) -> Iterator[Case]:
    """By wall time, with the result's allocation. As many entries as slices are drawn, so many repeat."""
    for shape, dim in ODD_SIZES:
        if not context.wants(label := f"{'x'.join(map(str, shape))} along {dim}", "f32"):
            continue
        index = torch.randint(
            shape[dim], (shape[dim],), generator=context.random(label), device=context.device
        )
        inputs = (
            context.normal(f"{label} input", shape),
            dim,
            index,
            context.normal(f"{label} source", shape),
        )
        contenders = [
            Contender(name, partial(_ready, partial(function, *inputs)))
            for name, function in (
                (OPERATOR, package("tilewright.ops").index_add),
                ("PyTorch", torch.index_add),
            )
        ]
        yield Case(label, "f32", contenders, reference.index_add(*inputs), 3 * inputs[0].nbytes, by_wall=True)


def rows(context: Context) -> Iterator[Case]:
    """In place, into zeros: a row for each edge of a graph, in the order of the targets."""
    recipe = graphs.SKEW_170K
    label = f"{recipe.name}/{ROW_WIDTH}"
    for group, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16)):
        if not context.wants(label, group):
            continue
        index = recipe.generate(context.random(recipe.name)).sorted().edge_index[1]
        source = context.normal(label, (recipe.edges, ROW_WIDTH), dtype)
        out = source.new_zeros(recipe.nodes, ROW_WIDTH)
        ours = partial(context.bridge.writing, "index_add_in_place", out, index, source)
        theirs = {
            "index_add_": partial(out.index_add_, 0, index, source),
            "scatter_add_": partial(out.scatter_add_, 0, index[:, None].expand_as(source), source),
        }
        contenders = [
            Contender(OPERATOR, partial(_from_zeros, out, ours)),
            # PyTorch may round 16-bit floats at each update, which no tolerance covers at a hub.
            *(
                Contender("PyTorch", partial(_from_zeros, out, partial(_ready, add)), name, group == "f32")
                for name, add in theirs.items()
            ),
        ]
        traffic = index.nbytes + source.nbytes + out.nbytes
        expected = reference.index_add(out, 0, index, source)
        yield Case(label, group, contenders, expected, traffic, least_traffic=traffic)


def _ready(call: Call) -> Call:
    return call


def _from_zeros(out: torch.Tensor, prepare: Callable[[], Call]) -> Call:
    add = prepare()

    def call() -> torch.Tensor:
        out.zero_()
        add()
        return out

    return call


def _out_of_place(
    context: Context,
    label: str,
    group: str,
    dtype: torch.dtype,
    shape: tuple[int, ...],
    dim: int,
    twist: str = "",
) -> Case:
    """The index is half as long as the dimension, and its entries are distinct unless they are `repeated`."""

    def normal(name: str, sizes: tuple[int, ...]) -> torch.Tensor:
        if twist == "transposed":
            return context.normal(f"{label} {name}", reversed(sizes), dtype).T
        return context.normal(f"{label} {name}", sizes, dtype)

    count = max(1, shape[dim] // 2)
    targets = torch.randperm(shape[dim], generator=context.random(f"{label} index"), device=context.device)
    index = targets[: count // REPEATS].repeat(REPEATS) if twist == "repeated" else targets[:count].clone()
    base, source = normal("input", shape), normal("source", (*shape[:dim], count, *shape[dim + 1 :]))
    inputs, out = (base, dim, index, source), base.new_empty(shape)
    ours = Contender(OPERATOR, partial(context.bridge.index_add, *inputs, out))
    traffic = base.nbytes + index.nbytes + source.nbytes + out.nbytes
    contenders = [ours, *peers.index_add(*inputs, out)]
    return Case(label, group, contenders, reference.index_add(*inputs), traffic, least_traffic=traffic)
