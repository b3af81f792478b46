"""How long a user waits for a file with one kernel to compile and link."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGET_SECONDS = 4
RUNS = 3


def report(build: Path) -> str:
    """A Markdown table. The file is the one with which the tests try the installed package."""
    includes = [f"-I{ROOT / layer / 'include'}" for layer in ("dsl", "backends", "kernels")]
    inputs = [ROOT / "tests" / "package" / "user.cpp", build / "libtilewright.a", "-fopenmp", "-lz", "-ldl"]
    times = []
    with tempfile.TemporaryDirectory() as folder:
        command = [
            os.environ.get("CXX", "c++"),
            "-std=c++20",
            "-O2",
            *includes,
            *inputs,
            "-o",
            Path(folder) / "user",
        ]
        for _ in range(RUNS):
            start = time.perf_counter()
            subprocess.run(list(map(str, command)), check=True)
            times.append(time.perf_counter() - start)
    seconds = statistics.median(times)
    verdict = "met" if seconds <= TARGET_SECONDS else "missed"
    return (
        "| | Measured | Target | |\n|---|--:|---|---|\n"
        f"| Build a one-kernel file at -O2 | {seconds:.2f} s | at most {TARGET_SECONDS} s | {verdict} |\n"
    )
