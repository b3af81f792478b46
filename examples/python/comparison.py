"""Trains a model twice from the same weights, and compares the losses and the times."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import tilewright
import torch
from torch import Tensor
from tqdm import trange

GPU_SCALE = 30  # On a GPU, a small graph is bound by the host, and `fuse` leaves it to torch.

# Takes the model, and the number of the step.
Loss = Callable[[torch.nn.Module, int], Tensor]


class Training(NamedTuple):
    name: str
    losses: list[float]
    seconds: float  # of the median step


def parse_arguments(description: str | None, nodes: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--nodes", type=int, help=f"in a step (default: {nodes}, or {GPU_SCALE} times that on a GPU)"
    )
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    if arguments.nodes is None:
        arguments.nodes = nodes if arguments.device == "cpu" else nodes * GPU_SCALE
    if arguments.nodes < 100 or arguments.steps < 1:
        parser.error("it takes at least 100 nodes and one step")
    torch.manual_seed(0)
    return arguments


def train(
    name: str, model: torch.nn.Module, loss_of: Loss, steps: int, learning_rate: float = 0.003
) -> Training:
    optimizer = torch.optim.Adam(model.parameters(), lr=learning_rate)
    losses, seconds = [], []
    for step in (bar := trange(steps, desc=f"{name:10}")):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = loss_of(model, step)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
        bar.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)
    return Training(name, losses, statistics.median(seconds))


def report(theirs: Training, ours: Training, tolerance: float) -> int:
    """Gives the exit status."""
    steps = len(ours.losses)
    print(f" step  {theirs.name:>10}  {ours.name:>10}")
    for step in sorted({*range(0, steps, max(steps // 10, 1)), steps - 1}):
        print(f"{step:5}  {theirs.losses[step]:10.5f}  {ours.losses[step]:10.5f}")
    gap = (torch.tensor(ours.losses) - torch.tensor(theirs.losses)).abs().max().item()
    print(f"loss curve: {'right' if gap < tolerance else 'WRONG'} (at most {gap:.1e} apart)")
    print("a step:", ", ".join(f"{own.name} {own.seconds * 1e3:.1f} ms" for own in (theirs, ours)))
    return 0 if gap < tolerance else 1


def compare(model: torch.nn.Module, loss_of: Loss, steps: int) -> int:
    """Trains the model as it is and fused, and gives the exit status."""
    fused = tilewright.fuse(copy.deepcopy(model))
    theirs, ours = train("plain", model, loss_of, steps), train("fused", fused, loss_of, steps)
    print(tilewright.explain(fused), end="\n\n")
    return report(theirs, ours, tolerance=2e-3 * theirs.losses[0])
