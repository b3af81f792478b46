"""The messages of messages.cpp in torch, as PyG's layers compute them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from bench.formulas import Formula, scatter, softmax

WIDTH, HEADS, GAUSSIANS, EDGE_FEATURES, CUTOFF = 128, 8, 50, 16, 10


@dataclass(frozen=True)
class Ends:
    source: Tensor
    target: Tensor
    nodes: int

    def j(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.source)

    def i(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.target)

    def reduce(self, message: Tensor, how: str = "sum") -> Tensor:
        return scatter(message, self.target, self.nodes, how)

    def attend(self, score: Tensor, value: Tensor) -> Tensor:
        return self.reduce(softmax(score, self.target, self.nodes) * value)


def gatv2(left: Tensor, right: Tensor, attention: Tensor, at: Ends) -> Tensor:
    x_j = at.j(left)
    return at.attend((functional.leaky_relu(x_j + at.i(right), 0.2) * attention).sum(-1, keepdim=True), x_j)


def transformer(q: Tensor, k: Tensor, v: Tensor, at: Ends) -> Tensor:
    return at.attend((at.i(q) * at.j(k)).sum(-1, keepdim=True) / math.sqrt(q.shape[-1]), at.j(v))


def edge_transformer(q: Tensor, k: Tensor, v: Tensor, e: Tensor, at: Ends) -> Tensor:
    return at.attend((at.i(q) * (at.j(k) + e)).sum(-1, keepdim=True) / math.sqrt(q.shape[-1]), at.j(v) + e)


def res_gated(k: Tensor, q: Tensor, v: Tensor, at: Ends) -> Tensor:
    return at.reduce(torch.sigmoid(at.i(k) + at.j(q)) * at.j(v))


def gine(x: Tensor, e: Tensor, w: Tensor, b: Tensor, at: Ends) -> Tensor:
    return at.reduce((at.j(x) + torch.addmm(b, e, w)).relu())


def gen(x: Tensor, temperature: Tensor, at: Ends) -> Tensor:
    message = at.j(x).relu() + 1e-7
    return at.attend(message * temperature, message)


def edge_conv(x_i: Tensor, x_j: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, at: Ends) -> Tensor:
    own = at.i(x_i)
    hidden = torch.addmm(b1, torch.cat([own, at.j(x_j) - own], 1), w1).relu()
    return at.reduce(torch.addmm(b2, hidden, w2), "max")


def pna(x_i: Tensor, x_j: Tensor, w: Tensor, b: Tensor, at: Ends) -> Tensor:
    message = torch.addmm(b, torch.cat([at.i(x_i), at.j(x_j)], 1), w)
    mean = at.reduce(message, "mean")
    variance = at.reduce(message * message, "mean") - mean * mean
    return torch.cat(
        [mean, at.reduce(message, "min"), at.reduce(message, "max"), (variance.relu() + 1e-2).sqrt()], 1
    )


def schnet(
    x: Tensor, gaussians: Tensor, distance: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, at: Ends
) -> Tensor:
    hidden = functional.softplus(torch.addmm(b1, gaussians, w1)) - math.log(2)
    envelope = 0.5 * (torch.cos(distance * (math.pi / CUTOFF)) + 1)
    return at.reduce(at.j(x) * (torch.addmm(b2, hidden, w2) * envelope[:, None]))


def schnet_on_positions(
    start: Tensor,
    end: Tensor,
    x: Tensor,
    w1: Tensor,
    b1: Tensor,
    w2: Tensor,
    b2: Tensor,
    centres: Tensor,
    at: Ends,
) -> Tensor:
    distance = ((at.j(start) - at.i(end)).square().sum(1) + 1e-2).sqrt()
    return schnet(x, torch.exp(-2 * (distance[:, None] - centres).square()), distance, w1, b1, w2, b2, at)


@dataclass(frozen=True)
class Layer:
    """Each input has a kind of rows, "nodes", "edges" or "", and then its features."""

    formula: Formula
    inputs: tuple[tuple[str, tuple[int, ...]], ...]
    result: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.formula.__name__


_BY_HEAD, _WIDE_HEADS = (HEADS, WIDTH // HEADS), (16, 64)
_X, _HEADS, _BIAS = ("nodes", (WIDTH,)), ("nodes", _BY_HEAD), ("", (WIDTH,))
_JOINED, _SECOND = (("", (2 * WIDTH, WIDTH)), _BIAS), (("", (WIDTH, WIDTH)), _BIAS)
_FILTER = (("", (GAUSSIANS, WIDTH)), _BIAS, *_SECOND)

LAYERS = (
    Layer(gatv2, (_HEADS, _HEADS, ("", _BY_HEAD)), _BY_HEAD),
    Layer(transformer, (_HEADS,) * 3, _BY_HEAD),
    Layer(res_gated, (_X,) * 3, (WIDTH,)),
    Layer(gine, (_X, ("edges", (EDGE_FEATURES,)), ("", (EDGE_FEATURES, WIDTH)), _BIAS), (WIDTH,)),
    Layer(gen, (_X, ("", (1,))), (WIDTH,)),
    Layer(edge_conv, (_X, _X, *_JOINED, *_SECOND), (WIDTH,)),
    Layer(pna, (_X, _X, *_JOINED), (4 * WIDTH,)),
    Layer(schnet, (_X, ("edges", (GAUSSIANS,)), ("edges", ()), *_FILTER), (WIDTH,)),
)
FORCES = Layer(schnet_on_positions, (*(("nodes", (3,)),) * 2, _X, *_FILTER, ("", (GAUSSIANS,))), (WIDTH,))
WIDE_TRANSFORMER = Layer(
    edge_transformer, (*(("nodes", _WIDE_HEADS),) * 3, ("edges", _WIDE_HEADS)), _WIDE_HEADS
)
