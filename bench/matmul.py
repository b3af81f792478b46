"""The suites of matrix products."""

import itertools
from collections.abc import Iterator
from functools import partial

import torch

from bench.case import OPERATOR, Call, Case, Contender, SkipError
from bench.context import Context

# Groups, rows, and K = N.
SEGMENTS = ((16, 4_000, 64), (128, 100_000, 128), (64, 1_000_000, 256), (8, 32_768, 4096))
OTHER_SEGMENTS = ((46, 30_000, 100), (1000, 200_000, 32), (20, 50_000, 602))
TYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
# M, N and K: large, ragged and skinny.
TUTORIAL_SIZES = {
    "cuda": ((4096, 4096, 4096), (2000, 5120, 13824), (256, 8192, 8192)),
    "cpu": ((1024, 1024, 1024),),
}


def label_of(sizes: tuple[int, int, int]) -> str:
    return "x".join(map(str, sizes))


def segment_matmul(context: Context) -> Iterator[Case]:
    """Segments end at random places. Tilewright and the loop write into a warm buffer."""
    on_gpu = context.device.type == "cuda"
    for name, dtype in TYPES.items():
        for sizes in (*(SEGMENTS if on_gpu else SEGMENTS[:2]), *OTHER_SEGMENTS):
            group = name if sizes in SEGMENTS else f"{name}, other sizes"
            if (on_gpu or name == "f32") and context.wants(label_of(sizes), group):
                yield _segment_case(context, sizes, group, dtype)


def _segment_case(context: Context, sizes: tuple[int, int, int], group: str, dtype: torch.dtype) -> Case:
    (groups, rows, width), label = sizes, label_of(sizes)
    cuts = torch.randint(rows, (groups + 1,), generator=context.random(f"{label} ptr"), device=context.device)
    cuts[:2] = cuts.new_tensor([0, rows])
    ptr = cuts.sort().values
    x = context.normal(label, (rows, width), dtype)
    other = context.normal(f"{label} other", (groups, width, width), dtype)
    out = torch.empty_like(x)
    bounds = list(itertools.pairwise(ptr.tolist()))
    contenders = [
        Contender(OPERATOR, partial(context.bridge.writing, "segment_matmul", out, x, ptr, other)),
        Contender("PyTorch", partial(_grouped_mm, x, ptr, other)),
        Contender("Loop", partial(_loop, x, bounds, other, out)),
    ]
    expected = torch.cat([x[a:b].double() @ w.double() for (a, b), w in zip(bounds, other, strict=True)])
    return Case(label, group, contenders, expected, 2 * x.nbytes, by_wall=True)


def _grouped_mm(x: torch.Tensor, ptr: torch.Tensor, other: torch.Tensor) -> Call:
    if x[0].nbytes % 16 != 0:
        raise SkipError("torch._grouped_mm needs rows of a multiple of 16 bytes")
    return partial(torch._grouped_mm, x, other, ptr[1:].int())


def _loop(x: torch.Tensor, bounds: list[tuple[int, int]], other: torch.Tensor, out: torch.Tensor) -> Call:
    products = [(x[a:b], w, out[a:b]) for (a, b), w in zip(bounds, other, strict=True)]

    def call() -> torch.Tensor:
        for rows, weights, result in products:
            torch.mm(rows, weights, out=result)
        return out

    return call


def matmul(context: Context) -> Iterator[Case]:
    """The tutorial, beside the same kernel in Triton with the same choices of tiles, and beside torch.mm."""
    for sizes in TUTORIAL_SIZES[context.device.type]:
        if context.wants(label_of(sizes), "bf16"):
            yield _tutorial_case(context, *sizes)


def _tutorial_case(context: Context, m: int, n: int, k: int) -> Case:
    label = label_of((m, n, k))
    a, b = (
        context.normal(label, (m, k), torch.bfloat16),
        context.normal(f"{label} right", (k, n), torch.bfloat16),
    )
    out = a.new_empty(m, n)
    contenders = [
        Contender(OPERATOR, partial(context.bridge.writing, "matmul", out, a, b)),
        Contender("PyTorch", partial(partial, torch.mm, a, b, out=out)),
    ]
    if a.is_cuda:
        contenders += [
            Contender(
                "Triton",
                partial(_triton, a, b, out, tile, warps, stages),
                f"{label_of(tile)}, {stages} stages",
            )
            for tile, warps, stages in (
                ((128, 128, 32), 8, 3),
                ((128, 128, 64), 4, 3),
                ((128, 256, 64), 8, 3),
                ((128, 256, 64), 8, 4),
            )
        ]
    return Case(label, "bf16", contenders, a.double() @ b.double(), a.nbytes + b.nbytes + out.nbytes)


def _triton(
    a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, tile: tuple[int, int, int], warps: int, stages: int
) -> Call:
    from bench import triton_kernels

    return triton_kernels.matmul(a, b, out, tile, warps, stages)
