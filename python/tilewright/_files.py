"""Graph files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from tilewright import _native
from tilewright._environment import HAS_TORCH

if HAS_TORCH:
    import torch


@dataclass(frozen=True, eq=False)
class EdgeList:
    """Unpacks as its first four fields."""

    edge_index: Any  # int64 [2, edges], in file order: sources, then targets
    edge_weight: Any  # float64 [edges], or None
    num_sources: int
    num_targets: int
    # With `relabel`, these are the file's ids. A bipartite graph has its sources', then its targets'.
    labels: list[str] = field(repr=False)

    @property
    def source_labels(self) -> list[str]:
        return self.labels[: self.num_sources]

    @property
    def target_labels(self) -> list[str]:
        return self.labels[len(self.labels) - self.num_targets :]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.edge_index, self.edge_weight, self.num_sources, self.num_targets))


def read_graph(
    path: str | PathLike[str],
    relabel: bool = False,
    *,
    columns: Sequence[int | str] | None = None,
    skip_rows: int | None = None,
    undirected: bool = False,
    bipartite: bool = False,
    as_numpy: bool = False,
) -> EdgeList:
    """Reads an edge list or a MatrixMarket coordinate file, gzipped or not.

    `relabel` numbers the nodes in order of first appearance, so that ids may be sparse, or names. `columns`
    chooses the source, the target and optionally the weight, by name or by position from 0. `skip_rows`
    leaves that many lines at the top unread; 0 says that a doubtful first row is an edge. `undirected` gives
    each edge in both directions, and `bipartite` counts the sources and the targets apart.

    The arrays are torch's if that is installed, unless `as_numpy`. A bad, ambiguous or missing file raises
    OSError.
    """
    if isinstance(columns, str | bytes | set | frozenset | dict):
        raise TypeError(f"read_graph: columns is {columns!r}, but must be a list such as ['from', 'to']")
    chosen = [] if columns is None else list(columns)
    edges, weights, sources, targets, text = _native.read_graph(
        path, relabel, chosen, skip_rows, undirected, bipartite
    )
    labels = text.tobytes().decode(errors="surrogateescape").split("\n")[:-1]
    if HAS_TORCH and not as_numpy:
        edges, weights = torch.from_numpy(edges), None if weights is None else torch.from_numpy(weights)
    return EdgeList(edges, weights, sources, targets, labels)
