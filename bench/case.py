"""What a suite hands over to be measured, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import torch

OPERATOR = "Tilewright"
FLAT = "Flat kernel"
COMPILED = "Fused and compiled"
OURS = (OPERATOR, FLAT, COMPILED)
PEERS = ("Triton", "Inductor", "cuSPARSE", "MKL", "PyTorch", "PyG", "Sparse", "Loop", "Ours in f32", "Floor")
RIVALS = PEERS[:-1]  # A floor computes no result.

Result: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]
# Does all the timed work, zeroing included.
Call = Callable[[], Result]


def tensors_of(result: Result) -> tuple[torch.Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


class SkipError(Exception):
    """A contender cannot run here, for a reason that is no fault of its own."""


@dataclass(frozen=True)
class Contender:
    """One way to compute a case. Contenders that share a name share a column, which shows the fastest."""

    name: str
    prepare: Callable[[], Call]  # not timed
    variant: str = ""
    is_checked: bool = True  # a floor only moves the same memory


@dataclass(frozen=True)
class Case:
    label: str
    group: str  # the cases of one group share a geometric mean
    contenders: list[Contender]
    reference: Result  # f64
    traffic: int  # roughly the bytes that one call moves
    by_wall: bool = False  # on a GPU too, where a peer cannot be captured or the host's time matters
    least_traffic: int = 0  # if known, the bytes of reading each input and writing each result once
    rms_tolerance: float | None = None  # where single elements may rightly be far off

    @property
    def is_cuda(self) -> bool:
        return bool(tensors_of(self.reference)[0].is_cuda)


@dataclass
class Outcome:
    """Exactly one of `seconds`, `skipped` and `failed` is set."""

    name: str
    variant: str
    seconds: float | None = None
    error: float | None = None
    skipped: str = ""
    failed: str = ""


@dataclass
class Row:
    suite: str
    label: str
    group: str
    outcomes: list[Outcome] = field(default_factory=list)
    floor: float | None = None  # the seconds that the least traffic takes, at the speed of a large copy

    def best(self, *names: str) -> Outcome | None:
        timed = (o for o in self.outcomes if o.name in names and o.seconds is not None)
        return min(timed, key=lambda outcome: outcome.seconds or 0.0, default=None)

    def rivals(self) -> list[str]:
        """Those that were timed."""
        return [name for name in RIVALS if self.best(name)]

    def floor_share(self) -> float | None:
        mine = self.best(OPERATOR)
        return self.floor / mine.seconds if self.floor and mine and mine.seconds else None

    def speedup(self, ours: str, *peers: str) -> float | None:
        """How many times faster `ours` is than the best of `peers`, if every one of them was timed."""
        mine, theirs = self.best(ours), self.best(*peers)
        if mine and mine.seconds and theirs and theirs.seconds and all(self.best(peer) for peer in peers):
            return theirs.seconds / mine.seconds
        return None
