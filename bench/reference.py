"""The operators in f64, and the distance from them. Chunks keep the temporaries small."""

from collections.abc import Callable
from itertools import accumulate

import torch

from bench.graphs import Graph

CHUNK = 1 << 24  # elements

# For `error`. Rounding stays well below these, and one lost edge lands well above.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.int64: 0}


def spmm(graph: Graph, x: torch.Tensor) -> torch.Tensor:
    out = x.new_zeros(graph.num_targets, x.shape[1], dtype=torch.float64)
    step = max(1, CHUNK // x.shape[1])
    for first in range(0, graph.num_edges, step):
        source, target = graph.edge_index[:, first : first + step]
        weights = 1 if graph.weights is None else graph.weights[first : first + step, None]
        out.index_add_(0, target, x[source].double() * weights)
    return out


def index_add(base: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    out = base.to(torch.float64, copy=True)
    step = max(1, CHUNK * len(index) // source.numel())
    for indices, slices in zip(index.split(step), source.split(step, dim), strict=True):
        out.index_add_(dim, indices, slices.double())
    return out


def error(result: torch.Tensor, reference: torch.Tensor) -> float:
    """The largest difference, over the largest magnitude in the reference. NaN propagates."""
    if result.shape != reference.shape:
        raise ValueError(f"the result has shape {list(result.shape)}, not {list(reference.shape)}")
    chunks = zip(result.flatten().split(CHUNK), reference.flatten().split(CHUNK), strict=True)
    difference = torch.stack([(got - expected).abs_().max() for got, expected in chunks]).max()
    low, high = torch.aminmax(reference)
    return float(difference / torch.maximum(-low, high))


def rms_error(result: torch.Tensor, reference: torch.Tensor) -> float:
    """The norm of the difference, over that of the reference."""
    chunks = zip(result.flatten().split(CHUNK), reference.flatten().split(CHUNK), strict=True)
    return float(torch.stack([(got - expected).norm() for got, expected in chunks]).norm() / reference.norm())


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that torch holds at a time during a call, beyond what it held before."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        call()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return int(
        max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
    )
