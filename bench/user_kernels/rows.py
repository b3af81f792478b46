"""The problems of rows.cpp."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.user_kernels.problem import Inputs, Launch, Problem

_EPSILON = 1e-6
_LONG_ROWS = [(4096, 8, 3), (8192, 16, 3), (32768, 32, 1), (2048, 4, 3)]


def _inverse_rms(x: Tensor) -> Tensor:
    return (x.square().mean(1, keepdim=True) + _EPSILON).rsqrt()


def _cross_entropy(make: Inputs) -> Problem:
    rows, n = make.pick((4096, 32000), (256, 32000))

    def formula(logits: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        logs = logits.log_softmax(1)
        return -logs.gather(1, labels[:, None])[:, 0], logs.exp() - (
            torch.arange(n, device=labels.device) == labels[:, None]
        ).to(logs.dtype)

    inputs = make.normal(rows, n, scale=3), make.integers(0, n, rows, dtype=torch.int64)
    return Problem("cross_entropy", inputs, formula, lambda size: Launch((rows,), (n, size)), _LONG_ROWS)


def _kl_divergence(make: Inputs) -> Problem:
    rows, n = make.pick((4096, 32000), (256, 32000))
    return Problem(
        "kl_divergence",
        tuple(make.normal(rows, n).log_softmax(1) for _ in range(2)),
        lambda student, teacher: ((teacher.exp() * (teacher - student)).sum(1), -teacher.exp()),
        lambda size: Launch((rows,), (n, size)),
        _LONG_ROWS,
    )


def _add_rms_norm(make: Inputs) -> Problem:
    rows, n = make.pick(16384, 1024), 5120
    return Problem(
        "add_rms_norm",
        (make.normal(rows, n), make.normal(rows, n), make.normal(n)),
        lambda x, residual, weight: (x + residual, (x + residual) * _inverse_rms(x + residual) * weight),
        lambda: Launch((rows,), (n, 8192)),
        [(4, 1), (8, 1), (16, 1)],
    )


def _rms_norm_backward(make: Inputs) -> Problem:
    rows, n, share = make.pick(16384, 1024), 4096, 32

    def formula(x: Tensor, weight: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
        normal = x * _inverse_rms(x)
        x_grad = (grad * weight - normal * (grad * weight * normal).mean(1, keepdim=True)) * _inverse_rms(x)
        return (grad * normal).view(-1, share, n).sum(1), x_grad

    inputs = make.normal(rows, n), make.normal(n), make.normal(rows, n)
    return Problem(
        "rms_norm_backward",
        inputs,
        formula,
        lambda: Launch((rows // share,), (n, share, n)),
        [(4, 1), (8, 1), (8, 3), (16, 3)],
    )


def _layer_norm_backward(make: Inputs) -> Problem:
    rows, n = make.pick(65536, 4096), 768

    def formula(x: Tensor, weight: Tensor, grad: Tensor) -> Tensor:
        centred, slope = x - x.mean(1, keepdim=True), grad * weight
        normal = centred * _inverse_rms(centred)
        return (
            slope - slope.mean(1, keepdim=True) - normal * (slope * normal).mean(1, keepdim=True)
        ) * _inverse_rms(centred)

    inputs = make.normal(rows, n), make.normal(n), make.normal(rows, n)
    return Problem(
        "layer_norm_backward",
        inputs,
        formula,
        lambda own: Launch((rows // own,), (n, own, 1024)),
        [(1, 1, 1), (1, 4, 1), (4, 4, 1), (2, 4, 1)],
    )


def _linear_recurrence(make: Inputs) -> Problem:
    batch, length, width = make.pick((8, 4096, 2048), (2, 1024, 1024))

    def formula(gates: Tensor, x: Tensor) -> Tensor:
        """By doubling."""
        for shift in (1 << bit for bit in range(length.bit_length() - 1)):
            x = torch.cat((x[:, :shift], gates[:, shift:] * x[:, :-shift] + x[:, shift:]), 1)
            gates = torch.cat((gates[:, :shift], gates[:, shift:] * gates[:, :-shift]), 1)
        return x

    return Problem(
        "linear_recurrence",
        (make.positive(batch, length, width, dtype=make.dtype), make.normal(batch, length, width)),
        formula,
        lambda steps, columns: Launch((width // columns, batch), (length, width, steps, columns)),
        [(32, 64, 4, 3), (64, 32, 4, 3), (64, 64, 8, 3), (16, 64, 1, 2)],
    )


def _cumulative_softmax(make: Inputs) -> Problem:
    rows, n = make.pick(65536, 4096), 1000
    return Problem(
        "cumulative_softmax",
        (make.normal(rows, n),),
        lambda logits: logits.softmax(1).cumsum(1),
        lambda own: Launch((rows // own,), (n, own, 1024)),
        [(1, 1, 1), (1, 4, 1), (4, 4, 1)],
    )


def _rotary(make: Inputs) -> Problem:
    tokens, heads, width = make.pick(16384, 1024), 32, 128
    angles = make.normal(tokens, 1, width // 2, dtype=torch.float32)

    def formula(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        even, odd = x[..., ::2], x[..., 1::2]
        return torch.stack((even * cosines - odd * sines, even * sines + odd * cosines), 3).flatten(2)

    inputs = make.normal(tokens, heads, width), angles.cos(), angles.sin()
    return Problem("rotary", inputs, formula, lambda: Launch((tokens,), (heads, width)), [(4, 1), (8, 1)])


PROBLEMS: dict[str, Callable[[Inputs], Problem]] = {
    "cross_entropy": _cross_entropy,
    "kl_divergence": _kl_divergence,
    "add_rms_norm": _add_rms_norm,
    "rms_norm_backward": _rms_norm_backward,
    "layer_norm_backward": _layer_norm_backward,
    "linear_recurrence": _linear_recurrence,
    "cumulative_softmax": _cumulative_softmax,
    "rotary": _rotary,
}
