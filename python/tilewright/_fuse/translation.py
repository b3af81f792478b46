"""Translates the operations of a region to a program. Regions of one structure share that."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from tilewright._fuse.nodes import Place, Recipe
from tilewright._fuse.program import Instruction, Program, program_of
from tilewright._fuse.terms import Slot, Term, name_of_cast

# A recipe, the side of its End, and for each slot that it reads an earlier step, or ~n for input n.
Step = tuple[Recipe, Place, tuple[int, ...]]
# Its place, whether it holds bools, and whether it requires a gradient.
Input = tuple[Place, bool, bool]


class Translation(NamedTuple):
    program: Program
    numbers: list[float]
    positions: list[int]  # the instruction that gives each step's value


class _Emitter:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.numbers: list[float] = []

    def add(self, op: str, operands: tuple[int, ...] = (), attributes: Sequence[Any] = ()) -> int:
        self.instructions.append((op, operands, tuple(attributes)))
        return len(self.instructions) - 1

    def emit(self, term: Term, side: Place, slots: dict[int, int], done: dict[Term, int]) -> int:
        if isinstance(term, Slot):
            return slots[term.position]
        if term not in done and term.op == "number":
            self.numbers.append(term.attributes[0])
            done[term] = self.add("number", (), (len(self.numbers) - 1,))
        elif term not in done:
            operands = tuple(self.emit(operand, side, slots, done) for operand in term.operands)
            done[term] = self.add(term.op, operands, [side if x is Place.END else x for x in term.attributes])
        return done[term]


def place_at(place: Place, side: Place) -> Place:
    return side if place is Place.END else place


@lru_cache(maxsize=1024)
def translate(steps: tuple[Step, ...], inputs: tuple[Input, ...], results: tuple[int, ...]) -> Translation:
    def requires_grad(source: int) -> bool:
        return steps[source][0].requires_grad if source >= 0 else inputs[~source][2]

    emitter = _Emitter()
    values = {
        ~n: emitter.add("tensor", (), (n, place, is_mask)) for n, (place, is_mask, _) in enumerate(inputs)
    }
    for n, (recipe, side, sources) in enumerate(steps):
        slots = {}
        for slot, source in zip(recipe.reads, sources, strict=True):
            is_cut_off = requires_grad(results[0]) and requires_grad(source) and not recipe.modes.grad
            slots[slot] = emitter.add("detach", (values[source],)) if is_cut_off else values[source]
        values[n] = emitter.add("reshape", (emitter.emit(recipe.term, side, slots, {}),), recipe.shape[1:])
    returned = []
    for n in results:
        recipe, side, _ = steps[n]
        placed = emitter.add("place", (values[n],), (place_at(recipe.place, side),))
        returned.append(emitter.add(name_of_cast(recipe.dtype), (placed,)))
    program = program_of(tuple(emitter.instructions), tuple(returned))
    return Translation(program, emitter.numbers, [values[n] for n in range(len(steps))])


def describe_input(tensor: torch.Tensor, place: Place) -> Input:
    return place, tensor.dtype is torch.bool, tensor.requires_grad
