"""Graphs on the device: the standard synthetic ones, edge orders, and CSR for the peers that need it."""

from dataclasses import dataclass, replace
from functools import cached_property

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
class Mesh:
    """A torus of triangles, numbered row by row. Each node has six neighbours."""

    name: str
    side: int

    def generate(self, random: torch.Generator) -> Graph:
        nodes = torch.arange(self.side**2, device=random.device).view(self.side, self.side)
        steps = ((0, 1), (1, 0), (1, 1), (0, -1), (-1, 0), (-1, -1))
        pairs = [torch.stack([nodes.roll(step, (0, 1)), nodes]).flatten(1) for step in steps]
        return Graph(torch.cat(pairs, 1), nodes.numel(), nodes.numel())


MESH_33K = Mesh("mesh-33k", 182)
MESH_384K = Mesh("mesh-384k", 620)
UNIFORM_10K = Recipe("uniform-10k", 10_000, 200_000, 0.0)
SKEW_17K = Recipe("skew-17k", 17_000, 230_000, 0.7)
SKEW_170K = Recipe("skew-170k", 170_000, 2_300_000, 0.7)
DENSE_233K = Recipe("dense-233k", 233_000, 23_000_000, 0.5)
LARGE_2M = Recipe("large-2.4M", 2_400_000, 62_000_000, 0.6)

# The cases that the speed targets are stated on, by kind of device.
STANDARD = {"cpu": (UNIFORM_10K, SKEW_170K), "cuda": (UNIFORM_10K, SKEW_170K, DENSE_233K, LARGE_2M)}
STANDARD_WIDTHS = (32, 128)
