"""All of torch's private names that the package uses. They only tell when a faster path is safe.

If a release lacks one, the answers here are the cautious ones: operators then go through the dispatcher,
layers run PyG's own code, and `fuse` leaves all to torch.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, fx
from torch.autograd import forward_ad
from torch.nn import Module
from torch.nn.modules import module as all_modules

Function = TypeVar("Function", bound=Callable[..., Any])

_HOOKS = ("forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks")
_AUTOGRAD_KEYS = ("AutogradFunctionality", "ADInplaceOrView")


try:
    from torch._C import (
        DisableTorchFunction,
        DispatchKey,
        _are_functorch_transforms_active,
        _dispatch_tls_is_dispatch_key_excluded,
        _EnableTorchFunction,
        _get_dispatch_mode,
        _has_storage,
        _is_any_autocast_enabled,
        _is_fwd_grad_enabled,
        _is_torch_function_mode_enabled,
        _is_tracing,
        _len_torch_dispatch_stack,
        _SetExcludeDispatchKeyGuard,
        _TorchDispatchModeKey,
        _will_engine_execute_node,
    )
    from torch._C._autograd import _get_current_graph_task_keep_graph, _top_saved_tensors_default_hooks
    from torch._C._dynamo.eval_frame import get_eval_frame_callback
    from torch._dynamo.comptime import ComptimeContext, ComptimeVar, comptime
    from torch._dynamo.output_graph import OutputGraph
    from torch._functorch.pyfunctorch import (
        retrieve_all_functorch_interpreters,
        temporarily_clear_interpreter_stack,
    )
    from torch._guards import detect_fake_mode
    from torch._subclasses import FakeTensor
    from torch.autograd import _unsafe_preserve_version_counter
    from torch.utils._python_dispatch import _disable_current_modes
except ImportError:
    ARE_KNOWN = False
else:
    ARE_KNOWN = (
        hasattr(forward_ad, "_current_level")
        and all(hasattr(DispatchKey, key) for key in _AUTOGRAD_KEYS)
        and hasattr(_TorchDispatchModeKey, "PROXY")
        and hasattr(Tensor, "_version")
        and hasattr(Tensor, "_make_wrapper_subclass")
        and hasattr(torch, "_disable_dynamo")
        and hasattr(ComptimeContext, "_i_will_not_complain_if_bc_breaks_InstructionTranslator")
        and hasattr(ComptimeVar, "_i_will_not_complain_if_bc_breaks_VariableTracker")
        and hasattr(OutputGraph, "add_graph_finalizer")
        and hasattr(Module(), "_modules")
        and all(hasattr(Module(), f"_{kind}") and hasattr(all_modules, f"_global_{kind}") for kind in _HOOKS)
    )


def may_be_intercepted() -> bool:
    """Whether something may want to see each operator."""
    return bool(
        not ARE_KNOWN
        or _is_any_autocast_enabled()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def may_be_transformed() -> bool:
    """Whether forward mode or a transform of `torch.func` may be at work."""
    return not ARE_KNOWN or _are_functorch_transforms_active() or forward_ad._current_level >= 0


def may_be_in_forward_mode() -> bool:
    return not ARE_KNOWN or forward_ad._current_level >= 0


def without_transforms() -> contextlib.AbstractContextManager[None]:
    """Hides the body from `torch.func`."""
    is_active = ARE_KNOWN and _are_functorch_transforms_active()
    return temporarily_clear_interpreter_stack() if is_active else contextlib.nullcontext()


# The rest is for the fused layers and for `fuse`, which run only if the names are known.


def transforms() -> tuple[str, ...]:
    """Those at work: "Grad", "Jvp", "Vmap", "Functionalize", and "Dual" for `forward_ad`."""
    if not may_be_transformed():
        return ()
    names = tuple(x.key().name for x in retrieve_all_functorch_interpreters())
    return (*names, "Dual") if forward_ad._current_level >= 0 and "Jvp" not in names else names


def submodule(module: Module, name: str) -> Module | None:
    return module._modules.get(name)


def count_forward_pre_hooks(module: Module) -> int:
    return len(module._forward_pre_hooks)


def has_other_hooks(module: Module) -> bool:
    """Whether it has hooks besides those, or all modules have."""
    return bool(
        module._forward_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or all_modules._global_forward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_backward_pre_hooks
        or all_modules._global_backward_hooks
    )


@contextlib.contextmanager
def without_modes() -> Iterator[None]:
    """Hides the body from dispatch modes and from `__torch_function__`."""
    with (
        _disable_current_modes() if _len_torch_dispatch_stack() else contextlib.nullcontext(),
        DisableTorchFunction(),
    ):
        yield


def is_any_autocast_enabled() -> bool:
    return bool(_is_any_autocast_enabled())


def without_functions() -> contextlib.AbstractContextManager[None]:
    """Hides the body from `__torch_function__` alone."""
    return DisableTorchFunction()


def with_functions() -> contextlib.AbstractContextManager[None]:
    return _EnableTorchFunction()


@contextlib.contextmanager
def with_autograd() -> Iterator[None]:
    """Has autograd record the body even in `__torch_dispatch__`, and keeps it out of a checkpoint."""
    with contextlib.ExitStack() as stack:
        if not torch.is_inference_mode_enabled():
            for key in (getattr(DispatchKey, name) for name in _AUTOGRAD_KEYS):
                if _dispatch_tls_is_dispatch_key_excluded(key):
                    stack.enter_context(_SetExcludeDispatchKeyGuard(key, False))
        if is_in_checkpoint():
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x))
        yield


def make_wrapper(
    kind: type[Tensor],
    shape: Sequence[int],
    dtype: torch.dtype,
    device: torch.device,
    requires_grad: bool = False,
) -> Any:
    """A tensor of that subclass without memory."""
    return Tensor._make_wrapper_subclass(kind, shape, dtype=dtype, device=device, requires_grad=requires_grad)


def has_storage(tensor: Tensor) -> bool:
    return bool(_has_storage(tensor))


def not_compiled(function: Function) -> Function:
    """As `torch.compiler.disable`, but it imports the compiler only when the function is called."""
    return torch._disable_dynamo(function) if ARE_KNOWN else function


def is_compiler_watching() -> bool:
    """Whether torch.compile would take up a function that is called now."""
    return get_eval_frame_callback() is not None


def applier_of(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Its `apply`, without the part in Python, which only `torch.func` needs."""
    return super(torch.autograd.Function, function).apply


def keeping_version(tensor: Tensor) -> contextlib.AbstractContextManager[None]:
    return _unsafe_preserve_version_counter(tensor)


def version_of(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def is_being_traced() -> bool:
    """Whether TorchScript or `make_fx` records the operations."""
    return _is_tracing() or _get_dispatch_mode(_TorchDispatchModeKey.PROXY) is not None


def is_in_autograd_function() -> bool:
    return not _is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def is_in_checkpoint() -> bool:
    hooks = _top_saved_tensors_default_hooks(True)
    return hooks is not None and getattr(hooks[0], "__module__", "") == "torch.utils.checkpoint"


def keeps_graph() -> bool:
    """Whether the backward that is running may run again."""
    return bool(_get_current_graph_task_keep_graph())


def will_execute(node: Any) -> bool:
    """Whether the backward that is running wants the gradient that goes to this node."""
    try:
        return node is not None and _will_engine_execute_node(node)
    except RuntimeError:  # for a leaf that `autograd.grad` asks for
        return True


def mark_dynamic(tensor: Tensor, dim: int) -> None:
    """Asks torch.compile not to specialise on a size. Without the hint it compiles once more."""
    with contextlib.suppress(AttributeError):
        torch._dynamo.maybe_mark_dynamic(tensor, dim)


# The graph that torch.compile captures.


def while_tracing(callback: Callable[..., Any], owner: object) -> None:
    """In code that torch.compile traces, it calls `callback(graph, owner)` with the graph so far.

    That may return a function, which then gets the finished GraphModule before the back end does.
    """
    comptime(_call_back)


def _call_back(context: Any) -> None:
    owner = context.get_local("owner")._i_will_not_complain_if_bc_breaks_VariableTracker().value
    output = context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output
    finalizer = context.get_local("callback").as_python_constant()(context.graph(), owner)
    if finalizer is not None and not output.export:
        output.add_graph_finalizer(finalizer)


def example_of(node: fx.Node) -> Any:
    """What the node gave while it was traced: tensors without data, and numbers that may be symbols."""
    return node.meta.get("example_value")


def set_example(node: fx.Node, compute: Callable[[], Any]) -> None:
    with detect_fake_mode():
        node.meta["example_value"] = compute()


def is_fake(example: Any) -> bool:
    """Whether it stands for a plain tensor."""
    return type(example) is FakeTensor


def hint_of(number: Any) -> Any:
    """Its value in the call that was traced, without a guard. It is None if that depends on data."""
    return number if isinstance(number, int | float) else number.node.hint
