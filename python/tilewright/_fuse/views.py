"""The rule for all views, which reads their meaning from their strides."""

from tilewright._fuse.arithmetic import functions_named
from tilewright._fuse.terms import Term, require
from torch import Tensor

FUNCTIONS = frozenset(
    functions_named(
        "view reshape flatten unflatten squeeze unsqueeze expand broadcast_to view_as reshape_as expand_as "
        "transpose swapaxes permute movedim narrow select split split_with_sizes chunk unbind __getitem__ "
        "contiguous detach"
    )
) | {Tensor.mT.__get__}


def is_permuted(x: Tensor) -> bool:
    strides = [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and stride != 0]
    return strides != sorted(strides, reverse=True)


def view_term(x: Term, base: Tensor, view: Tensor) -> Term:
    """`base` is a contiguous stand-in for `x`, without data."""
    keeps_rows = view.dim() > 0 and len(view) == len(base) and view.stride(0) == base.stride(0)
    require(keeps_rows and view.dtype is base.dtype, "works across the rows")
    if view.numel() == base.numel() and view.is_contiguous():
        return x

    # Each axis of the view is constant, or runs along one of the base.
    strides = {base.stride(dim): dim for dim in range(1, base.dim()) if base.shape[dim] > 1}
    axes = list(zip(view.shape[1:], view.stride()[1:], strict=True))
    running = [(size, stride) for size, stride in axes if size > 1 and stride != 0]
    require(all(stride in strides for _, stride in running))
    extents = {strides[stride]: size for size, stride in running}
    require(len(extents) == len(running))
    for dim in strides.values():
        start = view.storage_offset() // base.stride(dim) % base.shape[dim]
        stop = start + extents.get(dim, 1)
        require(stop <= base.shape[dim])
        x = x.then("slice", dim - 1, start, stop)
    x = _permuted(x, list(extents), extents)
    sizes = [size if stride != 0 else 1 for size, stride in axes]
    return x.then("reshape", *sizes).then("broadcast", *view.shape[1:])


def _permuted(x: Term, order: list[int], extents: dict[int, int]) -> Term:
    """Up to three axes get into any order by rotations, and a swap of the last two."""
    present = sorted(order)
    while present[:1] != order[:1]:
        x = x.then("reshape", extents[present[0]], -1).then("transpose")
        present = [*present[1:], present[0]]
    return x if present == order else x.then("reshape", *(extents[dim] for dim in present)).then("transpose")
