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
    assert {name for name in vars(tilewright) if not name.startswith("_")} - {"nn"} == set(tilewright.__all__)
