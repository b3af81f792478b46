"""The native functions as `torch.ops.tilewright`: a schema for each, and the shapes of its results."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from tilewright import _native
from tilewright._graph import Graph
from tilewright._nested import leaves
from torch import Tensor

LIBRARY = torch.library.Library("tilewright", "DEF")
torch.serialization.add_safe_globals([Graph])

Fake = TypeVar("Fake", bound=Callable[..., Any])


def _define(schema: str) -> Callable[[Fake], Fake]:
    """Defines an operator by the name of the decorated function, which makes its results without data."""

    def register(fake: Fake) -> Fake:
        name = fake.__name__
        LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
        LIBRARY.impl(name, getattr(_native, name), "CompositeExplicitAutograd")

        def checked(*arguments: Any) -> Any:
            devices = {str(value.device) for value in leaves(arguments) if isinstance(value, Tensor)}
            if len(devices) > 1:
                raise ValueError(f"{name}: its tensors are on {' and '.join(sorted(devices))}")
            return fake(*arguments)

        torch.library.register_fake(f"tilewright::{name}", checked, lib=LIBRARY)
        return fake

    return register


@torch.compiler.assume_constant_result
def allows_tf32() -> bool:
    """torch.compile watches this setting itself."""
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _like(model: Tensor) -> Tensor:
    return model.new_empty(model.shape)


def _resized(model: Tensor, size: int, dim: int = 0, reduce: str = "sum") -> Tensor:
    shape = list(model.shape)
    shape[dim] = size
    is_integer_mean = reduce == "mean" and not model.is_floating_point()
    return model.new_empty(shape, dtype=torch.float32 if is_integer_mean else model.dtype)


def _in_layout_of(x: Tensor) -> Tensor:
    """Channels are last if a step to the next one is shorter than any to another position."""
    if x.numel() == 0 or any(
        x.shape[d] > 1 and (x.shape[1] == 1 or x.stride(d) <= x.stride(1)) for d in range(2, x.dim())
    ):
        return _like(x)
    return torch.empty_permuted(x.shape, (0, *range(2, x.dim()), 1), dtype=x.dtype, device=x.device)


@_define("(Tensor edge_index, Tensor x, Tensor? edge_weight, SymInt? num_targets) -> Tensor")
def spmm_atomic(edge_index: Tensor, x: Tensor, edge_weight: Tensor | None, num_targets: int | None) -> Tensor:
    return _like(x) if num_targets is None else _resized(x, num_targets)


@_define("(Tensor x, Tensor edge_index, Tensor? edge_weight, str reduce, SymInt? num_targets) -> Tensor")
def gather_scatter(
    x: Tensor, edge_index: Tensor, edge_weight: Tensor | None, reduce: str, num_targets: int | None
) -> Tensor:
    return spmm_atomic(edge_index, x, edge_weight, num_targets)


@_define(
    "(Tensor grad, Tensor x, Tensor edge_index, Tensor? edge_weight, str reduce, Tensor? result, "
    "bool needs_x, bool needs_edge_weight) -> Tensor[]"
)
def gather_scatter_backward(
    grad: Tensor, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None, *rest: Any
) -> list[Tensor]:
    return [
        _like(t)
        for t, is_needed in zip((x, edge_weight), rest[-2:], strict=True)
        if is_needed and t is not None
    ]


@_define("(Tensor src, Tensor index, int dim, SymInt? dim_size, str reduce) -> Tensor")
def scatter(src: Tensor, index: Tensor, dim: int, dim_size: int | None, reduce: str) -> Tensor:
    return _resized(
        src, torch.library.get_ctx().new_dynamic_size() if dim_size is None else dim_size, dim, reduce
    )


@_define("(Tensor grad, Tensor src, Tensor index, int dim, str reduce, Tensor? result) -> Tensor")
def scatter_backward(grad: Tensor, src: Tensor, *rest: Any) -> Tensor:
    return _like(src)


@_define("(Tensor src, Tensor ptr, str reduce) -> Tensor")
def segment_reduce(src: Tensor, ptr: Tensor, reduce: str) -> Tensor:
    return _resized(src, ptr.shape[0] - 1, 0, reduce)


@_define("(Tensor grad, Tensor src, Tensor ptr, str reduce, Tensor? result) -> Tensor")
def segment_reduce_backward(grad: Tensor, src: Tensor, *rest: Any) -> Tensor:
    return _like(src)


@_define("(Tensor input, int dim, Tensor index, Tensor source, Scalar alpha) -> Tensor")
def index_add(input: Tensor, *rest: Any) -> Tensor:
    return _like(input)


@_define("(Tensor(a!) input, int dim, Tensor index, Tensor source, Scalar alpha) -> ()")
def index_add_(*arguments: Any) -> None:
    return None


@_define("(Tensor input, int dim, Tensor index) -> Tensor")
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return _resized(input, index.numel(), dim) if input.dim() > 0 else _like(input)


@_define("(Tensor left, Tensor right, Tensor? left_index, Tensor? right_index, str op) -> Tensor")
def sampled_op(left: Tensor, right: Tensor, left_index: Tensor | None, *rest: Any) -> Tensor:
    return _like(left) if left_index is None else _resized(left, left_index.shape[0])


@_define(
    "(Tensor grad, Tensor left, Tensor right, Tensor? left_index, Tensor? right_index, "
    "str op) -> (Tensor, Tensor)"
)
def sampled_op_backward(grad: Tensor, left: Tensor, right: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return _like(left), _like(right)


@_define("(Tensor src, Tensor index, SymInt? num_nodes) -> Tensor")
def edge_softmax(src: Tensor, *rest: Any) -> Tensor:
    return _like(src)


@_define("(Tensor grad, Tensor result, Tensor index, SymInt? num_nodes) -> Tensor")
def edge_softmax_backward(grad: Tensor, *rest: Any) -> Tensor:
    return _like(grad)


_GAT = (
    "Tensor x, Tensor alpha_src, Tensor alpha_dst, Tensor edge_index, float negative_slope, "
    "Tensor? alpha_edge, float dropout, SymInt rng_seed, Tensor? rng_offset"
)


@_define(f"({_GAT}, bool return_attention, bool needs_backward) -> Tensor[]")
def gat_aggregate(
    x: Tensor, alpha_src: Tensor, alpha_dst: Tensor, edge_index: Tensor, *rest: Any
) -> list[Tensor]:
    """The sums and the normalizers of each softmax; then perhaps the attention and the unrounded sums."""
    targets, heads = alpha_dst.shape
    normalizers = x.new_empty(targets, 2, heads, dtype=torch.promote_types(x.dtype, torch.float32))
    return_attention, needs_backward = rest[-2:]
    results = [_resized(x, targets), normalizers]
    if return_attention:
        results.append(x.new_empty(edge_index.shape[1], heads))
    if needs_backward and normalizers.dtype != x.dtype:
        results.append(torch.empty_like(results[0], dtype=normalizers.dtype))
    return results


@_define(
    f"(Tensor grad, Tensor? grad_attention, Tensor out, Tensor normalizers, Tensor? attention, "
    f"Tensor? unrounded, {_GAT}) -> Tensor[]"
)
def gat_aggregate_backward(*arguments: Any) -> list[Tensor]:
    x, alpha_src, alpha_dst, _, _, alpha_edge = arguments[6:12]
    return [_like(t) for t in (x, alpha_src, alpha_dst, alpha_edge) if t is not None]


@_define("(Tensor x, int num_groups, Tensor? weight, Tensor? bias, float eps) -> Tensor")
def group_norm(x: Tensor, *rest: Any) -> Tensor:
    return _in_layout_of(x)


@_define("(Tensor grad, Tensor x, int num_groups, Tensor? weight, float eps) -> (Tensor, Tensor, Tensor)")
def group_norm_backward(grad: Tensor, x: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    return _in_layout_of(x), x.new_empty(x.shape[1]), x.new_empty(x.shape[1])


@_define(
    "(Tensor rowptr, Tensor col, Tensor seed, SymInt walk_length, float p, float q, SymInt rng_seed, "
    "Tensor? rng_offset, bool col_is_sorted) -> Tensor"
)
def random_walk(rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, *rest: Any) -> Tensor:
    return seed.new_empty(seed.shape[0], walk_length + 1, dtype=torch.promote_types(col.dtype, seed.dtype))


@_define("(Tensor inputs, Tensor ptr, Tensor other, Tensor? bias, bool allow_tf32) -> Tensor")
def segment_matmul(inputs: Tensor, ptr: Tensor, other: Tensor, *rest: Any) -> Tensor:
    return inputs.new_empty(inputs.shape[0], other.shape[2])


@_define(
    "(Tensor grad, Tensor inputs, Tensor ptr, Tensor other, bool needs_inputs, bool needs_other, "
    "bool needs_bias, bool allow_tf32) -> Tensor[]"
)
def segment_matmul_backward(
    grad: Tensor, inputs: Tensor, ptr: Tensor, other: Tensor, *flags: bool
) -> list[Tensor]:
    shapes = inputs.shape, other.shape, (other.shape[0], other.shape[2])
    return [grad.new_empty(shape) for shape, is_needed in zip(shapes, flags[:3], strict=True) if is_needed]


@_define("(Tensor[] inputs, Tensor[] others, Tensor[] biases, bool allow_tf32) -> Tensor[]")
def grouped_matmul(inputs: list[Tensor], others: list[Tensor], *rest: Any) -> list[Tensor]:
    return [a.new_empty(a.shape[0], b.shape[1]) for a, b in zip(inputs, others, strict=True)]


@_define(
    "(Tensor[] grads, Tensor[] inputs, Tensor[] others, bool needs_inputs, bool needs_others, "
    "bool needs_biases, bool allow_tf32) -> Tensor[]"
)
def grouped_matmul_backward(
    grads: list[Tensor], inputs: list[Tensor], others: list[Tensor], *flags: bool
) -> list[Tensor]:
    lists = [a.shape for a in inputs], [b.shape for b in others], [b.shape[1:] for b in others]
    return [
        grads[0].new_empty(shape)
        for shapes, is_needed in zip(lists, flags[:3], strict=True)
        if is_needed
        for shape in shapes
    ]
