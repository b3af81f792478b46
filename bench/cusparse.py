"""cuSPARSE's SpMM, called directly: through torch.mm it can be several times slower."""

import ctypes
import functools
import weakref
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

import torch

from bench.graphs import Graph

# From cusparse.h and library_types.h.
ALGORITHMS = {"alg1": 4, "alg2": 6, "alg3": 12}
_NON_TRANSPOSE = 0
_BASE_ZERO = 0
_INDEX_32I = 2
_ORDER_ROW = 2
_R_32F = 0
_NOT_SUPPORTED = 10


@functools.cache
def _library() -> ctypes.CDLL:
    # By its soname, which finds the copy that torch has loaded.
    library = ctypes.CDLL("libcusparse.so.12")
    library.cusparseGetErrorString.restype = c_char_p
    return library


def _call(name: str, *arguments: object, allow: int = 0) -> None:
    """A plain int goes as a C int, so pointers and 64-bit sizes must come wrapped."""
    status = getattr(_library(), name)(*arguments)
    if status not in (0, allow):
        raise RuntimeError(f"{name}: {_library().cusparseGetErrorString(status).decode()}")


@functools.cache
def _handle() -> c_void_p:
    handle = c_void_p()
    _call("cusparseCreate", byref(handle))
    _call("cusparseSetStream", handle, c_void_p(torch.cuda.current_stream().cuda_stream))
    return handle


def version() -> str:
    parts = [c_int(), c_int(), c_int()]
    for kind, part in enumerate(parts):
        _call("cusparseGetProperty", kind, byref(part))
    return ".".join(str(part.value) for part in parts)


def _address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


class Spmm:
    def __init__(self, graph: Graph, x: torch.Tensor, out: torch.Tensor, algorithm: int) -> None:
        self._inputs, self._out = (graph, x), out
        operands = (
            byref(c_float(1)),
            self._sparse(graph),
            self._dense(x),
            byref(c_float(0)),
            self._dense(out),
        )
        common = (_handle(), _NON_TRANSPOSE, _NON_TRANSPOSE, *operands, _R_32F, algorithm)
        size = c_size_t()
        _call("cusparseSpMM_bufferSize", *common, byref(size))
        self._workspace = torch.empty(max(size.value, 1), dtype=torch.uint8, device=x.device)
        self._arguments = (*common, _address(self._workspace))
        _call("cusparseSpMM_preprocess", *self._arguments, allow=_NOT_SUPPORTED)

    def __call__(self) -> torch.Tensor:
        _call("cusparseSpMM", *self._arguments)
        return self._out

    def _sparse(self, graph: Graph) -> c_void_p:
        csr, matrix = graph.csr, c_void_p()
        sizes = map(c_int64, (*csr.shape, graph.num_edges))
        arrays = map(_address, (csr.row_starts, csr.columns, csr.values))
        _call("cusparseCreateCsr", byref(matrix), *sizes, *arrays, _INDEX_32I, _INDEX_32I, _BASE_ZERO, _R_32F)
        weakref.finalize(self, _call, "cusparseDestroySpMat", matrix)
        return matrix

    def _dense(self, tensor: torch.Tensor) -> c_void_p:
        matrix = c_void_p()
        rows, columns = map(c_int64, tensor.shape)
        _call(
            "cusparseCreateDnMat", byref(matrix), rows, columns, columns, _address(tensor), _R_32F, _ORDER_ROW
        )
        weakref.finalize(self, _call, "cusparseDestroyDnMat", matrix)
        return matrix
