"""What each of this folder's cases consists of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from bench.case import Result

_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class Launch:
    """The arguments that follow from one configuration, in either language."""

    grid: tuple[int, ...]
    integers: tuple[int, ...]
    tables: tuple[Tensor, ...] = ()  # inputs that depend on the tiles


@dataclass(frozen=True)
class Problem:
    kernel: str
    inputs: tuple[Tensor, ...]
    formula: Callable[..., Result]  # of the inputs
    launch: Callable[..., Launch]  # of a configuration's tile sizes
    configurations: Sequence[tuple[int, ...]]  # tile sizes, then warps and stages
    library: Callable[..., Result] | None = None  # a function of torch that does it all


@dataclass(frozen=True)
class Inputs:
    """Makes them for a device: large and in bf16 for a GPU, smaller and in f32 for a CPU."""

    random: torch.Generator
    on_gpu: bool

    @property
    def dtype(self) -> torch.dtype:
        return self.pick(torch.bfloat16, torch.float32)

    def pick(self, on_gpu: _Choice, on_cpu: _Choice) -> _Choice:
        return on_gpu if self.on_gpu else on_cpu

    def normal(self, *shape: int, scale: float = 1, dtype: torch.dtype | None = None) -> Tensor:
        return (torch.randn(shape, generator=self.random, device=self.random.device) * scale).to(
            dtype or self.dtype
        )

    def positive(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return (0.5 + 0.5 * torch.rand(shape, generator=self.random, device=self.random.device)).to(dtype)

    def integers(self, low: int, high: int, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
        return torch.randint(low, high, shape, generator=self.random, device=self.random.device, dtype=dtype)


def cdiv(count: int, size: int) -> int:
    return -(-count // size)
