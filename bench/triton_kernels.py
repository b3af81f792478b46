"""spmm with relaxed atomics, in the two ways that a Triton user would write it."""

import torch
import triton
import triton.language as tl

from bench.case import Call
from bench.graphs import Graph

MAX_COLUMNS = 128  # of a 2-D tile


@triton.jit
def _flat(edge_index, x, out, num_edges, WIDTH: tl.constexpr, BLOCK: tl.constexpr, WIDE: tl.constexpr):
    program = tl.program_id(0)
    if WIDE:
        program = program.to(tl.int64)
    i = program * BLOCK + tl.arange(0, BLOCK)
    edge = i // WIDTH
    f = i % WIDTH
    mask = edge < num_edges
    source = tl.load(edge_index + edge, mask)
    target = tl.load(edge_index + num_edges + edge, mask)
    value = tl.load(x + source * WIDTH + f, mask)
    tl.atomic_add(out + target * WIDTH + f, value, mask, sem="relaxed")


@triton.jit
def _tiled(edge_index, x, out, num_edges, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    edge = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    f = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    source = tl.load(edge_index + edge, edge < num_edges)
    target = tl.load(edge_index + num_edges + edge, edge < num_edges)
    mask = (edge < num_edges)[:, None] & (f < WIDTH)[None, :]
    value = tl.load(x + source[:, None] * WIDTH + f[None, :], mask)
    tl.atomic_add(out + target[:, None] * WIDTH + f[None, :], value, mask, sem="relaxed")


def spmm(graph: Graph, x: torch.Tensor, out: torch.Tensor, block: int, *, flat: bool) -> Call:
    """`block` is the number of elements in a tile."""
    edges, width = graph.num_edges, x.shape[1]
    if flat:
        launch = _flat[(triton.cdiv(edges * width, block),)]
        # 64-bit offsets are slower, so they are used only where 32 bits would wrap.
        constants = (width, block, edges * width + block >= 2**31)
    else:
        columns = min(triton.next_power_of_2(width), MAX_COLUMNS)
        launch = _tiled[(triton.cdiv(edges, block // columns), triton.cdiv(width, columns))]
        constants = (width, block // columns, columns)

    def call() -> torch.Tensor:
        out.zero_()
        launch(graph.edge_index, x, out, edges, *constants)
        return out

    return call
