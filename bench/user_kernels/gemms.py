"""The problems of gemms.cpp."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from bench.case import Result
from bench.user_kernels.problem import Inputs, Launch, Problem, cdiv

_SKINNY = [(16, 64, 128, 4, 4), (16, 32, 128, 2, 4), (16, 128, 128, 4, 3), (16, 64, 128, 4, 6)]
_LARGE = [(128, 128, 64, 4, 3), (128, 128, 64, 8, 3), (128, 256, 64, 8, 4), (256, 128, 64, 8, 4)]


def _sizes(make: Inputs, skinny: bool = False) -> tuple[int, int, int]:
    return (
        make.pick((16, 14336, 4096), (16, 4096, 1024))
        if skinny
        else make.pick((4000, 4096, 4096), (500, 1024, 1024))
    )


def _tiled(
    kernel: str,
    sizes: tuple[int, int, int],
    inputs: tuple[Tensor, ...],
    formula: Callable[..., Result],
    configurations: list[tuple[int, ...]] | None = None,
) -> Problem:
    m, n, _ = sizes
    return Problem(
        kernel,
        inputs,
        formula,
        lambda *tile: Launch((cdiv(m, tile[0]), n // tile[1]), (*sizes, *tile)),
        configurations or (_SKINNY if m <= 16 else _LARGE),
    )


def _skinny(make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make, skinny=True)
    return _tiled("linear", sizes, (make.normal(m, k), make.normal(n, k)), lambda x, w: x @ w.T)


def _tf32(make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make)
    inputs = make.normal(m, k, dtype=torch.float32), make.normal(n, k, dtype=torch.float32)
    return _tiled(
        "tf32_linear",
        sizes,
        inputs,
        lambda x, w: x @ w.T,
        [(128, 128, 32, 4, 3), (128, 256, 32, 8, 4), (128, 128, 32, 8, 3)],
    )


def _swiglu(make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make)
    return _tiled(
        "swiglu",
        sizes,
        (make.normal(m, k, scale=k**-0.5), make.normal(n, k), make.normal(n, k)),
        lambda x, gate, up: torch.nn.functional.silu(x @ gate.T) * (x @ up.T),
        [(128, 128, 64, 8, 4), (128, 64, 64, 4, 3), (128, 64, 64, 8, 3)],
    )


def _int8_weights(skinny: bool, make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make, skinny)
    inputs = make.normal(m, k), make.integers(-128, 128, n, k, dtype=torch.int8), make.positive(n)
    return _tiled("int8_weights", sizes, inputs, lambda x, w, scales: x @ w.to(x.dtype).T * scales)


def _int4_weights(skinny: bool, make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make, skinny)

    def formula(x: Tensor, w: Tensor, scales: Tensor) -> Tensor:
        weights = torch.stack((w & 15, w >> 4), 2).view(n, -1, 128).to(x.dtype) - 8
        return x @ (weights * scales.T[..., None]).view(n, k).T

    weights = make.integers(0, 256, n, k // 2, dtype=torch.uint8)
    return _tiled(
        "int4_weights",
        sizes,
        (make.normal(m, k), weights, make.positive(k // 128, n, dtype=make.dtype)),
        formula,
    )


def _int8(make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make)
    return _tiled(
        "int8_gemm",
        sizes,
        (
            *(make.integers(-128, 128, rows, k, dtype=torch.int8) for rows in (m, n)),
            make.positive(m),
            make.positive(n),
        ),
        lambda x, w, row_scales, scales: x.float() @ w.float().T * row_scales[:, None] * scales,
        [(128, 128, 128, 4, 3), (128, 256, 128, 8, 4), (128, 128, 128, 8, 3)],
    )


def _fp8(make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make)

    def formula(x: Tensor, w: Tensor, row_scales: Tensor, scales: Tensor) -> Tensor:
        left = x.float().view(m, -1, 128) * row_scales.T[..., None]
        right = w.float().view(n // 128, 128, k // 128, 128) * scales[:, None, :, None]
        return left.view(m, k) @ right.view(n, k).T

    operands = (make.normal(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
    inputs = *operands, make.positive(k // 128, m), make.positive(n // 128, k // 128)
    return _tiled("fp8_gemm", sizes, inputs, formula, [(128, 128, 8, 4), (64, 128, 4, 3), (64, 128, 4, 4)])


def _grouped(make: Inputs) -> Problem:
    groups, m, n, k = make.pick((32, 30000, 2048, 2048), (8, 2000, 512, 512))
    ends = [0, *make.integers(0, m, groups - 1).sort().values.tolist(), m]

    def launch(rows: int, columns: int, depth: int) -> Launch:
        tiles = [
            (g, first, ends[g + 1]) for g in range(groups) for first in range(ends[g], ends[g + 1], rows)
        ]
        table = torch.tensor(tiles, dtype=torch.int32, device=make.random.device)
        return Launch((n // columns, len(tiles)), (n, k, rows, columns, depth), (table,))

    return Problem(
        "grouped_gemm",
        (make.normal(m, k), make.normal(groups, k, n)),
        lambda x, w: torch.cat([x[ends[g] : ends[g + 1]] @ w[g] for g in range(groups)]),
        launch,
        _LARGE,
    )


def _gather(make: Inputs) -> Problem:
    m, n, k = sizes = _sizes(make)
    inputs = make.normal(4 * m, k), make.integers(0, 4 * m, m), make.normal(n, k)
    return _tiled("gather_gemm", sizes, inputs, lambda x, index, w: x[index] @ w.T)


def _sparse_convolution(make: Inputs) -> Problem:
    m, taps, width = make.pick(200_000, 10_000), 27, 64
    return Problem(
        "sparse_convolution",
        (
            make.normal(m, width),
            make.integers(-m // 2, m, taps, m).clamp(min=-1),
            make.normal(taps, width, width),
        ),
        lambda x, neighbours, w: (
            (x[neighbours.T] * (neighbours.T[..., None] >= 0)).flatten(1) @ w.flatten(0, 1)
        ),
        lambda rows: Launch((cdiv(m, rows),), (m, taps, width, width, rows)),
        [(128, 4, 3), (64, 4, 3), (128, 8, 4)],
    )


PROBLEMS: dict[str, Callable[[Inputs], Problem]] = {
    "linear/skinny": _skinny,
    "tf32_linear": _tf32,
    "swiglu": _swiglu,
    "int8_weights/skinny": partial(_int8_weights, True),
    "int8_weights": partial(_int8_weights, False),
    "int4_weights/skinny": partial(_int4_weights, True),
    "int4_weights": partial(_int4_weights, False),
    "int8_gemm": _int8,
    "fp8_gemm": _fp8,
    "grouped_gemm": _grouped,
    "gather_gemm": _gather,
    "sparse_convolution": _sparse_convolution,
}
