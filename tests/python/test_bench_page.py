"""The performance pages, as the benchmark writes them."""

import pytest

from bench import page
from bench.case import FLAT, OPERATOR, Outcome, Row
from bench.report import Report

ORDER = ["spmm", "gat"]


def table(suite, *cases):
    report = Report("cpu", {}, None)
    report.begin(suite)
    for group, times in cases:
        report.add(Row(suite, "a graph", group, [Outcome(name, "v", t) for name, t in times.items()]))
    report.end(suite)
    return report.sections


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "performance.md").write_text("Before\n<!-- summary -->\nstale\n<!-- end -->\nAfter\n")
    page.write(tmp_path, "cpu", {"CPU": "one"}, table("gat", ("forward", {OPERATOR: 1, "PyG": 3})), ORDER)
    return tmp_path


def test_the_summary_takes_the_best_peer_of_each_case_and_shows_losses(docs):
    sections = table(
        "spmm",
        ("sorted", {OPERATOR: 2, FLAT: 1, "Inductor": 20, "Loop": 1, "Floor": 0.1}),
        ("sorted", {OPERATOR: 1, FLAT: 1, "Inductor": 8, "Loop": 9, "Floor": 0.1}),
    )
    page.write(docs, "cpu", {"CPU": "one"}, sections, ORDER)
    lines = (docs / "performance.md").read_text().splitlines()
    assert "| `spmm_atomic`, sorted edges |  |  | 2.00× (0.50×) | Loop, Inductor |" in lines
    assert "| A user's `spmm_atomic`, sorted edges |  |  | 2.83× (1.00×) | Loop, Inductor |" in lines
    assert "| `gat_aggregate` |  |  | 3.00× (3.00×) | PyG |" in lines
    assert (lines[0], lines[-1]) == ("Before", "After") and "stale" not in lines


def test_a_page_never_mixes_machines(docs):
    page.write(docs, "cpu", {"CPU": "two"}, table("spmm", ("sorted", {OPERATOR: 1, "Loop": 1})), ORDER)
    assert "gat" not in (docs / "performance-cpu.md").read_text() + (docs / "performance.md").read_text()
