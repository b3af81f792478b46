"""The command line."""

import argparse
import io
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from bench import build_time, first_step, machine, messages, models, page, spmm, timing, walks
from bench.bridge import Bridge, TilewrightError
from bench.case import OURS, PEERS, Row
from bench.context import Context
from bench.report import Report
from bench.suites import NEED_FILES, SUITES

XBLOCKS = [1024 << i for i in range(7)]
OVERHEADS = "overheads"  # a C++ program, since Python's own overhead would hide what it measures
# The suites that give a table of their own.
TABLES: dict[str, Callable[[argparse.Namespace, Context], str]] = {
    "graph_building": lambda _, context: spmm.building(context),
    "message_scaling": lambda _, context: messages.scaling(context),
    "random_walk": lambda _, context: walks.report(context),
    "tiny_calls": lambda _, context: models.tiny_calls(context),
    "first_step": lambda _, context: first_step.report(context.device),
    "build": lambda arguments, _: build_time.report(arguments.build),
}


ALL_SUITES = [*SUITES, *TABLES, OVERHEADS]


def peer_list(text: str) -> list[str]:
    known = {peer.lower(): peer for peer in PEERS}
    try:
        return [known[name] for name in text.lower().split(",") if name]
    except KeyError as name:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(known)}") from None


def size_list(text: str) -> list[int]:
    return [int(size) for size in text.split(",") if size]


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.sh", description="Times Tilewright beside its peers.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(ALL_SUITES)} (default: all that can run)")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add(
        "--filter", type=pattern, default="", metavar="REGEX", help="only these cases, as in '170k/32 sorted'"
    )
    add("--peers", type=peer_list, default=PEERS, metavar="A,B", help=f"only these, of {', '.join(PEERS)}")
    add("--graphs", type=Path, metavar="DIR", help="a folder of real graphs")
    add(
        "--xblocks",
        type=size_list,
        default=XBLOCKS,
        metavar="A,B",
        help="the flat kernel's sweep",
    )
    add(
        "--warps",
        type=int,
        default=4,
        metavar="N",
        help="for the flat kernel",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the random inputs")
    add("--json", type=Path, metavar="FILE", help="also write every variant's time and error here")
    add(
        "--page",
        action="store_true",
        help="also write the tables into docs/, and renew the summary in performance.md",
    )
    add(
        "--build",
        type=Path,
        default=Path(__file__).parents[1] / "build",
        metavar="DIR",
        help="the build tree",
    )
    arguments = parser.parse_intermixed_args()

    for suite in arguments.suites:
        if suite not in ALL_SUITES:
            parser.error(f"there is no suite {suite!r}; choose from {', '.join(ALL_SUITES)}")
    arguments.suites = arguments.suites or [
        suite for suite in ALL_SUITES if suite not in NEED_FILES or arguments.graphs
    ]
    for suite in NEED_FILES:
        if suite in arguments.suites and not (arguments.graphs and arguments.graphs.is_dir()):
            parser.error(f"the suite `{suite}` needs --graphs with a folder")

    gpus = torch.cuda.device_count()
    devices = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    arguments.device = arguments.device or ("cuda" if gpus else "cpu")
    if arguments.device not in devices:
        parser.error(f"torch sees no device {arguments.device!r}, only {', '.join(devices)}")
    return arguments


def run_overheads(arguments: argparse.Namespace, report: Report) -> bool:
    command = [arguments.build / "bench" / "tilewright_overheads", "--device", arguments.device]
    finished = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    report.add_text(OVERHEADS, finished.stdout)
    return finished.returncode == 0


def run_suite(suite: str, context: Context, report: Report) -> bool:
    """Whether every result of Tilewright's was right. A peer's failure is only reported."""
    right = True
    for case in SUITES[suite](context):
        outcomes = timing.measure(case, [c for c in case.contenders if c.name in (*OURS, *context.peers)])
        floor = case.least_traffic / timing.bandwidth(context.device) if case.least_traffic else None
        report.add(Row(suite, case.label, case.group, outcomes, floor))
        right &= not any(outcome.failed for outcome in outcomes if outcome.name in OURS)
    return right


def write_page(arguments: argparse.Namespace, report: Report, device: torch.device) -> None:
    options = f" --device {device.type}" + (" --graphs DIR" if arguments.graphs else "")
    if list(arguments.peers) != list(PEERS):
        options += f" --peers {shlex.quote(','.join(arguments.peers).lower())}"
    if arguments.xblocks != XBLOCKS:
        options += f" --xblocks {shlex.quote(','.join(map(str, arguments.xblocks)))}"
    if arguments.filter.pattern:
        options += f" --filter {shlex.quote(arguments.filter.pattern)}"
    sections = {}
    for suite, text in report.sections.items():
        if suite in SUITES and not any(row.suite == suite for row in report.rows):
            continue
        unit = f", in {report.unit}" if suite in SUITES else ""
        sections[suite] = f"`./bench.sh {suite}{options}`{unit}.\n{text}"
    page.write(
        Path(__file__).parents[1] / "docs", device.type, machine.describe(device), sections, ALL_SUITES
    )


def run(arguments: argparse.Namespace) -> str | None:
    """Returns what went wrong, if anything did."""
    device = torch.device(arguments.device)
    timing.select_device(device)
    bridge = Bridge(arguments.build, device)
    facts = {"Command": shlex.join(["./bench.sh", *sys.argv[1:]]), **machine.describe(device)}
    report = Report(device.type, facts, arguments.json)
    context = Context(
        device=device,
        bridge=bridge,
        seed=arguments.seed,
        pattern=arguments.filter,
        peers=arguments.peers,
        graph_folder=arguments.graphs,
        xblocks=arguments.xblocks,
        warps=arguments.warps,
        note=report.note,
    )

    failed = []
    for suite in dict.fromkeys(arguments.suites):
        report.begin(suite)
        try:
            if suite == OVERHEADS:
                passed = run_overheads(arguments, report)
            elif suite in TABLES:
                report.add_text(suite, TABLES[suite](arguments, context))
                passed = True
            else:
                passed = run_suite(suite, context, report)
        finally:
            report.end(suite)  # its notes name the kernel that broke the device, if one did
        if not passed:
            failed.append(suite)
    report.summarise()
    if failed:
        return f"bench: Tilewright failed in {', '.join(failed)}"
    if not report.rows and not {*TABLES, OVERHEADS} & set(arguments.suites):
        return "bench: no case was selected"
    if arguments.page:
        write_page(arguments, report, device)
    return None


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        sys.exit(run(parse_arguments()))
    except (ArithmeticError, OSError, subprocess.CalledProcessError, TilewrightError) as error:
        sys.exit(f"bench: {error}")
