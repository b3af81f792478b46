"""Uses the installed package as a new user would. cibuildwheel runs it on each wheel."""

import numpy as np
import tilewright

edges, x = np.array([[0, 2], [1, 1]]), np.array([[1], [2], [3]], np.float32)
assert tilewright.ops.spmm_atomic(edges, x).tolist() == [[0], [4], [0]]
print("spmm_atomic: right")

own = tilewright.load("""
const tw::Kernel twice{"twice", [](tl::Ptr<float> x) {
  tl::store(x + tl::program_id(0), 2 * tl::load(x + tl::program_id(0)));
}};
const tw::MessageKernel squares{"squares", [](mp::Source<> x) { return mp::aggregate(x * x); }};
""")
own.twice[3](x)
assert own.squares(edges, x).tolist() == [[0], [40], [0]]
print("load: right")

if hasattr(tilewright, "fuse"):
    import torch

    def squares(x, edges):
        return torch.zeros_like(x).index_add(0, edges[1], x[edges[0]] * x[edges[0]])

    fused = tilewright.fuse(squares, min_edges=0)
    assert fused(torch.from_numpy(x), torch.from_numpy(edges)).tolist() == [[0], [40], [0]]
    assert tilewright.explain(fused).startswith("squares: fused")
    print("fuse: right")
