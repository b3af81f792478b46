"""Writes a run's tables into its device's page, and then the summary and the chart of both devices' pages.

A page belongs to one machine and one set of versions. A run on another starts it anew.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from bench.report import header, line
from bench.summary import TOPICS, Score, Topic, score

DEVICES = {"cuda": ("GPU", "#2a7f62"), "cpu": ("CPU", "#3b6ea5")}
_OPENING, _CLOSING = "<!-- summary -->\n", "<!-- end -->"

Scores = dict[Topic, list[Score | None]]  # for each device


def write(
    docs: Path, device: str, facts: dict[str, str], sections: dict[str, str], order: Sequence[str]
) -> None:
    preamble = (
        f"# The benchmark on a {DEVICES[device][0]}\n\n"
        "`./bench.sh --page` writes this. [Performance](performance.md) has its summary and method.\n\n"
    ) + "".join(f"- {name}: {value}\n" for name, value in facts.items())
    earlier_preamble, earlier = _read(docs, device)
    merged = (earlier if earlier_preamble == preamble else {}) | sections
    parts = (f"\n## {suite}\n\n{merged[suite].strip()}\n" for suite in order if suite in merged)
    _page_of(docs, device).write_text(preamble + "".join(parts), encoding="utf-8")

    pages = [_read(docs, own)[1] for own in DEVICES]
    scores = {topic: [score(topic, page) for page in pages] for topic in TOPICS}
    scores = {topic: own for topic, own in scores.items() if any(own)}
    front = docs / "performance.md"
    before, _, rest = front.read_text(encoding="utf-8").partition(_OPENING)
    front.write_text(
        f"{before}{_OPENING}{_summary(scores)}\n{rest[rest.index(_CLOSING) :]}", encoding="utf-8"
    )
    front.with_suffix(".svg").write_text(_chart(scores), encoding="utf-8")


def _page_of(docs: Path, device: str) -> Path:
    return docs / f"performance-{DEVICES[device][0].lower()}.md"


def _read(docs: Path, device: str) -> tuple[str, dict[str, str]]:
    """The preamble, and the text of each suite."""
    path = _page_of(docs, device)
    preamble, *sections = (path.read_text(encoding="utf-8") if path.exists() else "").split("\n## ")
    return preamble, {suite: text for suite, _, text in (own.partition("\n") for own in sections)}


def _summary(scores: Scores) -> str:
    def cells(own: Score | None) -> list[str]:
        return [f"{own.mean:.2f}× ({own.worst:.2f}×)", ", ".join(own.peers)] if own else ["", ""]

    titles = [title for name, _ in DEVICES.values() for title in (name, "Against")]
    rows = (line([topic.title, *(x for own in both for x in cells(own))]) for topic, both in scores.items())
    return header(["", *titles], "---") + "".join(rows)


def _chart(scores: Scores) -> str:
    """Bars from 1× on a logarithmic axis, so that a loss is as plain as a gain."""
    left, width, top, thickness, step = 290, 480, 56, 11, 28
    present = [own for both in scores.values() for own in both if own]
    low = math.floor(math.log2(min([0.5, *(own.worst for own in present)])))
    high = math.ceil(math.log2(max([2, *(own.mean for own in present)])))
    bottom = top + step * len(scores)

    def x(ratio: float) -> float:
        return round(left + width * (math.log2(ratio) - low) / (high - low), 1)

    legend = " and ".join(f'<tspan fill="{colour}">{name}</tspan>' for name, colour in DEVICES.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 50}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="24" font-size="14">Speed over the best peer on a {legend}: '
        "the geometric mean as a bar, and the worst case as a dot</text>",
    ]
    for ratio in (2.0**power for power in range(low, high + 1)):
        stroke = "#333" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x(ratio)} {top - 6}V{bottom}" stroke="{stroke}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio:g}×</text>')
    for row, (topic, both) in enumerate(scores.items()):
        parts.append(
            f'<text x="10" y="{top + step * row + 15}">{escape(topic.title.replace("`", ""))}</text>'
        )
        for n, (own, (_, colour)) in enumerate(zip(both, DEVICES.values(), strict=True)):
            if own is None:
                continue
            y, (start, end) = top + step * row + thickness * n, sorted((x(1), x(own.mean)))
            parts += [
                f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="{thickness}" fill="{colour}"/>',
                f'<circle cx="{x(own.worst)}" cy="{y + thickness / 2}" r="3" fill="white" stroke="#333"/>',
                f'<text x="{end + 6:.1f}" y="{y + 9}" font-size="10">{own.mean:.2f}×</text>',
            ]
    return "\n".join([*parts, "</svg>\n"])
