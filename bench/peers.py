"""The contenders that Tilewright is compared with, for each operator.

Optional packages are imported late, so that a missing one fails only its own contenders.
"""

import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch

from bench import cusparse, mkl
from bench.bridge import Bridge
from bench.case import Call, Contender, SkipError
from bench.graphs import Graph

TRITON_BLOCKS = (512, 1024, 4096)


def spmm(graph: Graph, x: torch.Tensor, out: torch.Tensor) -> list[Contender]:
    """Those that take the edge list as it is."""
    inputs = (graph, x, out)
    if x.is_cuda:
        compilers = [
            Contender("Triton", partial(_triton, *inputs, block, flat=flat), f"{layout} {block}")
            for layout, flat in (("flat", True), ("2-D", False))
            for block in TRITON_BLOCKS
        ]
        compilers.append(Contender("Inductor", partial(_inductor, _by_scatter_add, graph, x)))
    else:
        # Here the spelling matters: one becomes a loop of atomics, the other a gather and a call to ATen.
        compilers = [
            Contender("Inductor", partial(_inductor, _by_index_add, graph, x), "index_add"),
            Contender("Inductor", partial(_inductor, _by_scatter_add, graph, x), "scatter_add"),
        ]
    return [
        *compilers,
        Contender("PyTorch", partial(_eager, *inputs)),
        Contender("PyG", partial(_pyg, graph, x)),
    ]


def csr_spmm(bridge: Bridge, graph: Graph, x: torch.Tensor, out: torch.Tensor) -> list[Contender]:
    """Those that get a CSR matrix, built outside the timed call."""
    inputs = (graph, x, out)
    if x.is_cuda:
        return [
            Contender("cuSPARSE", partial(cusparse.Spmm, *inputs, algorithm), name)
            for name, algorithm in cusparse.ALGORITHMS.items()
        ]
    return [
        Contender("MKL", partial(mkl.Spmm, *inputs, hints=True), "hints"),
        Contender("MKL", partial(mkl.Spmm, *inputs, hints=False), "plain"),
        Contender("MKL", partial(_mkl_in_torch, *inputs), "torch"),
        Contender("Loop", partial(bridge.csr_loop, *inputs)),
    ]


def index_add(
    base: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor, out: torch.Tensor
) -> list[Contender]:
    inputs = (base, dim, index, source)
    return [
        Contender("Inductor", lambda: partial(compiled(_index_add), *inputs)),
        Contender("PyTorch", lambda: partial(torch.index_add, *inputs, out=out)),
    ]


def _eager(graph: Graph, x: torch.Tensor, out: torch.Tensor) -> Call:
    _require_room_for_messages(graph, x)
    source, target = graph.edge_index
    return lambda: out.zero_().index_add_(0, target, x.index_select(0, source))


def _pyg(graph: Graph, x: torch.Tensor) -> Call:
    """What MessagePassing does with an edge list."""
    scatter = pyg().scatter
    _require_room_for_messages(graph, x)
    source, target = graph.edge_index
    return lambda: scatter(x.index_select(0, source), target, 0, graph.num_targets, "sum")


def _triton(graph: Graph, x: torch.Tensor, out: torch.Tensor, block: int, *, flat: bool) -> Call:
    from bench import triton_kernels

    return triton_kernels.spmm(graph, x, out, block, flat=flat)


def _mkl_in_torch(graph: Graph, x: torch.Tensor, out: torch.Tensor) -> Call:
    if not torch.backends.mkl.is_available():
        raise SkipError("this torch was built without MKL")
    csr = graph.csr
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # "in beta state"
        matrix = torch.sparse_csr_tensor(csr.row_starts, csr.columns, csr.values, csr.shape)
    return lambda: torch.addmm(out, matrix, x, beta=0, out=out)


def _inductor(formula: Callable[..., torch.Tensor], graph: Graph, x: torch.Tensor) -> Call:
    if formula is _by_scatter_add and not x.is_cuda:
        _require_room_for_messages(graph, x)
    return partial(compiled(formula), graph.edge_index, x, graph.num_targets)


def _by_index_add(edge_index: torch.Tensor, x: torch.Tensor, rows: int) -> torch.Tensor:
    return x.new_zeros(rows, x.shape[1]).index_add_(0, edge_index[1], x.index_select(0, edge_index[0]))


def _by_scatter_add(edge_index: torch.Tensor, x: torch.Tensor, rows: int) -> torch.Tensor:
    messages = x.index_select(0, edge_index[0])
    return x.new_zeros(rows, x.shape[1]).scatter_add_(0, edge_index[1, :, None].expand_as(messages), messages)


def _index_add(base: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    return torch.index_add(base, dim, index, source)


def pyg() -> ModuleType:
    """torch_geometric.utils."""
    importlib.import_module("tilewright.nn")  # which imports PyG under any version of PyTorch
    return importlib.import_module("torch_geometric.utils")


def configure_compiler() -> None:
    from torch._dynamo import config as dynamo
    from torch._inductor import config as inductor

    dynamo.recompile_limit = dynamo.accumulated_recompile_limit = sys.maxsize
    dynamo.suppress_errors = False
    inductor.compile_threads = 1  # a pool of workers would start up beside the timed calls


@functools.cache
def compiled(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Specialised on every shape, and never quietly eager."""
    configure_compiler()
    result: Callable[..., torch.Tensor] = torch.compile(function, fullgraph=True, dynamic=False)
    return result


def _require_room_for_messages(graph: Graph, x: torch.Tensor) -> None:
    needed = graph.num_edges * x.shape[1] * x.element_size()
    if x.is_cuda:
        torch.cuda.empty_cache()
        room = 0.8 * torch.cuda.mem_get_info()[0]
    else:
        room = 0.5 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > room:
        raise SkipError(f"its [edges, features] array would take {needed / 1e9:.1f} GB")
