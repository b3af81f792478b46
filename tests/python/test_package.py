"""What is installed, and what an sdist holds."""

import importlib.metadata
import os
import re
import tarfile
from pathlib import Path

import pytest
import tilewright
import torch

PACKAGE = Path(tilewright.__file__).parent


def test_a_copy_runs_without_torch_the_checkout_or_a_warm_cache(run, root, tmp_path):
    run("cp", "-r", PACKAGE, *PACKAGE.parent.glob("tilewright-*.dist-info"), ".")
    script = """
import sys
sys.modules["torch"] = None
import numpy, tilewright
print(tilewright.ops.index_select(numpy.arange(3.0), 0, numpy.array([2])))
print(open("/proc/self/maps").read())
"""
    output = run("python", "-c", script, TILEWRIGHT_CACHE_DIR=str(tmp_path / "cache"), PYTHONPATH="")
    assert output.startswith("[2.]") and f"{tmp_path}/tilewright/lib/libtilewright.so" in output
    assert "libtorch" not in output and f"{root}/build" not in output


@pytest.mark.parametrize(("nodes", "edges"), [(3, 5), (2708, 10_556), (40_000, 300_000)])
def test_building_a_graph_needs_no_compiler(nodes, edges, run, tmp_path):
    script = f"""
import sys
sys.modules["torch"] = None
import numpy, tilewright
print(tilewright.Graph(numpy.random.default_rng(0).integers({nodes}, size=(2, {edges})), {nodes}, {nodes}))
"""
    output = run("python", "-c", script, TILEWRIGHT_CACHE_DIR=str(tmp_path), TILEWRIGHT_CXX="false")
    assert output.startswith(f"Graph(num_edges={edges},")


def test_it_carries_types_and_licences():
    names = {file.name for file in importlib.metadata.files("tilewright")}
    assert names >= {"py.typed", "_native.pyi", "LICENSE", "highway.txt", "nanobind.txt"}


@pytest.mark.skipif(torch.version.cuda is None, reason="this PyTorch brings no NVRTC")
def test_pytorchs_nvrtc_is_found():
    assert Path(os.environ["TILEWRIGHT_NVRTC"]).is_file()


def test_the_sdist_has_all_that_the_build_reads(run, root, tmp_path):
    script = (
        f"import os, scikit_build_core.build as b; os.chdir({str(root)!r}); b.build_sdist({str(tmp_path)!r})"
    )
    run("python", "-c", script)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    folders = "backends", "cmake", "dsl", "kernels", "python"
    files = [path for folder in folders for path in (root / folder).rglob("*.*") if path.suffix != ".pyc"]
    assert names >= {"CMakeLists.txt", *(str(path.relative_to(root)) for path in files)}
    assert not any(name.startswith(("build", ".deps")) for name in names)


def test_the_manuals_samples_run(root):
    pages = [root / "README.md", *(root / "docs").glob("*.md")]
    samples = [
        code for page in pages for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    assert samples
    for code in samples:
        exec(code, {})


def test_it_shows_only_the_names_that_it_lists():
    assert {name for name in vars(tilewright) if not name.startswith("_")} - {"nn", "torch_scatter"} == set(
        tilewright.__all__
    )


def test_every_public_name_has_a_docstring():
    names = [getattr(module, name) for module in (tilewright, tilewright.ops) for name in module.__all__]
    assert [name for name in names if not name.__doc__] == []


def test_the_check_of_a_wheel_passes(run, root):
    assert (
        run("python", root / "tests/package/check_wheel.py")
        == "spmm_atomic: right\nload: right\nfuse: right\n"
    )


def test_one_module_has_torchs_private_names():
    private = re.compile(
        r"\b(torch|forward_ad)(\.\w+)*\._(?!_)|\._(modules|(global_)?(for|back)ward_\w*hooks)\b"
    )
    users = [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text())]
    assert users == ["_torch_internals.py"]


def test_a_torch_without_a_private_name_takes_the_public_path(run):
    script = """
import torch, torch._dynamo
hidden = torch._C._is_any_autocast_enabled
del torch._C._is_any_autocast_enabled
import tilewright._torch_internals
torch._C._is_any_autocast_enabled = hidden  # torch itself still calls it
import tilewright.nn, torch_geometric
assert not tilewright._torch_internals.ARE_KNOWN
x, edges = torch.arange(6.0).view(3, 2).requires_grad_(), torch.tensor([[0, 1, 1], [2, 2, 0]])
out = tilewright.ops.spmm_atomic(edges, x)
out.sum().backward()
assert out.tolist() == [[2, 3], [0, 0], [2, 4]] and x.grad[:, 0].tolist() == [1, 2, 0]
assert torch.equal(torch.func.jvp(lambda x: tilewright.ops.spmm_atomic(edges, x), (x,), (x,))[1], out)
ours, theirs = tilewright.nn.GCNConv(2, 4), torch_geometric.nn.GCNConv(2, 4)
theirs.load_state_dict(ours.state_dict())
assert torch.equal(ours(x, tilewright.Graph(edges, 3, 3)), theirs(x, edges))
assert torch.equal(tilewright.fuse(theirs, min_edges=0)(x, tilewright.Graph(edges, 3, 3)), ours(x, edges))
"""
    run("python", "-c", script)
