"""Forks, exits and Ctrl-C. Each script has its own process, and a call to be cut short is endless."""

import os
import textwrap

import pytest

HEAD = """
import os, signal, sys, threading, time
signal.alarm(240)  # a hang becomes a failure
signal.signal(signal.SIGINT, signal.default_int_handler)
os.setsid()
import numpy as np

def update(x, entries, columns=2**16):
    from tilewright import ops
    index, ones = np.broadcast_to(0, entries), np.broadcast_to(np.float64(1), (entries, columns))
    return ops.index_add_(x, 0, index, ones)

def press_ctrl_c():
    os.killpg(0, signal.SIGINT)

def in_child(body):
    if (child := os.fork()) == 0:
        signal.alarm(200)
        os._exit(0 if body() else 1)
    return os.waitpid(child, 0)[1] == 0

def selects():
    from tilewright import ops
    return ops.index_select(np.arange(3.0), 0, np.array([2])).tolist() == [2]
"""
NO_TORCH = "sys.modules['torch'] = None\n"


@pytest.fixture
def script(run):
    def run_script(body, with_torch=False, **variables):
        return run(
            "python", "-c", HEAD + ("" if with_torch else NO_TORCH) + textwrap.dedent(body), **variables
        )

    return run_script


@pytest.fixture
def slow_compiler(tmp_path):
    """Variables for a new cache, and a compiler that waits between the pipes `started` and `resumed`."""
    path = tmp_path / "compiler"
    path.write_text("""#!/bin/sh
echo >> runs
mkdir once 2>/dev/null && echo > started && cat resumed
exec c++ "$@"
""")
    path.chmod(0o700)
    for name in "started", "resumed":
        os.mkfifo(tmp_path / name)
    # Under this limit no header is precompiled.
    return {
        "TILEWRIGHT_CXX": str(path),
        "TILEWRIGHT_CACHE_DIR": str(tmp_path / "cache"),
        "TILEWRIGHT_CACHE_LIMIT": "100M",
    }


def test_a_child_compiles_what_another_thread_was_compiling(script, slow_compiler):
    body = """
    import tilewright
    threading.Thread(target=selects).start()
    open("started").read()
    print(in_child(selects))
    open("resumed", "w").close()
    """
    assert script(body, **slow_compiler) == "True\n"


@pytest.mark.parametrize("before", ["import tilewright", "pass"], ids=["imported before", "imported after"])
def test_a_child_works_after_only_torch_has_used_openmp(script, before):
    body = f"""
    import torch
    {before}
    torch.set_num_threads(2)
    torch.ones(2**20).exp()
    def works():
        return (update(np.zeros((1, 2**16)), 64) == 64).all()
    print(in_child(lambda: works() and in_child(works)))
    """
    assert script(body, with_torch=True) == "True\n"


@pytest.mark.parametrize(
    ("work", "with_torch"),
    [
        ("selects()", False),
        ("update(np.zeros((1, 2**16)), 2**26)", False),
        ("ops.index_select(x, 0, index)", True),
    ],
)
def test_a_daemon_thread_does_not_crash_the_exit(script, work, with_torch):
    body = f"""
    from tilewright import ops
    if {with_torch}:
        import torch
        x, index = torch.ones(3), torch.arange(3)
    else:
        update(np.zeros((1, 2**16)), 256)
    selects()
    started = threading.Barrier(4)
    def work():
        started.wait()
        while True:
            {work}
    for _ in range(3):
        threading.Thread(target=work, daemon=True).start()
    started.wait()
    time.sleep(0.1)
    print("done")
    """
    assert script(body, with_torch) == "done\n"


def test_the_exit_ends_a_daemon_threads_compile(script, slow_compiler):
    body = """
    threading.Thread(target=selects, daemon=True).start()
    open("started").read()
    """
    assert script(body, **slow_compiler) == ""


def test_a_daemon_thread_that_is_blocked_in_a_call_does_not_hold_the_exit_up(script):
    body = """
    import tilewright
    os.mkfifo("pipe")
    threading.Thread(target=tilewright.read_graph, args=["pipe"], daemon=True).start()
    pipe = open("pipe", "w")  # it is closed while the interpreter ends, and the call then returns
    """
    assert script(body) == ""


def test_an_exit_handler_may_still_use_another_thread(script):
    body = """
    import atexit, queue
    questions, answers = queue.Queue(), queue.Queue()
    threading.Thread(target=lambda: answers.put(questions.get()()), daemon=True).start()
    atexit.register(lambda: print(questions.put(selects) or answers.get()))
    import tilewright
    """
    assert script(body) == "True\n"


def test_ctrl_c_ends_a_compile_which_is_not_tried_again(script, slow_compiler):
    body = """
    import tilewright
    threading.Thread(target=lambda: (open("started").read(), press_ctrl_c())).start()
    try:
        selects()
    except KeyboardInterrupt:
        print(len(open("runs").read()), selects())
    """
    assert script(body, **slow_compiler) == "1 True\n"


def test_a_compile_goes_on_after_a_handler_that_does_not_raise(script, slow_compiler):
    body = """
    import tilewright
    signal.signal(signal.SIGINT, lambda *_: (print("handled", selects()), open("resumed", "w").close()))
    threading.Thread(target=lambda: (open("started").read(), press_ctrl_c())).start()
    print(selects())
    """
    assert script(body, **slow_compiler) == "handled True\nTrue\n"


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_long_update_and_leaves_its_input_as_it_was(script, threads):
    body = f"""
    import tilewright
    tilewright.set_num_threads({threads})
    x = update(np.zeros((1, 2**16)), 256)
    try:
        threading.Timer(0.2, press_ctrl_c).start()
        update(x, 2**26)
    except KeyboardInterrupt:
        print(np.unique(x), np.unique(update(x, 256)))
    """
    assert script(body) == "[256.] [512.]\n"


def test_a_long_call_runs_handlers_and_goes_on_until_one_raises(script):
    body = """
    heard = []
    def handle(*_):
        heard.append(selects())
        if len(heard) == 3:
            raise TimeoutError
        threading.Timer(0.01, press_ctrl_c).start()
    x = update(np.zeros((1, 2**16)), 256)
    selects()
    signal.signal(signal.SIGINT, handle)
    try:
        threading.Timer(0.1, press_ctrl_c).start()
        update(x, 2**26)
    except TimeoutError:
        print(heard)
    """
    assert script(body) == "[True, True, True]\n"
