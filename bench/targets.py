"""The speed that the project aims at."""

from dataclasses import dataclass

from bench import (
    graphs,
    index_add,
    language,
    matmul,
    message_formulas,
    messages,
    models,
    operators,
    spmm,
    torch_scatter,
    user_kernels,
)
from bench.case import FLAT, OPERATOR


@dataclass(frozen=True)
class Target:
    """A geometric mean of speed-ups over the best of `peers`, on one group of a suite's cases."""

    device: str
    suite: str
    group: str
    peers: tuple[str, ...]
    mean: float
    worst: float = 0.0
    ours: str = OPERATOR
    label: str = ""  # if only one of the cases is meant

    @property
    def cases(self) -> int:
        def count(widths: tuple[int, ...], limit: float = operators.MAX_STORED_MESSAGES) -> int:
            return len(operators.sizes(self.device, widths, limit))

        if self.label:
            return 1
        standard = graphs.STANDARD_WIDTHS
        return {
            "spmm": len(graphs.STANDARD[self.device]) * len(standard),
            "graph": len(graphs.STANDARD[self.device]) * len(standard),
            "graph_widths": len(spmm.ODD_WIDTHS),
            "graph_real": 1,
            "real": 1,
            "graph_structured": len(graphs.STRUCTURED[self.device]) * len(graphs.STRUCTURED_WIDTHS),
            "graph_bf16": len(spmm.HALVED) * len(spmm.HALVED_WIDTHS),
            "index_add_python": len(index_add.ODD_SIZES),
            "collectives": len(language.ELEMENTS[self.device]),
            "index_add": len(index_add.shapes_for(self.device)),
            "index_add_awkward": len(index_add.AWKWARD),
            "index_add_rows": 1,
            "tutorials": len(language.ELEMENTS[self.device]) * len(language.ROW_LENGTHS),
            "gat": count((operators.GAT_HEADS * operators.GAT_CHANNELS,), operators.MAX_MESSAGES),
            "gather_scatter": count(standard, operators.MAX_MESSAGES),
            "scatter": count(standard) * len(operators.SCATTERS),
            "segment_reduce": count(standard) * len(operators.SEGMENTS),
            "edge_softmax": count((operators.SOFTMAX_COLUMNS,)) * len(operators.ORDERS),
            "sampled_op": count(standard) * len(operators.ORDERS),
            "group_norm": 2,
            "matmul": len(matmul.TUTORIAL_SIZES[self.device]),
            "attention": len(user_kernels.FORWARD_ATTENTION),
            "user_kernels": len(user_kernels.OTHERS),
            "messages": len(messages.GRAPHS[self.device]) * len(message_formulas.LAYERS),
            "message_forces": len(messages.GRAPHS[self.device]),
            "message_transformer": len(messages.GRAPHS[self.device]),
            "fuse": len(message_formulas.LAYERS),
            "fuse_forces": 1,
            "fuse_steps": len(models.KINDS),
            "torch_scatter": len(torch_scatter.FORMULAS) * len(standard),
            "models": 1,
            "minibatch": 1,
        }[self.suite]


_COMPILERS = ("Triton", "Inductor")
_PYG = ("Inductor", "PyG")
_ANY_PYG = (*_PYG, "Sparse")
_CSR = ("MKL", "Loop")
_TORCH = ("Inductor", "PyTorch")
_SIMPLE = {"scatter": _PYG, "segment_reduce": (*_PYG, "PyTorch"), "edge_softmax": _PYG, "sampled_op": _TORCH}
_PRODUCTS = {("cuda", "bf16"): (1, 1, 1, 1), ("cuda", "f32"): (8, 8, 0.75, 0.75), ("cpu", "f32"): (1, 1)}

TARGETS = (
    Target("cuda", "spmm", "sorted", _COMPILERS, 2.3),
    Target("cuda", "spmm", "shuffled", _COMPILERS, 1.4, worst=0.95),
    Target("cuda", "spmm", "sorted", _COMPILERS, 1.8, ours=FLAT),
    Target("cuda", "spmm", "sorted", ("cuSPARSE",), 1.2, worst=0.95),
    Target("cuda", "real", "shuffled", ("Triton",), 0.98, worst=0.98),
    Target("cpu", "spmm", "sorted", _CSR, 1, worst=0.8),
    Target("cpu", "spmm", "shuffled", ("Inductor",), 11),
    Target("cpu", "spmm", "sorted", ("Inductor",), 7, ours=FLAT),
    Target("cuda", "graph", "plain", ("cuSPARSE",), 1.3, worst=1),
    Target("cuda", "graph", "weighted", ("cuSPARSE",), 1.15),
    *(Target("cuda", suite, "plain", ("cuSPARSE",), 1.1) for suite in ("graph_widths", "graph_real")),
    Target("cuda", "graph_widths", "weighted", ("cuSPARSE",), 1.15, worst=1),
    Target("cuda", "graph_structured", "arbitrary", ("cuSPARSE",), 2),
    Target("cuda", "graph_structured", "natural", ("cuSPARSE",), 1.7, worst=1.15),
    Target("cuda", "graph_bf16", "bf16", ("Ours in f32",), 1.7),
    *(
        Target("cpu", suite, group, _CSR, 1.3, worst=0.95)
        for suite in ("graph", "graph_widths")
        for group in ("plain", "weighted")
    ),
    Target("cpu", "graph_structured", "arbitrary", _CSR, 1.5),
    Target("cuda", "index_add_python", "f32", ("PyTorch",), 2),
    Target("cpu", "index_add_python", "f32", ("PyTorch",), 1.6),
    *(
        Target(device, "collectives", name, ("PyTorch",), 0.9)
        for device in ("cuda", "cpu")
        for name in ("cumsum", "sort")
    ),
    *(Target("cuda", "index_add", dtype, ("PyTorch",), 2, worst=0.9) for dtype in ("f32", "f16")),
    *(Target("cpu", "index_add", dtype, ("PyTorch",), 2) for dtype in ("f32", "f16")),
    Target("cuda", "index_add_awkward", "f32", ("PyTorch",), 1.3, worst=0.9),
    Target("cuda", "index_add_rows", "f32", ("PyTorch",), 1.8),
    Target("cuda", "index_add_rows", "bf16", ("PyTorch",), 3),
    *(Target("cuda", "tutorials", name, ("Triton",), 0.95, 0.95) for name in language.TUTORIALS),
    *(Target("cpu", "tutorials", name, ("Inductor",), 1, 1) for name in language.TUTORIALS),
    Target("cuda", "gat", "forward", _PYG, 4),
    Target("cuda", "gat", "training", _PYG, 3),
    Target("cpu", "gat", "forward", _PYG, 8),
    Target("cpu", "gat", "training", _PYG, 5),
    *(Target("cuda", "gather_scatter", reduce, _PYG, 2) for reduce in ("mean", "max")),
    *(Target("cpu", "gather_scatter", reduce, _PYG, 5) for reduce in ("mean", "max")),
    *(Target("cuda", name, name, peers, 1.5, 0.95) for name, peers in _SIMPLE.items()),
    *(Target("cpu", name, name, peers, 2) for name, peers in _SIMPLE.items()),
    Target("cuda", "group_norm", "channels-last", _TORCH, 2.2, 2.2),
    Target("cpu", "group_norm", "channels-last", ("Floor",), 1 / 1.5, 1 / 1.5),
    *(
        Target(device, "segment_matmul", group, ("PyTorch", "Loop"), ratio, label=matmul.label_of(sizes))
        for (device, group), ratios in _PRODUCTS.items()
        for sizes, ratio in zip(matmul.SEGMENTS, ratios, strict=False)
    ),
    Target("cuda", "matmul", "bf16", ("Triton",), 0.9),
    Target("cuda", "matmul", "bf16", ("PyTorch",), 0.95),
    Target("cuda", "attention", "forward", ("Triton",), 1.15),
    Target("cuda", "attention", "forward", ("PyTorch",), 0.9),
    Target("cuda", "user_kernels", "kernels", ("Triton",), 1.1, 0.9),
    Target("cpu", "user_kernels", "kernels", _TORCH, 1.2, 0.7),
    Target("cuda", "messages", "training", _TORCH, 2.5, 1.3),
    Target("cpu", "messages", "training", _TORCH, 6, 2),
    Target("cuda", "message_forces", "forces", ("PyTorch",), 3),
    Target("cpu", "message_forces", "forces", ("PyTorch",), 4),
    *(Target("cuda", "message_transformer", step, ("Triton",), 1) for step in messages.TRANSFORMER_STEPS),
    Target("cuda", "fuse", graphs.SKEW_170K.name, _PYG, 2, 1.2),
    Target("cpu", "fuse", graphs.SKEW_170K.name, _PYG, 4, 1.5),
    Target("cuda", "torch_scatter", "forward", ("PyTorch",), 1.5),
    Target("cpu", "torch_scatter", "forward", ("PyTorch",), 2),
    Target("cuda", "fuse_forces", "forces", ("PyG",), 2.5),
    Target("cpu", "fuse_forces", "forces", ("PyG",), 3),
    *(
        Target(device, "fuse_steps", group, _PYG, 1.3, 1)
        for device in ("cuda", "cpu")
        for group in ("real", "mini-batches")
    ),
    *(
        Target(device, "models", kind, _ANY_PYG, gat if kind == "GAT" else 1.2)
        for device, gat in (("cuda", 2.5), ("cpu", 4))
        for kind in models.KINDS
    ),
    *(Target(device, "minibatch", kind, _ANY_PYG, 1) for device in ("cuda", "cpu") for kind in models.KINDS),
)
