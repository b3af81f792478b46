"""The topics of the summary, and their scores, which are read from the pages of tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from bench.case import COMPILED, FLAT, OPERATOR, RIVALS


@dataclass(frozen=True)
class Topic:
    title: str
    suites: str
    group: str = ""  # the end of a case's name, if only some count
    ours: str = OPERATOR


_ON_EDGES = "spmm widths real"
TOPICS = (
    Topic("Kernels such as users write", "user_kernels"),
    Topic("A user's attention, forward", "attention"),
    Topic("A user's `spmm_atomic`, sorted edges", "spmm", "sorted", FLAT),
    Topic("The matmul tutorial", "matmul"),
    Topic("The other tutorials", "tutorials"),
    Topic("Single operations on rows", "features"),
    Topic("The messages of eight layers", "messages"),
    Topic("A message through its forces", "message_forces"),
    Topic("A wide transformer's message", "message_transformer"),
    Topic("Eight layers under `fuse`", "fuse", "skew-170k"),
    Topic("The same, also compiled", "fuse", "skew-170k", COMPILED),
    Topic("A step on forces under `fuse`", "fuse_forces"),
    Topic("Small steps under `fuse`", "fuse_steps"),
    Topic("Steps with `tilewright.nn`, whole graphs", "models"),
    Topic("Steps with `tilewright.nn`, mini-batches", "minibatch"),
    Topic("`tilewright.torch_scatter`", "torch_scatter"),
    Topic("`spmm_atomic`, sorted edges", _ON_EDGES, "sorted"),
    Topic("`spmm_atomic`, shuffled edges", _ON_EDGES, "shuffled"),
    Topic("`spmm_atomic` on a `Graph`", "graph graph_widths graph_real"),
    Topic("The same with structure, natural ids", "graph_structured", "natural"),
    Topic("The same with structure, arbitrary ids", "graph_structured", "arbitrary"),
    Topic("`index_add`", "index_add index_add_awkward index_add_rows index_add_python"),
    Topic("`gat_aggregate`", "gat"),
    Topic("`gather_scatter`", "gather_scatter"),
    Topic("Scatters, segments, softmax, `sampled_op`", "scatter segment_reduce edge_softmax sampled_op"),
    Topic("`segment_matmul`", "segment_matmul"),
    Topic("`group_norm`", "group_norm"),
    Topic("`cumsum` and `sort`", "collectives"),
)


@dataclass(frozen=True)
class Score:
    """Against the best peer in each case."""

    mean: float
    worst: float
    peers: list[str]  # those that are the best in some case, the most frequent first


def score(topic: Topic, sections: dict[str, str]) -> Score | None:
    ratios, winners = [], []
    for suite in topic.suites.split():
        for case, times in _rows(sections.get(suite, "")):
            rivals = [name for name in times if name in RIVALS]
            if case.endswith(topic.group) and topic.ours in times and rivals:
                winners.append(min(rivals, key=times.__getitem__))
                ratios.append(times[winners[-1]] / times[topic.ours])
    if not ratios:
        return None
    peers = sorted(dict.fromkeys(winners), key=winners.count, reverse=True)
    return Score(geometric_mean(ratios), min(ratios), peers)


def _rows(section: str) -> Iterator[tuple[str, dict[str, float]]]:
    """Each case, with the time in each column that has one."""
    columns: list[str] = []
    for row in section.splitlines():
        case, *cells = (cell.strip() for cell in row.strip("|").split("|"))
        if case == "Case":
            columns = cells
        elif row.startswith("| "):
            times = (re.fullmatch(r"([\d.]+)( \(.*\))?", cell) for cell in cells)
            yield case, {name: float(time[1]) for name, time in zip(columns, times, strict=True) if time}
