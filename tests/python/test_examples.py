import re
import shutil
import sys

import pytest
import torch


@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_training_follows_pygs_loss_curve(model, device, run, root):
    output = run("python", root / "examples/python/train.py", model, "--device", device, "--nodes", 500)
    losses = [float(loss) for loss in re.findall(r"^ *\d+ +\S+ +(\S+)$", output, re.MULTILINE)]
    assert "loss curve: right" in output and losses[-1] < losses[0] / 2


@pytest.mark.parametrize("name", ["own_layer", "graph_classifier", "forces"])
def test_a_fused_model_follows_the_plain_one(name, device, run, root):
    size = ("--nodes", 600) if device.type == "cpu" else ()
    output = run("python", root / f"examples/python/{name}.py", "--device", device, *size)
    losses = [float(loss) for loss in re.findall(r"^ *\d+ +\S+ +(\S+)$", output, re.MULTILINE)]
    assert "loss curve: right" in output and ": fused" in output and losses[-1] < 0.9 * losses[0]


def test_ranks_equal_one_process_and_share_the_cache(device, run, root):
    ranks = 2 if device.type == "cpu" else min(torch.cuda.device_count(), 2)

    def launch():
        return run(
            "python",
            "-m",
            "torch.distributed.run",
            "--rdzv-backend=c10d",
            "--rdzv-endpoint=127.0.0.1:0",
            "--local-addr=127.0.0.1",
            f"--nproc-per-node={ranks}",
            root / "examples/python/distributed.py",
            "--device",
            device,
            "--nodes",
            501,
            GLOO_SOCKET_IFNAME="lo",
            NCCL_SOCKET_IFNAME="lo",
        )

    assert "against one process: right" in launch()
    assert len(re.findall(r" 0 kernels compiled and [1-9]", launch())) == ranks


def test_an_extension_builds_against_the_package(device, run, root, tmp_path):
    shutil.copytree(root / "examples/python/extension", tmp_path / "source")
    package = run("python", "-m", "tilewright", "--cmake-dir").strip()
    run(
        "cmake",
        "-S",
        "source",
        "-B",
        ".",
        f"-Dtilewright_DIR={package}",
        f"-DPython_EXECUTABLE={sys.executable}",
    )
    run("cmake", "--build", ".", "--parallel")
    script = f"""
import numpy, pytest, tilewright, torch
from softplus import softplus
x = torch.randn(5000, device="{device}")
for own in (x, x[::2].bfloat16()):
    torch.testing.assert_close(softplus(own, beta=2), torch.nn.functional.softplus(own, beta=2))
with pytest.raises(ValueError, match="must be a vector"):
    softplus(x[None], 1)
with pytest.raises(TypeError, match="softplus: beta is of type str"):
    softplus(x, "1")
array = "torch.Tensor | numpy.ndarray"
assert softplus.__doc__.startswith(f"softplus(x: {{array}}, beta: float) -> {{array}}\\n\\nlog(1 + exp(")
print(type(softplus(numpy.ones(3), 1)).__name__)
"""
    assert run("python", "-c", script) == "ndarray\n"
