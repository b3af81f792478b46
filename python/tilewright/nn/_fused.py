"""The rule for all layers: a call is fused only if all that it depends on is on an allow-list.

Any other call runs PyG's own `forward`, under `fuse`. The check is made in each call, and torch.compile
traces it into guards. The submodules that a fused path calls as PyG does, such as `lin`, are honoured
whatever they are.
"""

import sys
from types import FunctionType, MethodType
from typing import Any, ClassVar

from tilewright._fuse.entry import run_fused
from tilewright._kinds import FLOATS
from tilewright._torch_internals import (
    count_forward_pre_hooks,
    has_other_hooks,
    may_be_transformed,
    submodule,
)
from tilewright.nn._edges import Edges, for_pyg, is_dense
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn import Module
from torch_geometric.nn import Linear, MessagePassing, aggr

# PyG's own function for each name. It is None where that was patched before this module was imported.
Functions = dict[str, FunctionType | None]

REDUCTIONS: dict[type, str] = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MinAggregation: "min",
    aggr.MaxAggregation: "max",
    aggr.MulAggregation: "mul",
}

# These take no part in passing messages along an `edge_index`, so they alone may be overridden.
_FREE_METHODS = (
    "__init__",
    "__repr__",
    "__setstate__",
    "_get_",
    "_set_jittable_templates",
    "explain_message",
    "forward",
    "jittable",
    "message_and_aggregate",
    "register_",
    "reset_parameters",
)
# PyG generates these from templates, and installs them on the class of the first instance that it sees.
_GENERATED_METHODS = ("propagate", "collect", "edge_updater", "edge_collect")
_MESSAGE_HOOKS = tuple(
    f"_{step}_forward_{kind}"
    for step in ("propagate", "message", "aggregate", "edge_update")
    for kind in ("pre_hooks", "hooks")
)


def _origin(function: object) -> str:
    """The module in which it was written. A wrapper copies `__module__`, but not the globals."""
    return function.__globals__.get("__name__", "") if isinstance(function, FunctionType) else ""


def _is_generated(function: object) -> bool:
    return isinstance(function, FunctionType) and "CollectArgs" in function.__globals__


def _functions(owner: object, *names: str) -> Functions:
    found = {name: getattr(owner, name) for name in names}
    return {name: f if _origin(f).startswith("torch_geometric.") else None for name, f in found.items()}


# The fused paths compute what these submodules would, and do not call them.
_INLINED: dict[type, Functions] = {
    Linear: _functions(Linear, "forward"),
    **{kind: _functions(kind, "__call__", "forward", "reduce") for kind in REDUCTIONS},
}


class Fused:
    """Comes before one of PyG's layers among the bases, and says what its fused path honours."""

    _NODE_DIM: ClassVar[int]
    _REDUCTIONS: ClassVar[tuple[str, ...]] = tuple(REDUCTIONS.values())
    _HELPERS: ClassVar[tuple[str, ...]] = ()  # the functions of PyG's module that the fused path replaces

    inspector: Any
    _pyg_class: ClassVar[type]
    _pyg_module: ClassVar[Any]
    _pyg_helpers: ClassVar[Functions]
    _pyg_methods: ClassVar[Functions]
    _pyg_forward: ClassVar[FunctionType | None]
    _later_bases: ClassVar[tuple[type, ...]]  # where `super().forward` is looked up

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if Fused in cls.__bases__:
            cls._record(cls.__bases__[-1])
        bases = cls.__mro__
        cls._later_bases = bases[bases.index(Fused) + 1 : bases.index(cls._pyg_class) + 1]

    @classmethod
    def _record(cls, layer: type) -> None:
        """Notes the functions of PyG's `layer`, with which each call compares the present ones."""
        cls._pyg_class = layer
        methods = [
            name
            for name, value in (vars(MessagePassing) | vars(layer)).items()
            if isinstance(value, FunctionType) and not name.startswith((*_FREE_METHODS, "_orig_", "_jinja_"))
        ]
        cls._pyg_module = sys.modules[layer.__module__]
        cls._pyg_helpers = _functions(cls._pyg_module, *cls._HELPERS)
        cls._pyg_methods = _functions(layer, *methods)
        cls._pyg_forward = _functions(layer, "forward")["forward"]

    def _pygs_forward(self, x: Any, edge_index: Edges, *rest: Any) -> Any:
        forward = super().forward  # type: ignore[misc]
        if is_dense(edge_index):
            return run_fused(self, forward, x, edge_index, *rest)
        return forward(x, for_pyg(self, edge_index), *rest)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG calls this to generate methods for the class, when it builds or unpickles a layer."""
        kind = type(self)
        # Explainers run what the class had before. If that were generated, it would ignore their masks.
        for name in ("propagate", "edge_updater"):
            if name not in vars(kind) and _is_generated(getattr(kind, name)):
                setattr(kind, name, getattr(MessagePassing, name))
        # PyG reads the source of each base by its name, and `inspect` cannot find ours under its public one.
        namesake = next(base for base in kind.__mro__ if base.__name__ == kind._pyg_class.__name__)
        if Fused in namesake.__bases__ and "collect" not in vars(kind):
            self.inspector.get_source(kind._pyg_class)
        super()._set_jittable_templates(raise_on_error)  # type: ignore[misc]
        installed = {name: getattr(kind, name, None) for name in _GENERATED_METHODS}
        kind._pyg_methods = kind._pyg_methods | {
            name: method
            for name, method in installed.items()
            if _is_generated(method) or _origin(method) == MessagePassing.__module__
        }


def is_fusable(layer: Any, edge_index: object) -> bool:
    """Whether PyG would do nothing with this layer and these edges that the fused path does not."""
    # The operators would run their formulas, and the layers' own autograd functions have no such rules.
    if may_be_transformed():
        return False
    kind, state, aggregation = type(layer), layer.__dict__, submodule(layer, "aggr_module")
    for name in _MESSAGE_HOOKS:
        if state[name]:
            return False
    for name, helper in kind._pyg_helpers.items():
        if getattr(kind._pyg_module, name) is not helper:
            return False
    for base in kind._later_bases:
        if getattr(base, "forward", None) is not kind._pyg_forward:
            return False
    return (
        is_dense(edge_index)
        and layer.flow == "source_to_target"
        and layer.node_dim == kind._NODE_DIM
        and layer.decomposed_layers == 1
        and not layer.explain
        and not layer.SUPPORTS_FUSED_EDGE_INDEX
        and _has_methods(layer, kind._pyg_methods)
        and REDUCTIONS.get(type(aggregation)) in kind._REDUCTIONS
        and can_inline(aggregation)
    )


def can_inline(module: Module) -> bool:
    """Whether a call of this submodule would run PyG's code for it, and no hook but a lazy layer's own."""
    methods = _INLINED.get(type(module))
    return (
        methods is not None
        and _has_methods(module, methods)
        and count_forward_pre_hooks(module) == (1 if "_hook" in module.__dict__ else 0)
        and not has_other_hooks(module)
    )


def _has_methods(module: Module, methods: Functions) -> bool:
    # Asking the class is faster, but torch.compile would not guard the search of the instance.
    asks_class = not is_dynamo_compiling() and module.__dict__.keys().isdisjoint(methods)
    kind = type(module)
    for name, function in methods.items():
        if (getattr(kind, name, 0) if asks_class else _function_of(module, name)) is not function:
            return False
    return True


def _function_of(module: Module, name: str) -> object:
    """The function behind a method that is bound to this module, else 0."""
    method = getattr(module, name, None)
    return method.__func__ if type(method) is MethodType and method.__self__ is module else 0


def reduction_of(layer: Module) -> str:
    """As in PyG, the aggregation's module decides, and `aggr` only describes it."""
    return REDUCTIONS[type(submodule(layer, "aggr_module"))]


def is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in FLOATS
