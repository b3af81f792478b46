"""Trains a model twice from the same weights, as it is and fused, and compares the losses and the times."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import tilewright
import torch
from torch import Tensor
from tqdm import trange

# Takes the model, and the number of the step.
Loss = Callable[[torch.nn.Module, int], Tensor]


def parse_arguments(description: str | None, nodes: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--nodes", type=int, default=nodes, help="in a step")
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    if arguments.nodes < 100 or arguments.steps < 1:
        parser.error("it takes at least 100 nodes and one step")
    torch.manual_seed(0)
    return arguments


def train(name: str, model: torch.nn.Module, loss_of: Loss, steps: int) -> tuple[list[float], float]:
    """The losses, and the seconds of the median step."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    losses, seconds = [], []
    for step in trange(steps, desc=name):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = loss_of(model, step)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    return losses, statistics.median(seconds)


def compare(model: torch.nn.Module, loss_of: Loss, steps: int) -> int:
    """Gives the exit status."""
    fused = tilewright.fuse(copy.deepcopy(model))
    expected, plain_time = train("plain", model, loss_of, steps)
    losses, fused_time = train("fused", fused, loss_of, steps)

    print(tilewright.explain(fused), "\n\n step     plain     fused")
    for step in sorted({*range(0, steps, max(steps // 10, 1)), steps - 1}):
        print(f"{step:5}  {expected[step]:8.5f}  {losses[step]:8.5f}")
    gap = max(abs(ours - theirs) for ours, theirs in zip(losses, expected, strict=True)) / expected[0]
    print(f"loss curve: {'right' if gap < 2e-3 else 'WRONG'} (at most {gap:.1e} of the first loss apart)")
    print(f"a step: {fused_time * 1e3:.1f} ms fused, and {plain_time * 1e3:.1f} ms plain")
    return 0 if gap < 2e-3 else 1
