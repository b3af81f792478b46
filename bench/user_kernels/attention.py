"""The problems of attention.cpp."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.user_kernels.problem import Inputs, Launch, Problem


def _scores(q: Tensor, k: Tensor, causal: bool) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return scores + torch.full_like(scores[0], -math.inf).triu(1) if causal else scores


def _forward(width: int, causal: bool, make: Inputs) -> Problem:
    heads, length = make.pick((64, 4096), (4, 1024))

    def library(*qkv: Tensor) -> Tensor:
        with sdpa_kernel(make.pick(SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION)):
            return torch.nn.functional.scaled_dot_product_attention(
                *(x[None] for x in qkv), is_causal=causal
            )[0]

    return Problem(
        "attention",
        tuple(make.normal(heads, length, width) for _ in range(3)),
        lambda q, k, v: _scores(q, k, causal).softmax(2) @ v,
        lambda rows, columns: Launch((length // rows, heads), (length, width, causal, rows, columns)),
        [
            (128, 64, 8, 3),
            (128, 128, 8, 3),
            (128, 128, 8, 2),
            (64, 64, 4, 2),
            (64, 128, 4, 2),
            (128, 64, 4, 2),
        ],
        library,
    )


def _backward(kernel: str, width: int, make: Inputs) -> Problem:
    heads, length = make.pick((32, 4096), (4, 1024))
    q, k, v, grad = (make.normal(heads, length, width) for _ in range(4))
    scores = _scores(q.float(), k.float(), True)
    delta = (scores.softmax(2) @ v.float() * grad).sum(2)

    def formula(
        q: Tensor, k: Tensor, v: Tensor, grad: Tensor, sums: Tensor, delta: Tensor
    ) -> tuple[Tensor, ...]:
        weights = (_scores(q, k, True) - sums[..., None] * math.log(2)).exp()
        slopes = weights * (grad @ v.mT - delta[..., None]) * width**-0.5
        return (slopes @ k,) if kernel == "attention_dq" else (slopes.mT @ q, weights.mT @ grad)

    return Problem(
        kernel,
        (q, k, v, grad, scores.logsumexp(2) / math.log(2), delta),
        formula,
        lambda own, other: Launch((length // own, heads), (length, width, own, other)),
        [(64, 64, 4, 2), (128, 64, 8, 3), (64, 32, 4, 3), (128, 32, 8, 3)],
    )


def _decode(page: int, make: Inputs) -> Problem:
    heads, longest, group, width = *make.pick((512, 2048), (32, 1024)), 8, 128
    table = make.positive(heads * longest // page).argsort().int().view(heads, -1)

    def formula(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
        keys, values = (cache[table].flatten(1, 2) for cache in (k, v))
        is_beyond = torch.arange(longest, device=q.device) >= lengths[:, None, None]
        return _scores(q, keys, False).masked_fill(is_beyond, -math.inf).softmax(2) @ values

    caches = (make.normal(table.numel(), page, width) for _ in range(2))
    return Problem(
        "paged_decode",
        (make.normal(heads, group, width), *caches, table, make.integers(longest // 2, longest, heads)),
        formula,
        lambda columns: Launch((heads,), (table.shape[1], width, group, page, columns)),
        [(64, 4, 2), (64, 4, 3), (128, 8, 2), (32, 2, 3)],
    )


def _retention(make: Inputs) -> Problem:
    heads, length, width = *make.pick((128, 2048), (4, 1024)), 128

    def formula(q: Tensor, k: Tensor, v: Tensor, decays: Tensor) -> Tensor:
        t = torch.arange(length, device=q.device)
        return (q @ k.mT * ((t[:, None] - t).clamp(min=0) * decays[:, None, None]).exp2()).tril() @ v

    return Problem(
        "retention",
        (*(make.normal(heads, length, width) for _ in range(3)), make.positive(heads) * -0.05),
        formula,
        lambda steps, columns: Launch((width // columns, heads), (length, width, steps, columns)),
        [(64, 64, 4, 2), (64, 128, 8, 3), (64, 32, 4, 2)],
    )


FORWARD: dict[str, Callable[[Inputs], Problem]] = {
    f"attention/{width}{'/causal' * causal}": partial(_forward, width, causal)
    for width in (64, 128)
    for causal in (False, True)
}
PROBLEMS: dict[str, Callable[[Inputs], Problem]] = {
    **{
        f"{kernel}/{width}": partial(_backward, kernel, width)
        for kernel in ("attention_dkdv", "attention_dq")
        for width in (64, 128)
    },
    "paged_decode/16": partial(_decode, 16),
    "paged_decode/1": partial(_decode, 1),
    "retention": _retention,
}
