"""Operators for graph learning, on torch tensors and NumPy arrays. `tilewright.nn` has layers for PyG."""

from importlib.metadata import version as _version

from tilewright import _environment

# isort: split
from tilewright import ops
from tilewright._files import EdgeList, read_graph
from tilewright._graph import Graph
from tilewright._load import load
from tilewright._loaded_kernel import cdiv
from tilewright._runtime import (
    CompileStats,
    compile_stats,
    get_num_threads,
    is_deterministic,
    set_deterministic,
    set_num_threads,
    synchronize,
)

__version__ = _version("tilewright")
__all__ = [
    "CompileStats",
    "EdgeList",
    "Graph",
    "cdiv",
    "compile_stats",
    "get_num_threads",
    "is_deterministic",
    "load",
    "ops",
    "read_graph",
    "set_deterministic",
    "set_num_threads",
    "synchronize",
]

if _environment.HAS_TORCH:
    from tilewright._fuse import explain, fuse

    __all__ += ["explain", "fuse"]
