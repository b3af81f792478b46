"""Imports PyG, from whose layers ours derive."""

import sys
from importlib import import_module, reload
from importlib.util import find_spec

_PYG = "torch_geometric"

if find_spec(_PYG) is None:
    raise ImportError("tilewright.nn needs PyTorch and PyG: pip install torch torch_geometric")

import torch  # noqa: E402


def _import() -> None:
    """Resumes an import that has failed. The submodules that it finished cannot be run a second time."""
    finished = {name: module for name, module in sys.modules.items() if name.startswith(f"{_PYG}.")}
    packages = (vars(module)[_PYG] for module in finished.values() if _PYG in vars(module))
    if _PYG in sys.modules or (package := next(packages, None)) is None:
        import_module(_PYG)
        return
    sys.modules[_PYG] = package  # They refer to this object, so it is completed and not replaced.
    try:
        reload(package)
    except BaseException:
        sys.modules.pop(_PYG, None)
        raise
    for name, module in finished.items():
        parent, _, child = name.rpartition(".")
        vars(import_module(parent)).setdefault(child, module)


if hasattr(torch.jit, "script"):
    _import()
else:
    # PyTorch 2.16 has dropped it. PyG 2.8 calls it while it is imported, on a class that works without.
    torch.jit.script = lambda target: target
    try:
        _import()
    finally:
        del torch.jit.script
