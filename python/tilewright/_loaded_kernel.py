"""A user's tile kernel, which is launched as Triton's are: `kernel[grid](*arguments)`."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from tilewright import _native
from tilewright._dispatch import is_tensor
from tilewright._environment import HAS_TORCH
from tilewright._nested import leaves

if HAS_TORCH:
    from torch.overrides import handle_torch_function, has_torch_function

Sizes = int | Sequence[int]
Grid = Sizes | Callable[[dict[int | str, Any]], Sizes]


def cdiv(a: int, b: int) -> int:
    """The ceiling of `a / b`: the number of blocks of `b` elements that cover `a`."""
    return -(-a // b)


class Kernel:
    """`kernel[grid](*arguments, num_warps=4, num_stages=3, fast_math=False, occupancy=0)` launches it.

    A grid is up to three sizes, or a function that makes them from a dict of the arguments, by position and
    by name. Arguments can be passed by name if the definition names them.
    """

    def __init__(self, native: Any, interpret: bool) -> None:
        self._native = native
        self._name: str = native.name
        self._names: list[str] = native.argument_names
        self._callee = self._name, interpret

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        return partial(self._launch, grid)

    def __call__(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError(f"{self._name}: a kernel is launched with a grid, as in {self._name}[grid](...)")

    def __repr__(self) -> str:
        return f"<kernel {self._name}[grid]({', '.join(self._names) or '...'})>"

    def _launch(
        self,
        grid: Grid,
        /,
        *arguments: Any,
        num_warps: int = 4,
        num_stages: int = 3,
        fast_math: bool = False,
        occupancy: int = 0,
        **keywords: Any,
    ) -> None:
        arguments = self._bind(self._names, arguments, keywords)
        sizes = self._sizes(grid, arguments)
        options = num_warps, num_stages, fast_math, occupancy
        launch(partial(_native.launch, self._callee, self._native, sizes, *options), arguments)

    def _bind(
        self, names: list[str], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Any, ...]:
        if not keywords:
            return arguments
        if not self._names:
            raise TypeError(
                f"{self._name}: {', '.join(keywords)} cannot be passed by name, since the kernel does not "
                f'name its arguments, as in tw::Kernel{{"{self._name}", {{"x", "BLOCK"}}, ...}}'
            )
        rest = names[len(arguments) :]
        if keywords.keys() != set(rest):
            raise TypeError(
                f"{self._name}: after {len(arguments)} arguments it takes {rest}, but got {list(keywords)}"
            )
        return (*arguments, *(keywords[name] for name in rest))

    def _sizes(self, grid: Grid, arguments: tuple[Any, ...]) -> tuple[int, ...]:
        if callable(grid):
            grid = grid(dict([*enumerate(arguments), *zip(self._names, arguments, strict=False)]))
        sizes: Sequence[Any] = grid if isinstance(grid, tuple | list) else (grid,)
        if not 1 <= len(sizes) <= 3 or not all(hasattr(size, "__index__") for size in sizes):
            raise TypeError(f"{self._name}: the grid is {grid!r}, but must be one to three integers")
        return (*map(operator.index, sizes), 1, 1)[:3]


class TunedKernel(Kernel):
    """`kernel[grid](*arguments)` launches it with the fastest configuration of its `tw::Autotuner`.

    The tuned constants are left out of the arguments, and a grid that is a function gets them too.
    """

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        return partial(self._launch_tuned, grid)

    def _launch_tuned(self, grid: Grid, /, *arguments: Any, **keywords: Any) -> None:
        arguments = self._bind(
            self._names[: len(self._names) - self._native.tuned_count], arguments, keywords
        )

        def grid_for(tuned: list[int]) -> tuple[int, ...]:
            return self._sizes(grid, (*arguments, *tuned))

        launch(partial(_native.launch_tuned, self._callee, self._native, grid_for), arguments)


def launch(run: Callable[[Any], None], arguments: tuple[Any, ...], out: object = None) -> None:
    """Goes through `__torch_function__`, where `out` tells `fuse` that any tensor may be written."""
    if HAS_TORCH and has_torch_function(arguments):
        tensors = list(filter(is_tensor, leaves(arguments)))
        return handle_torch_function(launch, tensors, run, arguments, out=tensors)
    return run(arguments)
