"""How long a model's first training step takes from an empty kernel cache, each time in a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch

from bench.models import package

NODES, EDGES, FEATURES, CLASSES = 2708, 10_556, 1433, 7  # Cora's
TARGET_SECONDS = 6
RUNS = 3


def report(device: torch.device) -> str:
    runs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            command = [sys.executable, "-m", __name__, str(device)]
            output = subprocess.check_output(command, env=os.environ | {"TILEWRIGHT_CACHE_DIR": cache})
        runs.append(tuple(map(float, output.split())))
    seconds, kernels = statistics.median_low(runs)
    verdict = "met" if seconds < TARGET_SECONDS else "missed"
    return (
        "| | Measured | Kernels compiled | Target | |\n|---|--:|--:|---|---|\n"
        f"| A GAT of two layers at Cora's sizes, with its `Graph` | {seconds:.2f} s | {kernels:.0f} "
        f"| under {TARGET_SECONDS} s | {verdict} |\n"
    )


def _step(device: str) -> None:
    tilewright, nn = package("tilewright"), package("tilewright.nn")
    x, edges = torch.randn(NODES, FEATURES, device=device), torch.randint(NODES, (2, EDGES), device=device)
    first = nn.GATConv(FEATURES, 8, heads=8, dropout=0.6).to(device)
    second = nn.GATConv(64, CLASSES, dropout=0.6).to(device)
    start = time.perf_counter()
    graph = tilewright.Graph(edges, NODES, NODES)
    second(first(x, graph).relu(), graph).sum().backward()
    first.lin.weight.grad.cpu()
    print(time.perf_counter() - start, tilewright.compile_stats().compiled)


if __name__ == "__main__":
    _step(sys.argv[1])
