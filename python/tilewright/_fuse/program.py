"""A message as a list of instructions, which python/native/messages.cpp traces.

An instruction is its operation, the positions of its operands, and its attributes. The attributes of a
"tensor" are its argument, its Place and whether it holds bools, and that of a "number" is its argument.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import torch
from tilewright import _native
from tilewright._fuse import in_torch
from tilewright._fuse.nodes import Place
from tilewright._recompute import pull_back
from tilewright._torch_internals import without_modes
from torch import Tensor

Instruction = tuple[str, tuple[int, ...], tuple[Any, ...]]
Result = TypeVar("Result")


class Edges(NamedTuple):
    edge_index: Tensor  # which never changes, and may be a Graph's
    num_sources: int
    num_targets: int


class Arguments(NamedTuple):
    edges: Edges
    allows_tf32: bool
    tensors: Sequence[Tensor]
    numbers: Sequence[float]

    def flat(self) -> tuple[Any, ...]:
        return self.edges.edge_index, (*self.edges[1:], self.allows_tf32), self.tensors, self.numbers


class Message:
    """A program or one of its derivatives. If that cannot be compiled, torch runs it."""

    def __init__(self, native: Any, formula: Callable[[Arguments], list[Tensor]]) -> None:
        self._native = native
        self._formula = formula
        self._vjps: dict[tuple[int, ...], Message] = {}
        self.refusal: str | None = None

    def run(self, given: Arguments) -> list[Tensor]:
        return self._natively(_native.run_message, self._native, *given.flat()) or self._formula(given)

    def record(self, varied: tuple[int, ...], given: Arguments) -> tuple[list[Tensor], list[Tensor] | None]:
        """The results, and the residuals that `backward` takes."""
        recorded = self._natively(_native.record_message, self._native.with_respect_to(varied), *given.flat())
        return recorded or (self._formula(given), None)

    def backward(
        self, varied: tuple[int, ...], given: Arguments, residuals: list[Tensor], grads: Sequence[Tensor]
    ) -> list[Tensor]:
        native = self._native.with_respect_to(varied)
        found = self._natively(_native.message_backward, native, *given.flat(), residuals, grads)
        return found or self.backward_in_torch(varied, given, grads)

    def backward_in_torch(
        self, varied: tuple[int, ...], given: Arguments, grads: Sequence[Tensor]
    ) -> list[Tensor]:
        return pull_back(lambda own: self._formula(given._replace(tensors=own)), given.tensors, varied, grads)

    def vjp(self, varied: tuple[int, ...], results: int) -> "Message":
        """It takes the gradient of each result, and then this one's tensors."""
        if varied not in self._vjps:
            native = self._native.with_respect_to(varied).vjp()
            self._vjps[varied] = Message(native, partial(self._vjp_formula, varied, results))
        return self._vjps[varied]

    def _vjp_formula(self, varied: tuple[int, ...], results: int, given: Arguments) -> list[Tensor]:
        found = self.backward_in_torch(
            varied, given._replace(tensors=given.tensors[results:]), given.tensors[:results]
        )
        return [x.clone(memory_format=torch.contiguous_format) for x in found]  # as the kernels' results are

    def _natively(self, function: Callable[..., Result], *arguments: Any) -> Result | None:
        if self.refusal is not None:
            return None
        try:
            with without_modes():
                return function(*arguments)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self.refusal = str(error).partition("\n")[0]
            return None


class Program:
    def __init__(self, instructions: tuple[Instruction, ...], results: tuple[int, ...]) -> None:
        self.instructions = instructions
        self.results = results
        # The instructions whose values were needed again after a call. Later calls store those.
        self.reused: set[int] = set()

    @cached_property
    def message(self) -> Message:
        return Message(
            _native.make_message(self.instructions, self.results),
            lambda given: in_torch.run(self.instructions, self.results, *given.edges, *given[2:]),
        )

    @cached_property
    def active(self) -> set[int]:
        """The instructions that the results depend on, other than through a mask or a detached value."""
        reached = set(self.results)
        for position, (op, operands, _) in reversed(list(enumerate(self.instructions))):
            reached.update(operands if position in reached and op not in ("detach", "bool") else ())
        return reached

    @cached_property
    def varied(self) -> set[int]:
        """The active tensors. Any other gets no gradient, rather than one of zeros."""
        return {self.instructions[n][2][0] for n in self.active if self.instructions[n][0] == "tensor"}

    def narrowed(self, cuts: dict[int, Place], results: Sequence[int]) -> "Program":
        """With some of its results, and with the values of some instructions as further tensors."""
        instructions = list(self.instructions)
        count = sum(op == "tensor" for op, _, _ in instructions)
        for argument, (position, place) in enumerate(cuts.items(), count):
            instructions[position] = "tensor", (), (argument, place, False)
        return program_of(tuple(instructions), tuple(self.results[n] for n in results))


program_of = lru_cache(maxsize=1024)(Program)
