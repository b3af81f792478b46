"""All of torch's private names that the package uses. They only tell when a faster path is safe.

If a release lacks one, the answers here are the cautious ones: operators then go through the dispatcher, and
layers run PyG's own code.
"""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Module
from torch.nn.modules import module as all_modules

_HOOKS = ("forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks")

try:
    from torch._C import (
        DisableTorchFunction,
        _are_functorch_transforms_active,
        _is_any_autocast_enabled,
        _is_torch_function_mode_enabled,
        _is_tracing,
        _len_torch_dispatch_stack,
    )
    from torch._C._functorch import is_gradtrackingtensor
    from torch.utils._python_dispatch import _disable_current_modes
except ImportError:
    ARE_KNOWN = False
else:
    ARE_KNOWN = (
        hasattr(forward_ad, "_current_level")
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


def may_track_gradient(tensor: Tensor) -> bool:
    """Whether `torch.func` may be differentiating by it."""
    return is_gradtrackingtensor(tensor) if ARE_KNOWN else torch.func.debug_unwrap(tensor) is not tensor


# The rest is for the fused layers, which run only if the names are known.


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
    with _disable_current_modes(), DisableTorchFunction():
        yield


def mark_dynamic(tensor: Tensor, dim: int) -> None:
    """Asks torch.compile not to specialise on a size. Without the hint it compiles once more."""
    with contextlib.suppress(AttributeError):
        torch._dynamo.maybe_mark_dynamic(tensor, dim)
