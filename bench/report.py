"""Markdown tables, printed a row at a time so that a run cut short still shows what it measured."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

from bench.case import OPERATOR, OURS, PEERS, Outcome, Row
from bench.targets import TARGETS, Target

MAX_NOTE = 400  # characters; the JSON file has every failure in full
MAX_NAMED_CASES = 4
BEST, FLOOR_SHARE = "Against the best", "Share of the floor"


class Report:
    def __init__(self, device: str, facts: dict[str, str], json_path: Path | None) -> None:
        self.rows: list[Row] = []
        self.sections: dict[str, str] = {}  # what was printed for each suite
        self._suite = ""
        self._device, self._facts, self._json_path = device, facts, json_path
        self.unit, self._scale = ("µs", 1e6) if device == "cuda" else ("ms", 1e3)
        self._columns: list[str] = []
        self._notes: dict[str, list[str]] = {}  # each with the cases that it applies to
        self._texts: dict[str, str] = {}
        self._save()
        print("# Tilewright benchmark\n")
        print("\n".join(f"- {name}: {value}" for name, value in facts.items()))
        print(f"\nMedian {self.unit} a call. A ratio is the peer's time over Tilewright's.")

    def begin(self, suite: str) -> None:
        print(f"\n## {suite}")
        self._suite, self._columns = suite, []
        self.sections[suite] = ""

    def add(self, row: Row) -> None:
        self.rows.append(row)
        names = {outcome.name for outcome in row.outcomes}
        if not names <= set(self._columns):
            self._columns = [name for name in (*OURS, *PEERS) if name in names]
            self._show(header(["Case", *self._columns, BEST, FLOOR_SHARE], "--:"))
        case = f"{row.label} {row.group}"
        best, share = row.speedup(OPERATOR, *row.rivals()), row.floor_share()
        verdicts = [f"{best:.2f}×" if best else "", f"{share:.0%}" if share else ""]
        self._show(line([case, *(self._cell(row, name) for name in self._columns), *verdicts]))
        for outcome in row.outcomes:
            if outcome.seconds is None:
                self._notes.setdefault(_explain(outcome), []).append(case)
        self._save()

    def add_text(self, suite: str, text: str) -> None:
        self._show(f"\n{text}")
        self._texts[suite] = text
        self._save()

    def note(self, text: str) -> None:
        self._notes[text] = []

    def end(self, suite: str) -> None:
        rows = [row for row in self.rows if row.suite == suite]
        for group in dict.fromkeys(row.group for row in rows):
            members = [row for row in rows if row.group == group]
            means = ("" if name in OURS else _mean_cell(members, name) for name in self._columns)
            self._show(line([f"**Geometric mean, {group}**", *means, _mean_cell(members, None), ""]))
        if self._notes:
            self._show("\n")
        for text, cases in self._notes.items():
            where = ", ".join(cases) if len(cases) <= MAX_NAMED_CASES else f"{len(cases)} cases"
            self._show(f"- {text[:MAX_NOTE]}" + (f" ({where})" if cases else "") + "\n")
        self._notes.clear()

    def summarise(self) -> None:
        suites = {row.suite for row in self.rows}
        targets = [target for target in TARGETS if target.suite in suites and target.device == self._device]
        if not targets:
            return
        print("\n## Targets")
        print(
            header(["Device", "What", "Against", "Target", "Geometric mean", "Worst case", ""], "---"), end=""
        )
        for target in targets:
            goal = f"{target.mean:.3g}×" + (f", no case under {target.worst:.3g}×" if target.worst else "")
            what = [
                target.device,
                f"{target.ours}, {target.suite}, {target.group}",
                " or ".join(target.peers),
                goal,
            ]
            print(line([*what, *self._verdict(target)]), end="")

    def _show(self, text: str) -> None:
        print(text, end="")
        self.sections[self._suite] += text

    def _verdict(self, target: Target) -> list[str]:
        speedups = {
            row.label: speedup
            for row in self.rows
            if (self._device, row.suite, row.group) == (target.device, target.suite, target.group)
            and target.label in ("", row.label)
            and (speedup := row.speedup(target.ours, *target.peers))
        }
        if not speedups:
            return ["", "", "not run"]
        mean, worst = geometric_mean(speedups.values()), min(speedups, key=speedups.__getitem__)
        if len(speedups) < target.cases:
            verdict = f"only {len(speedups)} of {target.cases} cases"
        else:
            verdict = "met" if mean >= target.mean and speedups[worst] >= target.worst else "missed"
        return [f"{mean:.2f}×", f"{speedups[worst]:.2f}× ({worst})", verdict]

    def _cell(self, row: Row, name: str) -> str:
        outcomes = [outcome for outcome in row.outcomes if outcome.name == name]
        failed = any(outcome.failed for outcome in outcomes)
        best = row.best(name)
        if best is None or best.seconds is None or (failed and name in OURS):
            return "FAILED" if failed else "skipped" if outcomes else ""
        speedup = None if name in OURS else row.speedup(OPERATOR, name)
        details = [f"{speedup:.2f}×" if speedup else "", best.variant]
        detail = ", ".join(filter(None, details))
        return _three_digits(best.seconds * self._scale) + (f" ({detail})" if detail else "")

    def _save(self) -> None:
        if self._json_path:
            content = {"facts": self._facts, "rows": [asdict(row) for row in self.rows], **self._texts}
            self._json_path.write_text(json.dumps(content, indent=1) + "\n")


def _explain(outcome: Outcome) -> str:
    who = outcome.name + (f" ({outcome.variant})" if outcome.variant else "")
    return f"{who} FAILED: {outcome.failed}" if outcome.failed else f"{who} was skipped: {outcome.skipped}"


def _mean_cell(rows: list[Row], peer: str | None) -> str:
    """Without a peer, against the best of each row."""
    ratios = (row.speedup(OPERATOR, *([peer] if peer else row.rivals())) for row in rows)
    speedups = [ratio for ratio in ratios if ratio]
    if not speedups:
        return ""
    part = f" ({len(speedups)} of {len(rows)})" if len(speedups) < len(rows) else ""
    return f"**{geometric_mean(speedups):.2f}×**{part}"


def _three_digits(value: float) -> str:
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def header(titles: list[str], alignment: str) -> str:
    return "\n" + line(titles) + "|---|" + f"{alignment}|" * (len(titles) - 1) + "\n"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"
