"""What was saved opens again, and the layers import whatever was tried before."""

import base64
import copy
import io
import pickle
import zlib

import numpy as np
import pytest
import torch
from tilewright import Graph, explain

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


def test_what_was_fused_and_pickled_opens():
    """The pickle holds a module and a function. Later versions must go on reading these bytes."""
    stored = (
        "eNrVVEtv00AQTpo0bZO0tEUU8RDqMRyw2opHOCCQQL0YyqMg+VKNNvYmu9TdtXfXREGqVA5Ai1biwHLjB/DX+AlISDCO09K0CHHF"
        "ku3dmW9e387OXvXz1Vpp+Gy5lj1vpAqZJ4S3I6MsptqLuaBEOVt7WCw+uatv3C5Cp40iXHDRc/u2AQlRZIcaqvRQWetT3mPG2Wbh"
        "EDLDY+3sIijayXgc/TZAj6x+TGGo0FLBqzVUtOxsYa/xR3rU2XmIJYmgq+QOdAaGakTd/7k38aEe//iy/n355dcnF7y9iUffKvjd"
        "TUutYB5LS5Q0MpQxvMIEuRRpGQHBLGpibkxMgYqIE5FO7Ad1FJpBQkHz11Snld202gomUaiZVCad9CeCCu64MGnNrwbV3IcUvXTK"
        "r2YZxmwFUzm4yDcthcP86+uYtdkshPW0HMwh5vb11ZWVW7dXbqyuttvttPAbJlla8csbJq0+RW9baelP2DLxyqWj55576545v+SX"
        "/fI7V3wPbAPrjWlosFwkvvFYRVTR6AEPTX6Gz5xBm312AVfvcWWrHU60Y00212IL/zmjN9fW2u2Vf2N0hB1jdO/uEaNvXf4eDHka"
        "Zyyz09DJut2i5e0lEFJAkrOhsYXNoQ40Ne6js2ehQ8LtPlHY+ooCk3Ib6c6d2TO/VcfFS8A1dLM4Hle7DTsHXalO4S+OS6HPDYPc"
        "rneIuHwCQeI+GWgICTZKNMIsHmFOpOmX7BJeYtpX+c32MDNNPSxUDRwmJKThIQUCoUwG2GDaXjnt6A8pLYA2xFCIsC/Hqjl3XHGS"
        "sYvFFPgL4tJphNTjEaZhNOPy42twAV1KTKZw75dtU2ZmTDA1qsaxO7a5jrVH6yPB0USc2UEnNOrlBpO2pmiC/Y3HVespkjDttnCK"
        "FiEdq9rpbiaGtxMRTUO2qYYR7iDrZB0MM1uEOYQdxmGbG+z5Bnux5VhgZ0BizxG8B85WBO0hytZhVBmAY4B1gsBRi5sCYZsAaUbi"
        "ceEUQCTDfN/YRMUy0cvXiIc7gD6mldAo90ayDvV+AVbKMgg="
    )
    module, function = pickle.loads(zlib.decompress(base64.b64decode(stored)))
    assert function(module(torch.ones(1))).tolist() == [-3]
    assert module.forward.min_edges == 5
    assert explain(module).startswith("Linear: not fused")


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
