"""A long wait for the compiler is explained on a terminal."""

import os
import subprocess
import sys

SCRIPT = """
import sys
sys.modules["torch"] = None
import numpy, tilewright
print("start", file=sys.stderr, flush=True)
for _ in range({compiles}):
    try:
        tilewright.ops.index_select(numpy.arange(3.0), 0, numpy.array([2]))
    except RuntimeError as error:
        assert "could not compile" in str(error)
"""


def errors_of(folder, compiles, on_terminal):
    """What a process prints while a compiler fails that often, each time after 0.3 seconds."""
    compiler = folder / "slow"
    compiler.write_text("#!/bin/sh\nsleep 0.3\nexit 1\n")
    compiler.chmod(0o700)
    # The limit rules out a precompiled header, so that each compile starts the compiler once.
    settings = {"TILEWRIGHT_CXX": compiler, "TILEWRIGHT_CACHE_DIR": folder, "TILEWRIGHT_CACHE_LIMIT": "1M"}
    reader, writer = os.openpty() if on_terminal else os.pipe()
    command = [sys.executable, "-c", SCRIPT.format(compiles=compiles)]
    subprocess.run(command, env=os.environ | settings, stderr=writer, check=True)
    os.write(writer, b"end\n")
    with os.fdopen(reader) as output:
        lines = list(iter(output.readline, "end\n"))
    os.close(writer)
    assert lines[0] == "start\n"
    return lines[1:]


def test_short_waits_add_up_to_one_message(tmp_path):
    (line,) = errors_of(tmp_path, compiles=9, on_terminal=True)
    assert line.startswith("tilewright: compiling ")


def test_a_short_wait_is_silent(tmp_path):
    assert errors_of(tmp_path, compiles=1, on_terminal=True) == []


def test_a_log_gets_no_message(tmp_path):
    assert errors_of(tmp_path, compiles=8, on_terminal=False) == []
