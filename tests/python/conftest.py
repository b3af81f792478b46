import os
import subprocess
import sys
from pathlib import Path

import pytest
import tilewright.nn  # noqa: F401
import torch
from tilewright._fuse.program import Message

ROOT = Path(__file__).parents[2]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def gpu(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def run(tmp_path):
    """Runs a command away from the checkout, and returns its output. "python" is this interpreter."""

    def run_command(*command, **variables):
        words = [sys.executable if word == "python" else str(word) for word in command]
        done = subprocess.run(
            words, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_command


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def in_torch(monkeypatch):
    """Torch runs each message, which checks all but the kernels, and compiles nothing."""
    monkeypatch.setattr(Message, "_natively", lambda *_: None)
