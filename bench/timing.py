"""Checks each contender of a case, then times it: by the host's clock, or as replays of a CUDA graph."""

import functools
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import torch

from bench import machine, reference
from bench.case import Call, Case, Contender, Outcome, Result, SkipError, tensors_of

ROUNDS = 5
TURN_SECONDS = 0.02  # a contender repeats for about this long in each round
MAX_REPEATS = 200
SLOW_SECONDS = 2  # a call that takes longer is timed in the last round alone

STALL_SECONDS = 1e-3  # a small parallel loop that takes longer has waited for a core
SETTLE_SECONDS = 5

MAX_STOLEN_SHARE = 0.05
MAX_ATTEMPTS = 5

# A CUDA graph holds calls until it moves about this many bytes, so that its own launch does not count.
GRAPH_TRAFFIC = 1 << 30
MAX_CALLS_PER_GRAPH = 32

COPY_BYTES = 1 << 29


class Clock(Protocol):
    result: Result  # of the latest call

    def sample(self, repeats: int) -> list[float]:
        """Runs `repeats` times, and gives the seconds that a call took in each."""


class HostClock:
    def __init__(self, call: Call) -> None:
        self._call = call
        self.result = call()

    def sample(self, repeats: int) -> list[float]:
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            result = self._call()
            times.append(time.perf_counter() - start)
            self.result = result
        return times


class WallClock(HostClock):
    """For a GPU: calls follow each other, and the last is waited for."""

    def sample(self, repeats: int) -> list[float]:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            self.result = self._call()
        torch.cuda.synchronize()
        return [(time.perf_counter() - start) / repeats]


class GraphClock:
    def __init__(self, call: Call, calls: int) -> None:
        self._call = call  # owns buffers that the graph uses
        self._calls = calls
        call()  # compiling and tuning cannot be captured
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream(), capture_error_mode="relaxed"):
            for _ in range(calls):
                self.result = call()

    def sample(self, repeats: int) -> list[float]:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
        events[0].record()
        for event in events[1:]:
            self._graph.replay()
            event.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(stop) / 1e3 / self._calls for start, stop in itertools.pairwise(events)]


def select_device(device: torch.device) -> None:
    """The default stream cannot be captured, so the whole run uses one other stream."""
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.cuda.set_stream(torch.cuda.Stream())


@functools.cache
def bandwidth(device: torch.device) -> float:
    """The bytes that a copy larger than any cache reads and writes in a second."""
    source = torch.ones(COPY_BYTES // 4, device=device)
    # In a CUDA graph, copy_ is left to the copy engine, which is slower than a kernel.
    copy = functools.partial(torch.neg, source, out=torch.empty_like(source))
    clock = GraphClock(copy, 1) if device.type == "cuda" else HostClock(copy)
    return 2 * COPY_BYTES / min(clock.sample(ROUNDS))


def measure(case: Case, contenders: list[Contender]) -> list[Outcome]:
    if case.is_cuda:
        # One at a time, because a captured graph holds on to its temporaries.
        return [outcome for contender in contenders for outcome in _measure_together(case, [contender])]
    return _measure_together(case, contenders)


def _measure_together(case: Case, contenders: list[Contender]) -> list[Outcome]:
    """The contenders take turns, so that a noisy moment hits them all."""
    outcomes = [Outcome(contender.name, contender.variant) for contender in contenders]
    running: list[tuple[Outcome, Clock, float, list[float]]] = []
    for contender, outcome in zip(contenders, outcomes, strict=True):
        with _recording_failure(outcome):
            clock = _make_clock(case, contender.prepare())
            seconds = _check(case, clock, outcome) if contender.is_checked else clock.sample(1)[0]
            running.append((outcome, clock, seconds, []))

    def take_turns() -> None:
        for *_, medians in running:
            medians.clear()
        for rounds_left in reversed(range(ROUNDS)):
            for outcome, clock, seconds, medians in running:
                if seconds < SLOW_SECONDS or not rounds_left:
                    with _recording_failure(outcome):
                        repeats = _clamp(TURN_SECONDS / seconds, MAX_REPEATS)
                        medians.append(statistics.median(clock.sample(repeats)))

    if case.is_cuda:
        take_turns()
    else:
        _repeat_until_undisturbed(case.label, take_turns)
    for outcome, _, _, medians in running:
        if not outcome.failed:
            outcome.seconds = statistics.median(medians)
    return outcomes


def _repeat_until_undisturbed(label: str, work: Callable[[], None]) -> None:
    """A virtual machine's host may give its cores to others. The times themselves have no say in this."""
    for _ in range(MAX_ATTEMPTS):
        _settle_threads()
        stolen, start = machine.stolen_seconds(), time.perf_counter()
        work()
        if machine.stolen_seconds() - stolen <= MAX_STOLEN_SHARE * (time.perf_counter() - start):
            return
    print(f"bench: the host took the cores away, so the times of {label} are unreliable", file=sys.stderr)


def _settle_threads() -> None:
    """Threads that wake on one core spin out a time slice at each barrier, until the scheduler parts them."""
    scratch = torch.empty(torch.get_num_threads(), 1 << 16)
    clock = HostClock(scratch.zero_)
    deadline = time.perf_counter() + SETTLE_SECONDS
    while statistics.median(clock.sample(20)) > STALL_SECONDS:
        if time.perf_counter() > deadline:
            print("bench: the cores are busy, so these times are unreliable", file=sys.stderr)
            return


def _make_clock(case: Case, call: Call) -> Clock:
    if case.is_cuda and case.by_wall:
        return WallClock(call)
    if case.is_cuda:
        return GraphClock(call, _clamp(GRAPH_TRAFFIC / case.traffic, MAX_CALLS_PER_GRAPH))
    return HostClock(call)


def _check(case: Case, clock: Clock, outcome: Outcome) -> float:
    """Runs exactly what will be timed, over a poisoned output. Returns the wall seconds that this took."""
    dtype = tensors_of(clock.result)[0].dtype
    for result in tensors_of(clock.result):
        # Not NaN: a sparse library may rightly compute 0 * out + A * x.
        result.fill_(torch.finfo(result.dtype).max if result.is_floating_point() else -1)
    start = time.perf_counter()
    clock.sample(1)
    seconds = time.perf_counter() - start
    distance = reference.rms_error if case.rms_tolerance else reference.error
    limit = case.rms_tolerance or reference.TOLERANCE[dtype]
    errors = list(map(distance, tensors_of(clock.result), tensors_of(case.reference)))
    for error in errors:
        if not error <= limit:
            raise ArithmeticError(f"wrong result: error {error:.2g}, limit {limit:g}")
    outcome.error = max(errors)
    return seconds


@contextmanager
def _recording_failure(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except SkipError as reason:
        outcome.skipped = str(reason)
    except Exception as error:
        outcome.failed = f"{type(error).__name__}: {' '.join(str(error).split())}"


def _clamp(count: float, limit: int) -> int:
    return max(1, min(int(count), limit))
