"""Writes a run's tables into the performance page, and then its summary and its chart from all that it holds.

A table stands between `<!-- DEVICE SUITE -->` and `<!-- end -->`. A run replaces only its own.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from bench.report import BEST, header, line

DEVICES = {"cuda": ("GPU", "#2a7f62"), "cpu": ("CPU", "#3b6ea5")}
TITLES = {
    "spmm": "spmm_atomic on edges",
    "widths": "spmm_atomic on edges, odd widths",
    "real": "spmm_atomic on edges, real graphs",
    "graph": "spmm_atomic on a Graph",
    "graph_widths": "spmm_atomic on a Graph, odd widths",
    "graph_real": "spmm_atomic on a Graph, real graphs",
    "graph_structured": "spmm_atomic on a Graph with structure, by its ids",
    "index_add_python": "index_add from Python",
    "index_add_awkward": "index_add, awkward cases",
    "index_add_rows": "index_add_ of sorted rows",
}
_BLOCK = re.compile(r"<!-- (cpu|cuda) (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)
_MEAN = re.compile(r"\*\*Geometric mean, (.*)\*\*")
_RATIO = re.compile(r"([\d.]+)×")


@dataclass(frozen=True)
class Score:
    """Of a group of cases, against the best peer in each."""

    device: str
    title: str
    mean: float
    worst: float
    worst_case: str


def write(path: Path, device: str, sections: dict[str, str]) -> None:
    page = path.read_text(encoding="utf-8")
    for suite, text in sections.items():
        page = _put(page, f"{device} {suite}", text, f"## {TITLES.get(suite, suite)}, {DEVICES[device][0]}")
    scores = [score for kind in DEVICES for score in _read_scores(page) if score.device == kind]
    page = _put(page, "summary", _summary(scores), "## Summary")
    path.write_text(page, encoding="utf-8")
    path.with_suffix(".svg").write_text(_chart(scores), encoding="utf-8")


def _put(page: str, name: str, text: str, heading: str) -> str:
    opening, closing = f"<!-- {name} -->\n", "<!-- end -->"
    if opening not in page:
        page += f"\n{heading}\n\n{opening}{closing}\n"
    before, rest = page.split(opening, 1)
    return f"{before}{opening}{text}\n{rest[rest.index(closing) :]}"


def _read_scores(page: str) -> Iterator[Score]:
    for device, suite, text in _BLOCK.findall(page):
        if suite == "graph_bf16":  # which has no peer but ourselves
            continue
        ratios: dict[str, float] = {}
        column = None
        for cells in (row.split("|")[1:-1] for row in text.splitlines() if row.startswith("| ")):
            cells = [cell.strip() for cell in cells]
            if BEST in cells:
                column = cells.index(BEST)
            elif column and (ratio := _RATIO.search(cells[column])):
                if not (mean := _MEAN.fullmatch(cells[0])):
                    ratios[cells[0]] = float(ratio[1])
                    continue
                worst, case = min((r, case) for case, r in ratios.items() if case.endswith(f" {mean[1]}"))
                title = f"{TITLES.get(suite, suite)}: {mean[1]}"
                yield Score(device, title, float(ratio[1]), worst, case.removesuffix(f" {mean[1]}"))


def _summary(scores: list[Score]) -> str:
    return header(
        ["Device", "Against the best peer in each case", "Geometric mean", "Worst case"], "---"
    ) + "".join(
        line([DEVICES[s.device][0], s.title, f"{s.mean:.2f}×", f"{s.worst:.2f}× ({s.worst_case})"])
        for s in scores
    )


def _chart(scores: list[Score]) -> str:
    """Bars from 1× on a logarithmic axis, so that a loss is as plain as a gain."""
    left, width, top, step = 380, 420, 48, 20
    low = math.floor(math.log2(min([0.5, *(score.worst for score in scores)])))
    high = math.ceil(math.log2(max([2, *(score.mean for score in scores)])))
    bottom = top + step * len(scores)

    def x(ratio: float) -> float:
        return round(left + width * (math.log2(ratio) - low) / (high - low), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 50}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="24" font-size="14">Speed over the best peer: the geometric mean as a bar, '
        "and the worst case as a dot</text>",
    ]
    for ratio in (2.0**power for power in range(low, high + 1)):
        stroke = "#333" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x(ratio)} {top - 6}V{bottom}" stroke="{stroke}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio:g}×</text>')
    for n, score in enumerate(scores):
        y, (name, colour) = top + step * n, DEVICES[score.device]
        start, end = sorted((x(1), x(score.mean)))
        parts += [
            f'<text x="10" y="{y + 11}">{name}, {escape(score.title)}</text>',
            f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="14" fill="{colour}"/>',
            f'<circle cx="{x(score.worst)}" cy="{y + 7}" r="3" fill="white" stroke="#333"/>',
            f'<text x="{end + 6:.1f}" y="{y + 11}">{score.mean:.2f}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
