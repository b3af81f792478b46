"""The rules for operations that work on each row by itself. Each takes the arguments of torch's function."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import torch
from tilewright._fuse.terms import Slot, Term, cast, constant, operand, require, where
from tilewright._kinds import FLOATS
from torch import Tensor
from torch.nn import functional

Formula = TypeVar("Formula", bound=Callable[..., Term])


class Rule(NamedTuple):
    formula: Callable[..., Term]
    is_elementwise: bool


RULES: dict[Callable[..., Any], Rule] = {}


def functions_named(names: str, owners: Sequence[Any] = (torch, Tensor, functional)) -> list[Any]:
    return [getattr(owner, name) for name in names.split() for owner in owners if hasattr(owner, name)]


def _rule(names: str, *owners: Any, is_elementwise: bool = True) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        for function in functions_named(names, owners) if owners else functions_named(names):
            RULES[function] = Rule(formula, is_elementwise)
        return formula

    return register


_on_features = partial(_rule, is_elementwise=False)


def _unary(op: str, input: Term) -> Term:
    return input.then(op)


def _piecewise_constant(input: Term, value: Term) -> Term:
    """As in torch, `input` gets a gradient of zeros, which an infinite derivative turns into NaN."""
    return where(input < input, input, value.then("detach"))


def _step(op: str, input: Term) -> Term:
    return _piecewise_constant(input, input.then(op))


def _binary(op: str, input: Any, other: Any) -> Term:
    return Term(op, operand(input), operand(other))


def _comparison(op: str, input: Slot, other: Any) -> Term:
    """Torch rounds a number to the tensor's type, and the message may be computed in a wider one."""
    if isinstance(other, int | float) and input.dtype in FLOATS:
        other = torch.tensor(other, dtype=input.dtype, device="cpu").item()
    return _binary(op, input, other)


def _on_masks(op: str, *masks: Any) -> Term:
    require(all(isinstance(x, Slot) and x.dtype is torch.bool for x in masks))
    return Term(op, *masks)


def _each(names: str, formula: Callable[..., Term], spellings: str = "{0}", **kind: bool) -> None:
    """For operations that have the same name in torch and in a message."""
    for name in names.split():
        _rule(spellings.format(name), **kind)(partial(formula, name))


_each("abs sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh erf sigmoid neg relu silu", _unary)
_each("floor ceil trunc", _step)
_each("eq ne lt le gt ge", _comparison, "{0} __{0}__")
_each("and or xor", _on_masks, "logical_{0} bitwise_{0} __{0}__")
_rule("logical_not bitwise_not __invert__")(partial(_on_masks, "not"))
_rule("negative __neg__")(partial(_unary, "neg"))
_rule("round")(partial(_step, "rint"))
_rule("mul multiply __mul__ __rmul__")(partial(_binary, "mul"))
_rule("minimum min")(partial(_binary, "minimum"))
_rule("maximum max")(partial(_binary, "maximum"))
_rule("atan2 arctan2")(partial(_binary, "atan2"))
_rule("fmod")(partial(_binary, "mod"))
_rule("square")(lambda input: input * input)
_rule("reciprocal")(lambda input: 1 / input)
_rule("sign")(lambda input: _piecewise_constant(input, (input > 0) - (input < 0)))
_rule("isnan")(lambda input: Term("ne", input, input))
_rule("isinf")(lambda input: Term("eq", input.then("abs"), math.inf))
_rule("clone")(lambda input: input)
_rule("__rsub__ rsub")(lambda input, other: operand(other) - input)
_rule("__rdiv__ __rtruediv__")(lambda input, other: operand(other) / input)
_rule("addcmul")(lambda input, tensor1, tensor2, *, value=1: input + operand(value) * tensor1 * tensor2)
_rule("lerp")(lambda input, end, weight: input + operand(weight) * (end - input))
_rule("where", torch)(lambda condition, input, other: where(condition, operand(input), operand(other)))
_rule("where", Tensor)(lambda input, condition, other: where(condition, input, operand(other)))
_rule("masked_fill")(lambda input, mask, value: where(mask, operand(value), input))


@_rule("add __add__ __radd__")
def _add(input: Any, other: Any, *, alpha: float = 1) -> Term:
    return operand(input) + operand(other) * operand(alpha)


@_rule("sub subtract __sub__")
def _sub(input: Any, other: Any, *, alpha: float = 1) -> Term:
    return operand(input) - operand(other) * operand(alpha)


@_rule("div divide true_divide __truediv__")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Term:
    require(rounding_mode is None)
    return operand(input) / operand(other)


@_rule("pow __pow__")
def _pow(input: Any, exponent: Any) -> Term:
    x = operand(input)
    if exponent == 0:
        return _piecewise_constant(x, constant(1))
    if isinstance(exponent, Term) or exponent not in (-2, -1, -0.5, 0.5, 1, 2, 3, 4):
        return Term("pow", x, operand(exponent))
    if abs(exponent) == 0.5:
        return x.then("sqrt" if exponent > 0 else "rsqrt")
    power = reduce(Term.__mul__, [x] * int(abs(exponent)))
    return power if exponent > 0 else 1 / power


@_rule("clamp clip")
def _clamp(input: Term, min: Any = None, max: Any = None) -> Term:
    require(not isinstance(min, Term) and not isinstance(max, Term))
    x = input if min is None else where(input < (low := operand(min)), low, input)
    return x if max is None else where(x > (high := operand(max)), high, x)


_rule("clamp_min")(lambda input, min: _clamp(input, min))
_rule("clamp_max")(lambda input, max: _clamp(input, None, max))


def convert(input: Slot, dtype: torch.dtype) -> Term:
    """A message computes in f64 only if it reads that."""
    require(dtype in (*FLOATS, torch.bool) and (dtype is not torch.float64 or input.dtype is dtype))
    return cast(input, dtype)


_rule("to", Tensor)(convert)

# Activations. Torch's `inplace` has been dealt with.

_rule("mish")(lambda input: input * input.then("softplus").then("tanh"))
_rule("logsigmoid")(lambda input: -(-input).then("softplus"))
_rule("softsign")(lambda input: input / (input.then("abs") + 1))
_rule("leaky_relu")(
    lambda input, negative_slope=0.01: where(input > 0, input, input * operand(negative_slope))
)


@_rule("elu")
def _elu(input: Term, alpha: float = 1) -> Term:
    return input.then("elu") * (1 if alpha == 1 else where(input > 0, 1, operand(alpha)))


@_rule("hardtanh")
def _hardtanh(input: Term, min_val: float = -1, max_val: float = 1) -> Term:
    return where(input <= min_val, min_val, where(input >= max_val, max_val, input))


_rule("relu6")(lambda input: _hardtanh(input, 0, 6))
_rule("selu")(lambda input: _elu(input, 1.6732632423543772) * 1.0507009873554805)


@_rule("gelu")
def _gelu(input: Term, approximate: str = "none") -> Term:
    if approximate == "none":
        return input.then("gelu")
    inner = (input + input * input * input * 0.044715) * math.sqrt(2 / math.pi)
    return input * (inner.then("tanh") + 1) * 0.5


@_rule("softplus")
def _softplus(input: Slot, beta: float = 1, threshold: float = 20) -> Term:
    smooth = (input * beta).then("softplus") / beta
    # From 20 on, f32 cannot tell the two apart.
    is_seamless = threshold >= 20 and input.dtype is not torch.float64
    return smooth if is_seamless else where(input * beta > threshold, input, smooth)


def _by_channel(input: Slot, weight: Slot) -> Term:
    require(input.has_rows and not weight.has_rows and len(input.shape) > 1)
    return weight.then("reshape", -1, *[1] * (len(input.shape) - 2))


@_on_features("prelu")
def _prelu(input: Slot, weight: Slot) -> Term:
    return where(input > 0, input, input * _by_channel(input, weight))


# Along the features. Each keeps the axes that it reduces.


def _reduce(op: str, x: Term, model: Slot, dim: Any) -> Term:
    require(dim is not None and dim not in ((), []), "works across the rows")
    for own in dim if isinstance(dim, Sequence) else [dim]:
        x = x.then(op, model.axis(own))
    return x


def _reduction(op: str, input: Slot, dim: Any = None, keepdim: bool = False) -> Term:
    return _reduce(op, input, input, dim)


_each("sum amin amax", _reduction, is_elementwise=False)


def _mean_of(x: Term, model: Slot, dim: Any) -> Term:
    total = _reduce("sum", x, model, dim)
    return total / math.prod(model.shape[own] for own in (dim if isinstance(dim, Sequence) else [dim]))


_on_features("mean")(lambda input, dim=None, keepdim=False: _mean_of(input, input, dim))


@_on_features("norm", torch, Tensor)
def _norm(
    input: Slot, p: Any = "fro", dim: Any = None, keepdim: bool = False, out: None = None, dtype: None = None
) -> Term:
    require(p in (1, 2, "fro") and dtype is None)
    if p == 1:
        return _reduce("sum", input.then("abs"), input, dim)
    squares = _reduce("sum", input * input, input, dim)
    is_zero = Term("eq", squares, 0)  # where torch's derivative is 0
    return where(is_zero, 0, where(is_zero, 1, squares).then("sqrt"))


@_on_features("vector_norm norm", torch.linalg)
def _vector_norm(x: Slot, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Term:
    require(isinstance(dim, int))
    return _norm(x, 2 if ord is None else ord, dim)


@_on_features("normalize", functional)
def _normalize(input: Slot, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Term:
    return input / _clamp(_norm(input, p, dim), eps)


@_on_features("cosine_similarity")
def _cosine_similarity(x1: Slot, x2: Slot, dim: int = 1, eps: float = 1e-8) -> Term:
    require(x1.shape == x2.shape)
    # Torch clamps the norms behind autograd's back.
    norms = [_norm(x, 2, dim) for x in (x1, x2)]
    first, second = (norm + (_clamp(norm, eps) - norm).then("detach") for norm in norms)
    return _reduce("sum", (x1 / first) * (x2 / second), x1, dim)


def _shifted(input: Slot, dim: Any, dtype: Any) -> Term:
    require(dtype is None)
    return input - _reduce("amax", input.then("detach"), input, dim)


@_on_features("softmax")
def _softmax(input: Slot, dim: Any = None, dtype: Any = None, *, _stacklevel: int = 0) -> Term:
    weights = _shifted(input, dim, dtype).then("exp")
    return weights / _reduce("sum", weights, input, dim)


@_on_features("log_softmax")
def _log_softmax(input: Slot, dim: Any = None, dtype: Any = None, *, _stacklevel: int = 0) -> Term:
    x = _shifted(input, dim, dtype)
    return x - _reduce("sum", x.then("exp"), input, dim).then("log")


def _affine(x: Term, weight: Term | None, bias: Term | None) -> Term:
    require(not any(isinstance(own, Slot) and own.has_rows for own in (weight, bias)))
    return x * (weight or 1) + (bias or 0)


@_on_features("layer_norm", functional)
def _layer_norm(
    input: Slot, normalized_shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Term:
    dims = range(-len(normalized_shape), 0)
    centred = input - _mean_of(input, input, dims)
    return _affine(centred * (_mean_of(centred * centred, input, dims) + eps).then("rsqrt"), weight, bias)


@_on_features("batch_norm", functional)
def _batch_norm(
    input: Slot,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Term:
    require(not training, "works across the rows in training")
    mean, variance, weight, bias = (
        x and _by_channel(input, x) for x in (running_mean, running_var, weight, bias)
    )
    return _affine((input - mean) * (variance + eps).then("rsqrt"), weight, bias)


def _joined(pieces: Sequence[Term], models: Sequence[Slot], axis: int) -> Term:
    require(all(x.has_rows for x in models))
    return Term("cat", *pieces, attributes=(axis,))


@_on_features("cat concat", torch)
def _cat(tensors: Sequence[Slot], dim: int = 0) -> Term:
    return _joined(tensors, tensors, tensors[0].axis(dim))


@_on_features("stack", torch)
def _stack(tensors: Sequence[Slot], dim: int = 0) -> Term:
    axis = tensors[0].axis(dim, 1)
    features = tensors[0].shape[1:]
    return _joined([x.then("reshape", *features[:axis], 1, *features[axis:]) for x in tensors], tensors, axis)


@_on_features("repeat", Tensor)
def _repeat(input: Slot, *repeats: Any) -> Term:
    counts = tuple(repeats[0] if isinstance(repeats[0], Sequence) else repeats)
    require(len(counts) == len(input.shape) and counts[0] == 1, "works across the rows")
    x: Term = input
    for axis, (count, size) in enumerate(zip(counts[1:], input.shape[1:], strict=True)):
        x = x if size == 1 else Term("cat", *[x] * count, attributes=(axis,))
    return x.then(
        "broadcast", *(count * size for count, size in zip(counts[1:], input.shape[1:], strict=True))
    )


# Products.


@_on_features("linear", functional)
def _linear(input: Slot, weight: Slot, bias: Slot | None = None) -> Term:
    require(input.has_rows and len(input.shape) > 1 and not weight.has_rows and len(weight.shape) == 2)
    return _affine(Term("matmul", input, weight.then("transpose")), None, bias)


@_on_features("matmul __matmul__ mm bmm mv")
def _matmul(input: Slot, other: Slot) -> Term:
    ranks = len(input.shape), len(other.shape)
    require(
        input.has_rows and (ranks[0] == ranks[1] > 2 if other.has_rows else ranks[0] > 1 and ranks[1] < 3)
    )
    return Term("matmul", input, other)


PRODUCTS = (_linear, _matmul)
