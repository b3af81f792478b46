"""Sends a call to the native module: directly, or through torch's dispatcher where that has work to do."""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np
from tilewright import _native
from tilewright._environment import HAS_TORCH
from tilewright._nested import leaves

if HAS_TORCH:
    import torch
    from tilewright import _formulas
    from tilewright._kinds import PLAIN_TENSORS
    from tilewright._torch_internals import may_be_intercepted, may_be_transformed
    from torch.autograd import forward_ad

_SCALARS = {int, float, str, bool, type(None)}
_NOTHING, _AUTOGRAD, _DISPATCHER = range(3)

# Each operator as an autograd function, which costs far less than the dispatcher.
DIFFERENTIATED: dict[str, Callable[..., Any]] = {}


def is_tensor(array: object) -> bool:
    return HAS_TORCH and isinstance(array, torch.Tensor)


def as_number(operator: str, name: str, value: Any) -> Any:
    """Python's own number for NumPy's, which no schema takes, or for a tensor that is a constant."""
    if type(value) in _SCALARS:
        return value
    if not is_tensor(value):
        return value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    if needs_gradient(value) or _is_transformed(value):
        raise TypeError(f"{operator}: {name} requires a gradient, but is a number that gets none")
    return value.item() if value.numel() == 1 else value


def needs_gradient(*arrays: Any) -> bool:
    return any(is_tensor(array) and array.requires_grad for array in arrays) and torch.is_grad_enabled()


def may_need_gradient(*arrays: Any) -> bool:
    """A program that is being recorded for later may be differentiated then."""
    return needs_gradient(*arrays) or (
        is_tensor(arrays[0]) and (torch.compiler.is_exporting() or torch.jit.is_tracing())
    )


def _needs(arguments: Any) -> int:
    """The most that any argument needs: _NOTHING, _AUTOGRAD or _DISPATCHER."""
    most = _NOTHING
    for argument in arguments:
        kind = type(argument)
        if kind in PLAIN_TENSORS:
            if argument.is_meta:
                return _DISPATCHER
            if argument.requires_grad and torch.is_grad_enabled():
                most = _AUTOGRAD
        elif kind not in _SCALARS and (
            _needs(argument) if kind is list else isinstance(argument, torch.Tensor)
        ):
            return _DISPATCHER
    return most


def call(name: str, *arguments: Any) -> Any:
    if not HAS_TORCH:
        return getattr(_native, name)(*arguments)
    if torch.compiler.is_compiling():
        if torch.compiler.is_exporting() and _goes_to_onnx(name):
            return getattr(_formulas, name)(*arguments)
        return getattr(torch.ops.tilewright, name).default(*arguments)
    if not (may_be_intercepted() and _has_tensor(arguments[0])):
        needs = _needs(arguments)
        if needs == _NOTHING:
            return getattr(_native, name)(*arguments)
        if needs == _AUTOGRAD and name in DIFFERENTIATED:
            return DIFFERENTIATED[name](*arguments)
    # The dispatcher would take a missing rule for a derivative of zero.
    is_transformed = may_be_transformed() and any(map(_is_transformed, filter(is_tensor, leaves(arguments))))
    if (is_transformed and hasattr(_formulas, name)) or (torch.jit.is_tracing() and _goes_to_onnx(name)):
        return getattr(_formulas, name)(*arguments)
    try:
        return getattr(torch.ops.tilewright, name).default(*arguments)
    except RuntimeError as error:
        if "Expected a value of type" not in str(error):
            raise
        raise TypeError(str(error).partition("\n")[0]) from None


def _goes_to_onnx(name: str) -> bool:
    return bool(torch.onnx.is_in_onnx_export()) and hasattr(_formulas, name)


def _is_transformed(tensor: Any) -> bool:
    """By `torch.func`, or by forward mode."""
    if torch.compiler.is_compiling():
        return False
    return torch.func.debug_unwrap(tensor) is not tensor or forward_ad.unpack_dual(tensor).tangent is not None


def _has_tensor(argument: Any) -> bool:
    return any(map(is_tensor, argument)) if isinstance(argument, list) else is_tensor(argument)


def seed_for(operator: str, model: Any, rng_seed: int | None) -> tuple[int, Any]:
    """A seed as an int64, and an offset on the device of `model`.

    Without `rng_seed`, torch's generator draws the offset. So it follows `torch.manual_seed`, and is new
    in each call of a compiled function and each replay of a CUDA graph.
    """
    if rng_seed is None:
        return (
            (0, torch.randint(2**62, (1,), device=model.device))
            if is_tensor(model)
            else (secrets.randbits(63), None)
        )
    rng_seed = as_number(operator, "rng_seed", rng_seed)
    if not 0 <= rng_seed < 2**64:
        raise ValueError(f"rng_seed is {rng_seed}, but must be from 0 to 2**64 - 1")
    return (rng_seed if rng_seed < 2**63 else rng_seed - 2**64), None
