"""What became of the last call of a layer, for `explain`."""

import math
from collections.abc import Sequence

from tilewright._fuse.nodes import NARROW, Kind, Recipe
from tilewright._fuse.program import Message


def name_of(function: object) -> str:
    """A property's getter goes by the property."""
    name = getattr(function, "__name__", type(function).__name__)
    return name_of(getattr(function, "__self__", None)) if name == "__get__" else name.strip("_")


class Report:
    """A call only gathers the facts, and `lines` words them."""

    def __init__(self, assumed_work: int) -> None:
        # The numbers that its largest message computes for each edge: as expected, and as seen.
        self.assumed_work = assumed_work
        self.work = 0
        self._fused: dict[tuple[Message, int], Sequence[Recipe]] = {}
        self._stored: dict[tuple[tuple[int, ...], str], None] = {}
        self._left: dict[str, None] = {}

    def fused(self, recipes: Sequence[Recipe], message: Message, edges: int) -> None:
        self._fused[message, edges] = recipes

    def stored(self, shape: tuple[int, ...], cause: str) -> None:
        self._stored[shape, cause] = None

    def left(self, reason: str) -> None:
        self._left[reason] = None

    def __bool__(self) -> bool:
        return bool(self._fused or self._stored or self._left)

    def lines(self) -> list[str]:
        """The verdict, and then the details."""
        details = []
        for (message, edges), recipes in self._fused.items():
            functions = [x.call.function for x in recipes if x.kind not in (Kind.VIEW, Kind.FILL)]
            names = ", ".join(dict.fromkeys(map(name_of, functions)))
            details.append(
                f"one message on {edges:,} edges: {names}"
                if message.refusal is None
                else f"left to torch: {names}, which could not be compiled: {message.refusal}"
            )
        details += [f"stored {list(shape)} for {cause}" for shape, cause in self._stored]
        details += [f"left to torch: {reason}" for reason in self._left]
        refusals = [message.refusal for message, _ in self._fused]
        if None not in refusals:
            return ["not fused", *(details or ["it reduces no rows that it has gathered by an index"])]
        is_whole = not any(refusals) and all(math.prod(shape[1:]) <= NARROW for shape, _ in self._stored)
        return ["fused" if is_whole else "partly fused", *details]
