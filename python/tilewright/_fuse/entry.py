"""`fuse` and `explain`, and the way into a fused call."""

import functools
import inspect
import operator
import threading
from collections.abc import Callable
from types import CodeType, MethodType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from tilewright._fuse.compiling import begin_call, end_call
from tilewright._fuse.deferred import computed
from tilewright._fuse.interception import Interception
from tilewright._fuse.preparation import as_edge_index
from tilewright._fuse.regions import ASSUMED_WORK, may_gain
from tilewright._fuse.report import Report
from tilewright._fuse.scope import Scope, active_scope
from tilewright._fuse.transformed import TransformedScope, is_fusable_transform
from tilewright._graph import Graph, graph_or
from tilewright._nested import leaves, map_leaves
from tilewright._torch_internals import (
    ARE_KNOWN,
    is_being_traced,
    not_compiled,
    while_tracing,
    without_functions,
)
from torch import Tensor
from torch.nn import Module

Model = TypeVar("Model", bound=Callable[..., Any])

_INDEX_TYPES = (torch.int64, torch.int32)
_copies = threading.local()


def fuse(model: Model, *, min_edges: int | None = None) -> Model:
    """Fuses the gathers, the work on edges and the reductions in each call, and their derivatives.

    A module is changed in place and returned. For a function, a new one is returned. Graphs with fewer than
    `min_edges` edges are left to torch; by default, those that are too small to gain.
    """
    if not callable(model):
        raise TypeError(f"fuse takes a module or a function, not {type(model).__name__}")
    if min_edges is not None and (not isinstance(min_edges, int) or min_edges < 0):
        raise ValueError(f"fuse: min_edges is {min_edges!r}, but must be an integer from 0 on")
    if not isinstance(model, Module):
        return functools.update_wrapper(FusedFunction(model, min_edges), model, updated=())  # type: ignore[return-value]
    for module in model.modules():
        is_layer = module is model or hasattr(module, "propagate")
        if not is_layer or isinstance(module, torch.jit.ScriptModule):
            continue
        own = vars(module).get("forward")
        if not isinstance(own, FusedForward):
            module.register_forward_pre_hook(_notice_a_copy)
        module.forward = FusedForward(
            module, own.function if isinstance(own, FusedForward) else own, min_edges
        )
    return model


def explain(model: Callable[..., Any]) -> str:
    """What the last call of a fused model or function has fused, what it has not, and why."""
    if isinstance(model, Module):
        layers = {
            f"{name} ({type(module).__name__})" if name else type(module).__name__: module.forward
            for name, module in model.named_modules()
            if isinstance(vars(module).get("forward"), FusedForward)
        }
    else:
        own = getattr(model, "__func__", model)
        layers = {getattr(own, "__name__", "function"): own} if isinstance(own, FusedFunction) else {}
    if not layers:
        raise ValueError("explain takes what `fuse` has returned")
    lines = []
    for position, (name, layer) in enumerate(layers.items()):
        if layer.report is None:
            lines.append(f"{name}: not called yet")
        elif layer.report or position > 0 or len(layers) == 1:
            verdict, *details = layer.report.lines()
            lines += [f"{name}: {verdict}", *(f"  {detail}" for detail in details)]
    return "\n".join(lines)


class _Fused:
    """It runs the user's code in every call, so nothing that the code depends on can go stale."""

    min_edges: int | None = None  # which torch.compile reads from one that is made in the traced code
    is_layer = True  # and not a model or a function, which may hold much else that is worth compiling

    def __init__(self, min_edges: int | None) -> None:
        self.min_edges = min_edges
        self.report: Report | None = None
        self.graphs: list[Graph] = []  # that it has last built or found, for the next to find

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"report": None, "graphs": []}

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any, takes_graphs: bool = False) -> Any:
        if ARE_KNOWN and not torch.compiler.is_compiling() and not is_being_traced():
            return self._defer(function, args, kwargs, takes_graphs)
        if ARE_KNOWN and torch.compiler.is_dynamo_compiling():
            capture = self._capture_whole if self.is_layer and not takes_graphs else self._capture
            return capture(function, args, kwargs, takes_graphs)
        return _call_plainly(function, args, kwargs, takes_graphs)

    def _capture(self, *call: Any) -> Any:
        operator.index(self.min_edges or 0)  # Torch guards on it.
        while_tracing(begin_call, self)
        result = _call_plainly(*call)
        while_tracing(end_call, self)
        return result

    def _capture_whole(self, *call: Any) -> Any:
        """Torch cannot resume inside `with`. So after a graph break it runs this frame as it is."""
        if torch.compiler.is_compiling():
            with _Unbroken():
                return self._capture(*call)
        if self._may_gain(*call[1:3]):
            return self._defer_uncompiled(*call)
        return _call_plainly(*call)

    @not_compiled
    def _may_gain(self, args: Any, kwargs: Any) -> bool:
        self.report = self._next_report()
        return _edges_that_gain(self.min_edges, self.report, leaves((args, kwargs))) is not None

    @not_compiled
    def _defer_uncompiled(self, *call: Any) -> Any:
        return self._defer(*call)

    def _next_report(self) -> Report:
        last = self.report
        return Report(last.work or last.assumed_work if last is not None else ASSUMED_WORK)

    def _defer(self, function: Callable[..., Any], args: Any, kwargs: Any, takes_graphs: bool) -> Any:
        report = self.report = self._next_report()
        outer, given = active_scope(), leaves((args, kwargs))
        with without_functions():
            edge_counts = _edges_that_gain((outer or self).min_edges, report, given)
        is_left = outer is None and (takes_graphs or edge_counts is None)
        if takes_graphs:
            report.left("a layer of tilewright.nn, which has its own operators")
        if is_left and not any(isinstance(x, Graph) for x in given):
            return function(*args, **kwargs)

        scope = outer or (TransformedScope if is_fusable_transform() else Scope)(self.min_edges)
        scope.edge_counts |= edge_counts or set()
        with without_functions():
            if takes_graphs:
                args, kwargs = _replaced(args, kwargs, lambda x: graph_or(x) is not x, graph_or)
            else:
                stand_in_for = scope.preparation.stand_in_for
                args, kwargs = _replaced(args, kwargs, lambda x: isinstance(x, Graph), stand_in_for)
        if is_left:
            scope.preparation.close()
            return function(*args, **kwargs)

        outer_report, outer_graphs = scope.report, scope.preparation.built
        scope.report, scope.preparation.built = report, []
        try:
            if outer is not None:
                return computed(function(*args, **kwargs), "a result")
            with scope.active(), Interception(scope):
                result = computed(function(*args, **kwargs), "a result")
            scope.let_go((args, kwargs, result))
            return result
        except Exception:
            if outer is not None or not scope.may_start_again():
                raise
            report = self.report = Report(report.assumed_work)
            report.left(
                "all under torch.func, since a value on edges went to TorchScript or a further transform"
            )
            return function(*args, **kwargs)
        finally:
            self.graphs = scope.preparation.built or self.graphs
            outer_report.work = max(outer_report.work, report.work)
            scope.report, scope.preparation.built = outer_report, outer_graphs


# For the layers that nobody has given to `fuse`, whose pickles must not change.
_OF_LAYERS: WeakKeyDictionary[Module, _Fused] = WeakKeyDictionary()
_COMPILED = _Fused(None)


def run_fused(layer: Module, function: Callable[..., Any], *args: Any) -> Any:
    """One call, as if it were the `forward` of the fused layer."""
    own = layer.__dict__.get("forward")
    if not isinstance(own, _Fused):
        own = _COMPILED if torch.compiler.is_compiling() else _OF_LAYERS.setdefault(layer, _Fused(None))
    return own.run(function, args, {})


class _Unbroken:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        pass


def _call_plainly(function: Callable[..., Any], args: Any, kwargs: Any, takes_graphs: bool) -> Any:
    if not takes_graphs:
        args, kwargs = _replaced(args, kwargs, lambda x: isinstance(x, Graph), as_edge_index)
    return function(*args, **kwargs)


def _edges_that_gain(min_edges: int | None, report: Report, given: list[Any]) -> set[int] | None:
    """The counts of such edges among the arguments. It is None if there are edges, and all are too few."""
    indices = [x._edges if isinstance(x, Graph) else x for x in given]
    sizes = [(x.shape[1], x.device) for x in indices if _is_edge_index(x)]
    counts = {edges for edges, device in sizes if may_gain(min_edges, edges, device, report.assumed_work)}
    if sizes and not counts:
        report.left(f"{max(edges for edges, _ in sizes):,} edges, which are too few to gain")
        return None
    return counts


def _replaced(args: Any, kwargs: Any, picks: Callable[[Any], bool], replace: Callable[[Any], Any]) -> Any:
    """An argument in which nothing is picked stays the same object."""

    def take(argument: Any) -> Any:
        if not any(picks(x) for x in leaves(argument)):
            return argument
        return map_leaves(lambda x: replace(x) if picks(x) else x, argument)

    return [take(x) for x in args], {name: take(x) for name, x in kwargs.items()}


def _is_edge_index(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype in _INDEX_TYPES and x.dim() == 2 and x.shape[0] == 2


class FusedForward(_Fused):
    """A module's attribute `forward`, which hides its method, or `function` if that was the attribute."""

    def __init__(self, module: Module, function: Callable[..., Any] | None, min_edges: int | None) -> None:
        super().__init__(min_edges)
        self.module = module
        self.function = function
        self.takes_graphs = any(base.__module__.startswith("tilewright.nn") for base in type(module).__mro__)

    @property
    def is_layer(self) -> bool:  # type: ignore[override]
        return hasattr(self.module, "propagate")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and (copy := vars(_copies).pop("forward", self)) is not self:
            return copy(*args, **kwargs)
        original = self.function or functools.partial(type(self.module).forward, self.module)
        return self.run(original, args, kwargs, self.takes_graphs)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return self.function or type(self.module).forward.__get__(self.module)

    @property
    def __code__(self) -> CodeType:  # which torch.export reads
        return self.__wrapped__.__code__

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)


def _notice_a_copy(module: Module, _: Any) -> None:
    """A shallow copy, such as DataParallel's, has its original's `forward`. This call has taken that."""
    own = None if torch.compiler.is_compiling() else vars(module).get("forward")
    if isinstance(own, FusedForward) and own.module is not module:
        _copies.forward = module.forward = FusedForward(module, own.function, own.min_edges)


class FusedFunction(_Fused):
    is_layer = False

    def __init__(self, function: Callable[..., Any], min_edges: int | None) -> None:
        super().__init__(min_edges)
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.run(self.function, args, kwargs)

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        """So that it can decorate a method."""
        return self if owner is None else MethodType(self, owner)
