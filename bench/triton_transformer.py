"""A graph transformer with edge features in Triton: a program has one target, and some of its heads."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from bench.case import Call
from bench.graphs import Graph

# The edges of a tile, the heads of a program, and its warps.
CONFIGS = ((2, 16, 4), (4, 16, 8), (4, 4, 1), (8, 4, 4), (16, 1, 1), (32, 2, 4))


@triton.jit
def _place(HEADS: tl.constexpr, C: tl.constexpr):
    head = tl.program_id(1) * HEADS + tl.arange(0, HEADS)
    return tl.program_id(0).to(tl.int64), head, head[:, None] * C + tl.arange(0, C)[None, :]


@triton.jit
def _edges(col, k, v, e, first, end, feature, EDGES: tl.constexpr, WIDTH: tl.constexpr):
    edge = (first + tl.arange(0, EDGES)).to(tl.int64)
    present = edge < end
    mask = present[:, None, None]
    at_edge = edge[:, None, None] * WIDTH + feature[None]
    at_source = tl.load(col + edge, present, 0).to(tl.int64)[:, None, None] * WIDTH + feature[None]
    own = tl.load(e + at_edge, mask, 0).to(tl.float32)
    key = tl.load(k + at_source, mask, 0).to(tl.float32) + own
    return present, at_edge, at_source, key, tl.load(v + at_source, mask, 0).to(tl.float32) + own


@triton.jit
def _forward(
    row_ptr,
    col,
    q,
    k,
    v,
    e,
    out,
    logs,
    H: tl.constexpr,
    C: tl.constexpr,
    EDGES: tl.constexpr,
    HEADS: tl.constexpr,
):
    node, head, feature = _place(HEADS, C)
    query = tl.load(q + node * H * C + feature).to(tl.float32) * C**-0.5
    peak = tl.full([HEADS], -1e30, tl.float32)
    total = tl.zeros([HEADS], tl.float32)
    sums = tl.zeros([HEADS, C], tl.float32)
    end = tl.load(row_ptr + node + 1)
    for first in range(tl.load(row_ptr + node), end, EDGES):
        present, _, _, key, value = _edges(col, k, v, e, first, end, feature, EDGES, H * C)
        score = tl.where(present[:, None], tl.sum(query[None] * key, 2), -float("inf"))
        highest = tl.maximum(peak, tl.max(score, 0))
        weight, fade = tl.exp(score - highest[None]), tl.exp(peak - highest)
        total = total * fade + tl.sum(weight, 0)
        sums = sums * fade[:, None] + tl.sum(weight[:, :, None] * value, 0)
        peak = highest
    total = tl.where(total == 0, 1, total)
    tl.store(out + node * H * C + feature, sums / total[:, None])
    tl.store(logs + node * H + head, peak + tl.log(total))


@triton.jit
def _backward(
    row_ptr, col, q, k, v, e, out, logs, grad, dq, dk, dv, de,
    H: tl.constexpr, C: tl.constexpr, EDGES: tl.constexpr, HEADS: tl.constexpr,
):  # fmt: skip
    node, head, feature = _place(HEADS, C)
    own = node * H * C + feature
    query = tl.load(q + own).to(tl.float32) * C**-0.5
    slope = tl.load(grad + own).to(tl.float32)
    expected = tl.sum(slope * tl.load(out + own).to(tl.float32), 1)
    log = tl.load(logs + node * H + head)
    sums = tl.zeros([HEADS, C], tl.float32)
    end = tl.load(row_ptr + node + 1)
    for first in range(tl.load(row_ptr + node), end, EDGES):
        present, at_edge, at_source, key, value = _edges(col, k, v, e, first, end, feature, EDGES, H * C)
        weight = tl.where(present[:, None], tl.exp(tl.sum(query[None] * key, 2) - log[None]), 0)
        to_score = (weight * (tl.sum(slope[None] * value, 2) - expected[None]))[:, :, None]
        to_key, to_value = to_score * query[None], weight[:, :, None] * slope[None]
        sums += tl.sum(to_score * key, 0)
        tl.store(de + at_edge, to_key + to_value, present[:, None, None])
        tl.atomic_add(dk + at_source, to_key, present[:, None, None], sem="relaxed")
        tl.atomic_add(dv + at_source, to_value, present[:, None, None], sem="relaxed")
    tl.store(dq + own, sums * C**-0.5)


def prepare(
    graph: Graph,
    inputs: Sequence[torch.Tensor],
    grads: Sequence[torch.Tensor],
    edges: int,
    heads: int,
    warps: int,
) -> Call:
    """The graph's edges are sorted by target."""
    q, k, v, e = inputs
    nodes, all_heads, channels = q.shape
    csr = (graph.csr.row_starts, graph.edge_index[0].int())
    grid, sizes = (nodes, all_heads // heads), (all_heads, channels, edges, heads)

    def call() -> tuple[torch.Tensor, ...]:
        out, logs = torch.empty_like(q), q.new_empty(nodes, all_heads, dtype=torch.float32)
        _forward[grid](*csr, *inputs, out, logs, *sizes, num_warps=warps)
        if not grads:
            return (out,)
        dq, de = torch.empty_like(q), torch.empty_like(e)
        dk, dv = (torch.zeros_like(x, dtype=torch.float32) for x in (k, v))
        _backward[grid](*csr, *inputs, out, logs, *grads, dq, dk, dv, de, *sizes, num_warps=warps)
        return out, dq, dk.to(k.dtype), dv.to(v.dtype), de

    return call
