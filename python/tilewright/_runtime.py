"""Settings and counters of the process."""

from typing import NamedTuple

from tilewright import _native
from tilewright._environment import HAS_TORCH

if HAS_TORCH:
    import torch


class CompileStats(NamedTuple):
    """What `compile_stats` counts."""

    compiled: int  # kernels built by a compiler
    loaded: int  # kernels read from the disk cache
    tuned: int  # searches of an autotuner


def compile_stats() -> CompileStats:
    """What this process has spent on kernels so far."""
    return CompileStats(*_native.compile_stats())


def synchronize(device: object = "cuda") -> None:
    """Waits for a device, then raises IndexError if an operator met a bad index there.

    It takes a name or a `torch.device`. "cuda" is torch's current GPU.
    """
    name = str(device)
    if name == "cuda" and HAS_TORCH and torch.cuda.is_available():
        name = f"cuda:{torch.cuda.current_device()}"
    _native.synchronize(name)


def get_num_threads() -> int:
    """The threads that a call on the CPU may use."""
    return _native.get_num_threads()


def set_num_threads(count: int) -> None:
    """For calls on the CPU, until `torch.set_num_threads` next changes torch's count."""
    _native.set_num_threads(count)


def is_deterministic() -> bool:
    """Whether calls give the same bits on every run."""
    return _native.is_deterministic()


def set_deterministic(on: bool) -> None:
    """Gives the same bits on every run, until `torch.use_deterministic_algorithms` next changes."""
    _native.set_deterministic(on)
