"""MKL's sparse product, called directly from pip's `mkl` package."""

import ctypes
import functools
import importlib.metadata
import weakref
from ctypes import byref, c_float, c_int, c_void_p
from typing import ClassVar

import torch

from bench.case import SkipError
from bench.graphs import Graph

# From mkl_service.h and mkl_spblas.h.
_INTERFACE_LP64 = 0
_THREADING_GNU = 3
_BASE_ZERO = 0
_NON_TRANSPOSE = 10
_ROW_MAJOR = 101

_EXPECTED_CALLS = 100_000  # lets MKL spend freely on preparation


class _Description(ctypes.Structure):
    _fields_: ClassVar = [("type", c_int), ("mode", c_int), ("diag", c_int)]


_GENERAL = _Description(20, 42, 50)


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        files = importlib.metadata.files("mkl") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    path = next((file.locate() for file in files if file.name.startswith("libmkl_rt.so")), None)
    if path is None:
        raise SkipError("pip's mkl package is not installed")
    library = ctypes.CDLL(str(path))
    library.MKL_Set_Interface_Layer(_INTERFACE_LP64)
    # Share torch's libgomp. By default MKL starts Intel's pool too, and the two spin against each other.
    library.MKL_Set_Threading_Layer(_THREADING_GNU)
    library.MKL_Set_Num_Threads(torch.get_num_threads())
    return library


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} returned {status}")


class Spmm:
    def __init__(self, graph: Graph, x: torch.Tensor, out: torch.Tensor, *, hints: bool) -> None:
        csr, width = graph.csr, x.shape[1]
        self._inputs, self._out = (csr, x), out
        starts, ends, columns, values, x_data, out_data = (
            c_void_p(tensor.data_ptr())
            for tensor in (csr.row_starts, csr.row_starts[1:], csr.columns, csr.values, x, out)
        )
        matrix = c_void_p()
        _call("mkl_sparse_s_create_csr", byref(matrix), _BASE_ZERO, *csr.shape, starts, ends, columns, values)
        weakref.finalize(self, _call, "mkl_sparse_destroy", matrix)
        if hints:
            _call(
                "mkl_sparse_set_mm_hint", matrix, _NON_TRANSPOSE, _GENERAL, _ROW_MAJOR, width, _EXPECTED_CALLS
            )
            _call("mkl_sparse_optimize", matrix)
        product = (_NON_TRANSPOSE, c_float(1), matrix, _GENERAL, _ROW_MAJOR, x_data, width, width)
        self._arguments = (*product, c_float(0), out_data, width)

    def __call__(self) -> torch.Tensor:
        _call("mkl_sparse_s_mm", *self._arguments)
        return self._out
