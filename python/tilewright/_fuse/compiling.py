"""Marks the nodes of each fused call while torch.compile traces it, and has them rewritten afterwards."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from tilewright._fuse.regions import ASSUMED_WORK
from tilewright._fuse.report import Report
from tilewright._fuse.rewriting import Rewriter
from tilewright._torch_internals import may_be_transformed, without_modes
from torch import fx

# After these, a value's example no longer has the sizes that the value had at first.
_RESHAPES = (
    "squeeze_",
    "unsqueeze_",
    "t_",
    "transpose_",
    "swapaxes_",
    "swapdims_",
    "resize_",
    "resize_as_",
    "as_strided_",
    "set_",
)
# The names of the nodes that begin a transform end so.
_TRANSFORMS = ("_increment_nesting", "_enter_dual_level")

# For each fused call that has begun, the nodes from before it.
_BEGUN: WeakKeyDictionary[fx.Graph, list[set[fx.Node]]] = WeakKeyDictionary()
_OWNER = "tilewright"  # in a node's `meta`: the report and the `min_edges` of the innermost fused call


def begin_call(graph: fx.Graph, _: Any) -> None:
    _BEGUN.setdefault(graph, []).append(set(graph.nodes))


def end_call(graph: fx.Graph, fused: Any) -> Callable[[fx.GraphModule], None] | None:
    """It returns the pass that is to run on the finished graph, if any."""
    fused.report = Report(ASSUMED_WORK)
    if not _BEGUN.get(graph):
        fused.report.left("all, since torch.compile broke its graph in this call")
        return None
    before = _BEGUN[graph].pop()
    if torch.compiler.is_exporting() or may_be_transformed():
        fused.report.left("all in an export, or in a transform that is compiled")
        return None
    for node in graph.nodes:
        if node not in before:
            node.meta.setdefault(_OWNER, (fused.report, fused.min_edges))
    return _rewrite


def _rewrite(module: fx.GraphModule) -> None:
    owners = {node: node.meta.pop(_OWNER) for node in module.graph.nodes if _OWNER in node.meta}
    names = [getattr(node.target, "__name__", str(node.target)) for node in module.graph.nodes]
    if unsafe := [name for name in names if name in _RESHAPES or name.endswith(_TRANSFORMS)]:
        for report, _ in owners.values():
            report.left(f"all, since the compiled graph has {unsafe[0]}")
    elif owners:
        with without_modes(), torch.inference_mode(False), torch.enable_grad():
            Rewriter(module.graph, owners).run()
        module.recompile()
