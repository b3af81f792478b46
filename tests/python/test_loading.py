"""What was saved opens again, and the layers import whatever was tried before."""

import base64
import copy
import io
import pickle
import zlib

import numpy as np
import pytest
import torch
from tilewright import Graph

EDGES = [[0, 1, 2], [1, 0, 0]]


def reloaded(value):
    saved = io.BytesIO()
    torch.save(value, saved)
    return torch.load(io.BytesIO(saved.getvalue()))


@pytest.mark.parametrize("count", [3, 0])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, torch.as_tensor])
def test_torch_loads_a_graph_with_its_defaults(convert, count):
    edges = convert(np.array(EDGES, np.int32)[:, :count])
    given = Graph(edges, 3, 2)
    for graph in (reloaded(given), pickle.loads(pickle.dumps(given)), copy.copy(given)):
        assert type(graph.edge_index) is type(edges)
        assert (graph.edge_index.tolist(), graph.num_sources, graph.num_targets) == (edges.tolist(), 3, 2)


def test_the_graphs_of_the_first_release_open():
    """The file holds a Graph of a NumPy array and one of a tensor, as `torch.save` wrote them."""
    stored = (
        "eNqlVF1v0lAYPm1HwaqwMd3c1PltMJmMj/Gl0xliMFozkcWELDFNKUdoLIW3HLbglYnZ5q6MXnjhhX/Df+Ct8d4LE73xwvgT9LQF"
        "1haZTt8EDtDzvO9znvM8FEVuDKFAAA3VOAoj2VDq6jpeqMpEjrYea4V8EK256in7EFBEIaqGNwy1VifCLUNu1QVgFL3TaHWjktI0"
        "cLTR0YgqG4bcFSQDK029TYyOQgRg7W2CXrWfAieiTRhTKKyKlbaAdfODAL4yQzlVgC/zdNVkoupx8G9BoAQHtkEowcGIyIisyG3B"
        "oV7LKum2KPJwmaUINQvBnefbECrBeETkrG5LMLGysnLnJy3rTUQEwpWduq8cc+jA9FbW891bMFmnfI6U4CiBqYrIiew2TJfgWJ1R"
        "SJPqGJU6VKW2ef5KR9WqEsF6u2lI6wkBZiKRsp/2aNOdcg3DrA0R7jb12qr9mwDHLdIxOFHm6Kq0OnBS5AnM3ReRffBTdCizBad3"
        "FKWpaZheCtVZuGdUsYGrN1VT7jOXSnCWwLkSnLcZXijBRRwtiv7Ai6U339/TCearONIV0yg1cEX0UdNoyERax0abjirk4x5z/EXF"
        "zdHvfnx6xvSkHT16FmV2R/eUkmRNrekNrJNCPrn/6Wtr6UWTwPIGfGN7dzyawARaHhCodAlumsoW8lf/ZW6/NJUQDZscNq99mTG9"
        "ze/JIYiuu1K5ECvkr/wHgf263GT6+fb8VzMhsT2ZhtDkgOnAISEv1aRgdvz4tvbgz/rPocSuAazDt7GhUgc8kU2rS2q1kI/uU4t4"
        "KpPIxnO5VDyeTS2mF5OxRDqWyebi6Vg6l47lUqlcJpHMZEyW0dUwjlAeEYslY0nV5+lMz/gQc+//qBftDMC0CznFolF58zZxmnjW"
        "1eSls8lQcrx9nEaccPUJc2g4AF640x1BF/w1hzze9WKdPgi5sDfGkNdNXrDzeuZc4FcO8O+NUxR5fr5vM+7yAOn3rB96ucj6+nHg"
        "rUd+/25siqKPtzF+a7+99xegN58/"
    )
    graphs = torch.load(io.BytesIO(zlib.decompress(base64.b64decode(stored))), weights_only=False)
    assert [type(graph.edge_index) for graph in graphs] == [np.ndarray, torch.Tensor]
    for graph in graphs:
        assert (graph.edge_index.tolist(), graph.num_sources, graph.num_targets) == (EDGES, 3, 2)


def test_torch_load_trusts_no_more_of_numpy():
    with pytest.raises(pickle.UnpicklingError):
        reloaded(np.array(EDGES))


def test_the_layers_import_after_pyg_has_failed_to(run):
    script = """
import torch
vars(torch.jit).pop("script", None)
try:
    import torch_geometric
except AttributeError:
    import tilewright.nn, torch_geometric
    for nn in (tilewright.nn, torch_geometric.nn):
        print(*nn.SAGEConv(2, 3, "std")(torch.ones(2, 2), torch_geometric.EdgeIndex([[0], [1]])).shape)
"""
    assert run("python", "-c", script) == "2 3\n2 3\n"
