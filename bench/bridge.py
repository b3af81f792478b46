"""Tilewright, called on torch's memory and stream through bridge.cpp."""

import ctypes
import math
import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import torch

from bench.case import Call, Result
from bench.graphs import Graph

_DTYPES = {
    torch.int8: b"i8",
    torch.uint8: b"u8",
    torch.float8_e4m3fn: b"f8e4m3",
    torch.int32: b"i32",
    torch.int64: b"i64",
    torch.float16: b"f16",
    torch.bfloat16: b"bf16",
    torch.float32: b"f32",
    torch.float64: b"f64",
}

_SIGNATURES: dict[str, list[type]] = {
    "open": [c_char_p, c_void_p, c_int, POINTER(c_void_p)],
    "wrap": [c_void_p, c_void_p, c_char_p, c_int, POINTER(c_int64), POINTER(c_int64), POINTER(c_void_p)],
    "copy_to_host": [c_void_p, c_void_p],
    "release": [c_void_p],
    "read_graph": [c_char_p, c_bool, POINTER(c_void_p), POINTER(c_int64)],
    "spmm_atomic": [c_void_p, c_void_p, c_void_p, c_void_p],
    "spmm_on_graph": [c_void_p] * 5,
    "csr_loop": [c_void_p] * 5 + [c_int64] * 2,
    "flat_spmm": [c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_int],
    "index_add": [c_void_p, c_void_p, c_int, c_void_p, c_void_p, c_void_p],
    "index_add_in_place": [c_void_p] * 4,
    "add": [c_void_p] * 4,
    "softmax": [c_void_p] * 3,
    "layer_norm": [c_void_p] * 5,
    "group_norm": [c_void_p, c_void_p, c_int, c_void_p, c_void_p, c_void_p],
    "matmul": [c_void_p] * 4,
    "segment_matmul": [c_void_p] * 5,
    "feature": [c_void_p, c_char_p, c_void_p, c_void_p],
    "cumsum": [c_void_p] * 3,
    "sort": [c_void_p, c_void_p, c_int, c_void_p],
    "user_kernel": [c_void_p, c_void_p],
    "meter": [c_void_p, c_void_p, c_void_p, POINTER(c_void_p)],
    "graph": [c_void_p, c_void_p, c_int64, c_int64, POINTER(c_void_p)],
    "release_graph": [c_void_p],
    "operator": [c_void_p, c_char_p, c_void_p, c_void_p, c_char_p, c_void_p, c_void_p, POINTER(c_size_t)],
}


class _Request(ctypes.Structure):
    """As in user_kernels/bridge.cpp."""

    _fields_ = (
        ("name", c_char_p),
        ("tensors", POINTER(c_void_p)),
        ("tensor_count", c_size_t),
        ("integers", POINTER(c_int64)),
        ("integer_count", c_size_t),
        ("grid", c_int64 * 3),
        ("warps", c_int),
        ("stages", c_int),
    )


class TilewrightError(Exception):
    pass


def _check(message: bytes | None) -> None:
    if message is not None:
        raise TilewrightError(message.decode(errors="replace"))


class TorchMemory:
    """Callbacks for an allocator. A GPU needs torch's, which alone can serve a captured graph's results."""

    def __init__(self, device: torch.device) -> None:
        self.blocks: dict[int, torch.Tensor] = {}
        self._device = device
        self.take = ctypes.CFUNCTYPE(c_void_p, c_size_t)(self._take)
        self.give = ctypes.CFUNCTYPE(None, c_void_p)(self.blocks.__delitem__)

    def _take(self, size: int) -> int | None:
        try:
            block = torch.empty(size, dtype=torch.uint8, device=self._device)
        except RuntimeError:
            return None
        address: int = block.data_ptr()
        self.blocks[address] = block
        return address


class Bridge:
    """Loaded after torch, so that both use torch's OpenMP pool. Bound to the stream that is current now."""

    def __init__(self, build: Path, device: torch.device) -> None:
        library = ctypes.CDLL(str(build / "bench" / "libtilewright_bench.so"))
        self._functions: dict[str, Callable[..., bytes | None]] = {}
        for name, parameters in _SIGNATURES.items():
            function = library[f"tw_bench_{name}"]
            function.argtypes, function.restype = parameters, c_char_p
            self._functions[name] = function
        self._device = device
        self._stream = c_void_p()
        stream = torch.cuda.current_stream().cuda_stream if device.type == "cuda" else None
        self._call("open", str(device).encode(), stream, torch.get_num_threads(), byref(self._stream))
        self._memory = TorchMemory(device) if device.type == "cuda" else None
        self._metered = c_void_p()
        callbacks = (self._memory.take, self._memory.give) if self._memory else (None, None)
        self._call("meter", self._stream, *callbacks, byref(self._metered))
        self._peak = c_size_t()

    @property
    def peak_bytes(self) -> int:
        """The most that the latest call of `operator` held at a time, with its results."""
        return self._peak.value

    def operator(
        self,
        name: str,
        inputs: Sequence[torch.Tensor],
        shapes: Sequence[Sequence[int]],
        *,
        graph: Graph | None = None,
        option: str = "",
        numbers: Sequence[float] = (),
    ) -> Call:
        """One that allocates its results, which have these shapes and the type of the first input."""
        handles = [self._wrap(tensor) for tensor in inputs]
        prepared = self._prepare(graph) if graph else None
        listed = (c_void_p * (len(handles) + 1))(*handles)
        scalars = (c_double * len(numbers))(*numbers)
        results = (c_void_p * (2 * len(shapes)))()
        arguments = (name.encode(), listed, prepared, option.encode(), scalars, results, byref(self._peak))

        def call(_alive: object = handles) -> Result:
            self._call("operator", self._metered, *arguments)
            return tuple(
                self._adopt(results[2 * n] or 0, results[2 * n + 1] or 0, inputs[0].dtype, shape)
                for n, shape in enumerate(shapes)
            )

        return call

    def spmm_atomic(self, graph: Graph, x: torch.Tensor, out: torch.Tensor) -> Call:
        return self._bind("spmm_atomic", out, graph.edge_index, x, out)

    def spmm_on_graph(self, graph: Graph, x: torch.Tensor, out: torch.Tensor) -> Call:
        return self._bind("spmm_on_graph", out, self._prepare(graph), graph.weights, x, out)

    def csr_loop(self, graph: Graph, x: torch.Tensor, out: torch.Tensor) -> Call:
        """The peer of csr_loop.cpp."""
        csr = graph.csr
        tensors = (csr.row_starts, csr.columns, None if graph.weights is None else csr.values, x, out)
        arguments = (*(None if tensor is None else tensor.data_ptr() for tensor in tensors), *out.shape)

        def call(_alive: object = tensors) -> Result:
            self._call("csr_loop", *arguments)
            return out

        return call

    def flat_spmm(self, graph: Graph, x: torch.Tensor, out: torch.Tensor, xblock: int, warps: int) -> Call:
        add = self._bind("flat_spmm", out, graph.edge_index, x, out, xblock, warps)

        def call() -> Result:
            out.zero_()
            return add()

        return call

    def index_add(
        self, base: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor, out: torch.Tensor
    ) -> Call:
        return self._bind("index_add", out, base, dim, index, source, out)

    def writing(self, name: str, out: torch.Tensor, *inputs: torch.Tensor | int | bytes) -> Call:
        """Any function that takes its inputs, then its output."""
        return self._bind(name, out, *inputs, out)

    def user_kernel(
        self,
        name: str,
        grid: Sequence[int],
        inputs: Sequence[torch.Tensor],
        outputs: tuple[torch.Tensor, ...],
        integers: Sequence[int],
        warps: int,
        stages: int,
    ) -> Call:
        handles = [self._wrap(tensor) for tensor in (*inputs, *outputs)]
        tensors, numbers = (c_void_p * len(handles))(*handles), (c_int64 * len(integers))(*integers)
        request = _Request(
            name.encode(), tensors, len(tensors), numbers, len(numbers), (*grid, 1, 1)[:3], warps, stages
        )

        def call(_alive: object = handles) -> Result:
            self._call("user_kernel", self._stream, byref(request))
            return outputs

        return call

    def read_graph(self, path: Path, *, relabel: bool) -> Graph:
        """Without its weights."""
        handle, sizes = c_void_p(), (c_int64 * 3)()
        self._call("read_graph", os.fsencode(path), relabel, byref(handle), sizes)
        edges, sources, targets = sizes
        edge_index = torch.empty(2, edges, dtype=torch.int64)
        self._call("copy_to_host", handle, edge_index.data_ptr())
        self._call("release", handle)
        return Graph(edge_index.to(self._device), sources, targets)

    def _call(self, name: str, *arguments: object) -> None:
        _check(self._functions[name](*arguments))

    def _bind(self, name: str, result: torch.Tensor, *arguments: object) -> Call:
        """Wraps the tensors once, so that a timed call pays for one foreign call and no more."""
        function = self._functions[name]
        wrapped = [self._stream, *(self._wrap(a) if isinstance(a, torch.Tensor) else a for a in arguments)]

        def call() -> torch.Tensor:
            _check(function(*wrapped))
            return result

        return call

    def _wrap(self, tensor: torch.Tensor) -> c_void_p:
        """The handle keeps the tensor alive."""
        handle, rank = c_void_p(), tensor.dim()
        shape, strides = (c_int64 * rank)(*tensor.shape), (c_int64 * rank)(*tensor.stride())
        dtype = _DTYPES[tensor.dtype]
        self._call("wrap", self._stream, tensor.data_ptr(), dtype, rank, shape, strides, byref(handle))
        weakref.finalize(handle, self._release, handle.value, tensor)
        return handle

    def _prepare(self, graph: Graph) -> c_void_p:
        handle = c_void_p()
        edges = self._wrap(graph.edge_index)
        self._call("graph", self._stream, edges, graph.num_sources, graph.num_targets, byref(handle))
        weakref.finalize(handle, self._call, "release_graph", handle.value)
        return handle

    def _adopt(self, handle: int, address: int, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        if self._memory:
            block = self._memory.blocks[address]
            self._call("release", handle)
            return block.view(dtype).view(*shape)
        memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
        weakref.finalize(memory, self._call, "release", handle)
        return torch.frombuffer(memory, dtype=dtype).view(*shape)

    def _release(self, address: int | None, _memory: torch.Tensor) -> None:
        self._call("release", address)
