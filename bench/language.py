"""The suites that time the language itself: the tutorials, single operations, and device-wide collectives."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn import functional

from bench import peers
from bench.case import OPERATOR, Call, Case, Contender
from bench.context import Context

ROW_LENGTHS = (30, 1000, 4096)
# About this many elements in a tensor: one size that fits the last cache, and one that does not.
ELEMENTS = {"cpu": (400_000, 12_000_000), "cuda": (2_000_000, 50_000_000)}
# A superset of what the tutorials tune over.
TRITON_TILES = (512, 1024, 2048, 4096, 8192)
TRITON_WARPS = (2, 4, 8)

Formula = Callable[..., torch.Tensor]


def _add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x + y


def _softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, 1)


def _layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, x.shape[1:], weight, bias)


# Each with the ranks of its inputs.
TUTORIALS: dict[str, tuple[Formula, tuple[int, ...]]] = {
    "add": (_add, (2, 2)),
    "softmax": (_softmax, (2,)),
    "layer_norm": (_layer_norm, (2, 1, 1)),
}


# What each kernel of features.hpp computes.
FEATURES: dict[str, Formula] = {
    "argmax": lambda x: x.argmax(1, keepdim=True).to(x.dtype),
    "welford": lambda x: x.var(1, correction=0, keepdim=True) * x.shape[1],
    "cumsum": lambda x: x.cumsum(1),
    "cummax": lambda x: x.cummax(1).values,
    "sort": lambda x: x.sort(1).values,
    "gelu": functional.gelu,
    "rand": lambda x: torch.where(torch.rand_like(x) < 7, x, 0),
    "divide": lambda x: x + torch.arange(x.numel(), device=x.device).view(x.shape) % 7,
}
FEATURE_ELEMENTS = {"cpu": 1 << 20, "cuda": 1 << 24}
FEATURE_LENGTHS = (64, 1024)


def tutorials(context: Context) -> Iterator[Case]:
    for name in TUTORIALS:
        for elements in ELEMENTS[context.device.type]:
            for length in ROW_LENGTHS:
                shape = (elements // length, length)
                if context.wants(label := "x".join(map(str, shape)), name):
                    yield _tutorial_case(context, name, label, shape)


def features(context: Context) -> Iterator[Case]:
    for name, formula in FEATURES.items():
        for length in FEATURE_LENGTHS:
            if context.wants(label := f"{name}/{length}", "rows"):
                x = context.normal(label, (FEATURE_ELEMENTS[context.device.type] // length, length))
                expected = formula(x.double())
                out = x.new_empty(expected.shape)
                contenders = [
                    Contender(OPERATOR, partial(context.bridge.writing, "feature", out, name.encode(), x)),
                    *(
                        Contender(
                            "Triton", partial(_triton_feature, name, x, out, tile, warps), f"{tile}/{warps}"
                        )
                        for tile in ((1024, 4096) if x.is_cuda else ())
                        for warps in (4, 8)
                    ),
                    Contender("PyTorch", partial(_bound, formula, x)),
                ]
                yield Case(label, "rows", contenders, expected, x.nbytes + out.nbytes)


def collectives(context: Context) -> Iterator[Case]:
    for count in ELEMENTS[context.device.type]:
        if context.wants(label := f"{count} i64", "cumsum"):
            x = torch.randint(100, (count,), generator=context.random(label), device=context.device)
            out = torch.empty_like(x)
            contenders = [
                Contender(OPERATOR, partial(context.bridge.writing, "cumsum", out, x)),
                Contender("PyTorch", partial(_bound, torch.cumsum, x, 0, out=out)),
            ]
            yield Case(label, "cumsum", contenders, x.cpu().cumsum(0).to(x.device).double(), 2 * x.nbytes)
        for limit in (0, 170_000):
            if context.wants(label := f"{count} i64 below {limit}" if limit else f"{count} f32", "sort"):
                yield _sort_case(context, label, count, limit)


def _tutorial_case(context: Context, name: str, label: str, shape: tuple[int, int]) -> Case:
    formula, ranks = TUTORIALS[name]
    inputs = [context.normal(f"{label} {n}", shape[-rank:]) for n, rank in enumerate(ranks)]
    out = torch.empty_like(inputs[0])
    contenders = [Contender(OPERATOR, partial(context.bridge.writing, name, out, *inputs))]
    if out.is_cuda:
        tiles = {
            max(tile, 1 << (shape[1] - 1).bit_length()) if name != "add" else tile for tile in TRITON_TILES
        }
        contenders += [
            Contender("Triton", partial(_triton, name, inputs, out, tile, warps), f"{tile}/{warps}")
            for tile in sorted(tiles)
            for warps in TRITON_WARPS
        ]
    contenders += [
        Contender("Inductor", lambda: partial(peers.compiled(formula), *inputs), "allocating"),
        Contender("Inductor", lambda: partial(peers.compiled(_into), formula, out, *inputs), "in place"),
        Contender("PyTorch", partial(_bound, formula, *inputs)),
    ]
    expected = formula(*(tensor.double() for tensor in inputs))
    return Case(label, name, contenders, expected, sum(tensor.nbytes for tensor in (*inputs, out)))


def _sort_case(context: Context, label: str, count: int, limit: int) -> Case:
    """The indices of a stable sort."""
    if limit:
        keys = torch.randint(limit, (count,), generator=context.random(label), device=context.device)
    else:
        keys = context.normal(label, (count,))
    values, order = torch.empty_like(keys), torch.empty_like(keys, dtype=torch.int64)
    contenders = [
        Contender(OPERATOR, partial(context.bridge.writing, "sort", order, keys, limit)),
        Contender("PyTorch", lambda: lambda: torch.sort(keys, stable=True, out=(values, order))[1]),
    ]
    return Case(label, "sort", contenders, keys.argsort(stable=True).double(), 16 * order.nbytes)


def _bound(function: Formula, *arguments: object, **options: object) -> Call:
    return partial(function, *arguments, **options)


def _into(formula: Formula, out: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
    """Spares Inductor the page faults of a fresh output."""
    return out.copy_(formula(*inputs))


def _triton_feature(name: str, x: torch.Tensor, out: torch.Tensor, tile: int, warps: int) -> Call:
    from bench import triton_kernels

    return triton_kernels.feature(name, x, out, tile, warps)


def _triton(name: str, inputs: list[torch.Tensor], out: torch.Tensor, tile: int, warps: int) -> Call:
    from bench import triton_kernels

    return triton_kernels.tutorial(name, inputs, out, tile, warps)
