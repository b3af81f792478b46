"""Graphs on the device: the standard synthetic ones, edge orders, and CSR for the peers that need it."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import torch


@dataclass(frozen=True)
class Csr:
    """A row for each target, with int32 indices. A duplicate edge stays a separate entry."""

    row_starts: torch.Tensor
    columns: torch.Tensor
    values: torch.Tensor
    shape: tuple[int, int]


@dataclass(frozen=True)
class Graph:
    edge_index: torch.Tensor  # int64 [2, edges]: sources, then targets
    num_sources: int
    num_targets: int
    weights: torch.Tensor | None = None

    @property
    def num_edges(self) -> int:
        return int(self.edge_index.shape[1])

    def sorted(self) -> "Graph":
        """By target, then source."""
        source, target = self.edge_index
        return self._reordered(torch.argsort(target * self.num_sources + source))

    def shuffled(self, random: torch.Generator) -> "Graph":
        return self._reordered(torch.randperm(self.num_edges, generator=random, device=random.device))

    def relabelled(self, random: torch.Generator) -> "Graph":
        """With arbitrary ids. Its sources and targets must be the same nodes."""
        labels = torch.randperm(self.num_targets, generator=random, device=random.device)
        return replace(self, edge_index=labels[self.edge_index])

    @cached_property
    def csr(self) -> Csr:
        ordered = self.sorted()
        source, target = ordered.edge_index
        row_starts = torch.searchsorted(target, torch.arange(self.num_targets + 1, device=target.device))
        values = torch.ones(self.num_edges, device=target.device) if self.weights is None else ordered.weights
        return Csr(row_starts.int(), source.int(), values, (self.num_targets, self.num_sources))

    def _reordered(self, order: torch.Tensor) -> "Graph":
        weights = None if self.weights is None else self.weights[order]
        return replace(self, edge_index=self.edge_index[:, order].contiguous(), weights=weights)


class Generator(Protocol):
    @property
    def name(self) -> str: ...

    def generate(self, random: torch.Generator) -> Graph: ...


@dataclass(frozen=True)
class Recipe:
    """Both ends of each edge are drawn with weight (rank + 10)^-skew, and the nodes relabelled at random."""

    name: str
    nodes: int
    edges: int
    skew: float

    def generate(self, random: torch.Generator) -> Graph:
        device = random.device
        rank = torch.arange(self.nodes, dtype=torch.float64, device=device)
        bounds = ((rank + 10) ** -self.skew).cumsum(0)
        draws = torch.rand(2, self.edges, dtype=torch.float64, generator=random, device=device)
        ends = torch.searchsorted(bounds, draws.mul_(bounds[-1])).clamp_(max=self.nodes - 1)
        labels = torch.randperm(self.nodes, generator=random, device=device)
        return Graph(labels[ends], self.nodes, self.nodes)


@dataclass(frozen=True)
class Lattice:
    """A torus, numbered row by row. Each node has a neighbour at each of the steps."""

    name: str
    side: int
    steps: tuple[tuple[int, ...], ...]

    def generate(self, random: torch.Generator) -> Graph:
        axes = tuple(range(len(self.steps[0])))
        nodes = torch.arange(self.side ** len(axes), device=random.device).view([self.side] * len(axes))
        pairs = [torch.stack([nodes.roll(step, axes), nodes]).flatten(1) for step in self.steps]
        return Graph(torch.cat(pairs, 1), nodes.numel(), nodes.numel())


@dataclass(frozen=True)
class Communities:
    """Of consecutive ids. That share of the edges comes from anywhere."""

    name: str
    nodes: int
    edges: int
    size: int
    leaving: float

    def generate(self, random: torch.Generator) -> Graph:
        target, anywhere = torch.randint(self.nodes, (2, self.edges), generator=random, device=random.device)
        leaves = torch.rand(self.edges, generator=random, device=random.device) < self.leaving
        source = torch.where(leaves, anywhere, target - target % self.size + anywhere % self.size)
        return Graph(torch.stack([source, target]), self.nodes, self.nodes)


@dataclass(frozen=True)
class Atoms:
    """Those within a cut-off, in a periodic box. Each lies at random in its own cell of a lattice."""

    name: str
    side: int
    cutoff: float  # up to 2 cells

    def generate(self, random: torch.Generator) -> Graph:
        steps = tuple(step for step in itertools.product(range(-2, 3), repeat=3) if any(step))
        near = Lattice("", self.side, steps).generate(random)
        within_cell = torch.rand(near.num_targets, 3, generator=random, device=random.device)
        source, target = near.edge_index.view(2, len(steps), -1)
        gaps = within_cell[target] - within_cell[source] + within_cell.new_tensor(steps)[:, None]
        return replace(near, edge_index=near.edge_index[:, (gaps.norm(dim=2) < self.cutoff).flatten()])


_TRIANGLES = ((0, 1), (1, 0), (1, 1), (0, -1), (-1, 0), (-1, -1))
_BALL = tuple(step for step in itertools.product(range(-2, 3), repeat=3) if 0 < sum(n * n for n in step) <= 4)

MESH_33K = Lattice("mesh-33k", 182, _TRIANGLES)
MESH_384K = Lattice("mesh-384k", 620, _TRIANGLES)
UNIFORM_10K = Recipe("uniform-10k", 10_000, 200_000, 0.0)
SKEW_17K = Recipe("skew-17k", 17_000, 230_000, 0.7)
SKEW_170K = Recipe("skew-170k", 170_000, 2_300_000, 0.7)
DENSE_233K = Recipe("dense-233k", 233_000, 23_000_000, 0.5)
LARGE_2M = Recipe("large-2.4M", 2_400_000, 62_000_000, 0.6)

# The cases that the speed targets are stated on, by kind of device.
STANDARD = {"cpu": (UNIFORM_10K, SKEW_170K), "cuda": (UNIFORM_10K, SKEW_170K, DENSE_233K, LARGE_2M)}
STANDARD_WIDTHS = (32, 128)
STRUCTURED: dict[str, tuple[Generator, ...]] = {
    "cpu": (
        Communities("communities-600k", 600_000, 12_000_000, 1500, 0.15),
        Lattice("mesh-1M", 1000, _TRIANGLES),
        Atoms("atoms-512k", 80, 1.7),
    ),
    "cuda": (
        Communities("communities-1.5M", 1_500_000, 45_000_000, 1500, 0.15),
        Communities("communities-200k", 200_000, 20_000_000, 400, 0.2),
        Lattice("lattice-885k", 96, _BALL),
        Lattice("mesh-2M", 1400, _TRIANGLES),
        Atoms("atoms-1M", 100, 2),
    ),
}
STRUCTURED_WIDTHS = (64, 256)
