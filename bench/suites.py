"""The cases. To add a suite, write a generator of cases and list it in SUITES."""

from collections.abc import Callable, Iterator
from functools import partial

from bench import (
    fused,
    index_add,
    language,
    matmul,
    messages,
    models,
    operators,
    spmm,
    torch_scatter,
    user_kernels,
)
from bench.case import Case
from bench.context import Context

SUITES: dict[str, Callable[[Context], Iterator[Case]]] = {
    "spmm": partial(spmm.standard, spmm.on_edges),
    "widths": partial(spmm.odd_widths, spmm.on_edges),
    "real": partial(spmm.real, spmm.on_edges),
    "graph": partial(spmm.standard, spmm.on_graph),
    "graph_widths": partial(spmm.odd_widths, spmm.on_graph),
    "graph_real": partial(spmm.real, spmm.on_graph),
    "graph_structured": spmm.structured,
    "graph_bf16": spmm.halves,
    "index_add": index_add.plain,
    "index_add_awkward": index_add.awkward,
    "index_add_python": index_add.from_python,
    "index_add_rows": index_add.rows,
    "gat": operators.gat,
    "gather_scatter": operators.gather_scatter,
    "scatter": operators.scatter,
    "segment_reduce": operators.segment_reduce,
    "edge_softmax": operators.edge_softmax,
    "sampled_op": operators.sampled_op,
    "group_norm": operators.group_norm,
    "segment_matmul": matmul.segment_matmul,
    "matmul": matmul.matmul,
    "messages": messages.layers,
    "message_forces": messages.forces,
    "message_transformer": messages.transformer,
    "fuse": fused.layers,
    "fuse_forces": fused.forces,
    "fuse_steps": fused.steps,
    "torch_scatter": torch_scatter.cases,
    "models": models.models,
    "minibatch": models.minibatch,
    "attention": partial(user_kernels.cases, user_kernels.FORWARD_ATTENTION, "forward"),
    "user_kernels": partial(user_kernels.cases, user_kernels.OTHERS, "kernels"),
    "tutorials": language.tutorials,
    "features": language.features,
    "collectives": language.collectives,
}
NEED_FILES = ("real", "graph_real")
