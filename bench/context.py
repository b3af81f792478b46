"""What a suite is given."""

import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch

from bench.bridge import Bridge, TilewrightError
from bench.graphs import Graph


@dataclass(frozen=True)
class Context:
    device: torch.device
    bridge: Bridge
    seed: int
    pattern: re.Pattern[str]
    peers: list[str]
    graph_folder: Path | None
    xblocks: list[int]
    warps: int
    note: Callable[[str], None]

    def wants(self, label: str, group: str) -> bool:
        return self.pattern.search(f"{label} {group}") is not None

    def random(self, purpose: str) -> torch.Generator:
        """Seeded by purpose, so that a case has the same inputs whichever cases ran before it."""
        return torch.Generator(self.device).manual_seed(zlib.crc32(f"{self.seed} {purpose}".encode()))

    def normal(self, purpose: str, shape: Iterable[int], dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.randn(tuple(shape), dtype=dtype, generator=self.random(purpose), device=self.device)

    def graph_files(self) -> list[Path]:
        return sorted(filter(Path.is_file, self.graph_folder.iterdir())) if self.graph_folder else []

    def read_graph(self, path: Path) -> Graph:
        try:
            graph = self.bridge.read_graph(path, relabel=False)
        except TilewrightError:
            graph = self.bridge.read_graph(path, relabel=True)
        if graph.num_edges == 0:
            raise TilewrightError("it has no edges")
        return graph
