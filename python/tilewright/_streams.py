"""Work that is done at once, whatever the current CUDA stream is waiting for, and even during a capture."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


@contextmanager
def on_side_stream(device: torch.device) -> Iterator[None]:
    """The block may read only what is complete. Once it ends, any stream may read its results."""
    if device.type != "cuda":
        yield
        return
    with _relaxed_capture(), torch.cuda.stream(stream := _idle_stream(device)):
        yield
        stream.synchronize()


def _idle_stream(device: torch.device) -> torch.cuda.Stream:
    """Torch hands its streams out in turn, so one may be the caller's, or part of a capture."""
    current = torch.cuda.current_stream(device)
    while True:
        stream = torch.cuda.Stream(device, priority=-1)
        with torch.cuda.stream(stream):
            if stream != current and not torch.cuda.is_current_stream_capturing():
                return stream


@contextmanager
def _relaxed_capture() -> Iterator[None]:
    """Lets this thread allocate and wait while another stream is being captured."""
    mode = ctypes.c_int(_RELAXED)
    _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
