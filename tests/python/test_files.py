"""The options of read_graph. The C++ tests cover the formats."""

import numpy as np
import pytest
from tilewright import read_graph


@pytest.fixture
def ratings(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("userId,movieId,rating,timestamp\n1,1,4.5,964982703\n1,3,2,964981247\n")
    return path


@pytest.mark.parametrize(
    "columns", [["userId", "movieId", "rating"], (0, 1, 2), np.arange(3), [0, "movieId", 2]]
)
def test_columns_are_names_or_positions(ratings, columns):
    edges, weights, sources, targets = read_graph(ratings, columns=columns)
    assert (edges.tolist(), weights.tolist(), sources, targets) == ([[1, 1], [1, 3]], [4.5, 2], 4, 4)


def test_an_ambiguous_file_names_the_option(ratings):
    with pytest.raises(OSError, match=r"ratings\.csv:1: .* columns"):
        read_graph(ratings)


def test_skip_rows_settles_a_first_row(tmp_path):
    path = tmp_path / "counted.txt"
    path.write_text("3 2\n0 1\n1 2\n")
    with pytest.raises(OSError, match="skip_rows"):
        read_graph(path)
    assert read_graph(path, skip_rows=1).edge_index.tolist() == [[0, 1], [1, 2]]
    assert read_graph(path, skip_rows=0).edge_index.tolist() == [[3, 0, 1], [2, 1, 2]]


def test_undirected_gives_both_directions(ratings):
    file = read_graph(ratings, columns=[0, 1], undirected=True)
    assert (file.edge_index.tolist(), file.edge_weight) == ([[1, 1, 3], [1, 3, 1]], None)


def test_bipartite_labels_each_end_apart(ratings):
    file = read_graph(ratings, relabel=True, columns=[0, 1], bipartite=True)
    assert (file.edge_index.tolist(), file.num_sources, file.num_targets) == ([[0, 0], [0, 1]], 1, 2)
    assert (file.source_labels, file.target_labels) == (["1"], ["1", "3"])


def test_both_ends_share_their_labels_otherwise(ratings):
    file = read_graph(ratings, relabel=True, columns=[0, 1])
    assert file.source_labels == file.target_labels == file.labels == ["1", "3"]
    assert read_graph(ratings, columns=[0, 1]).target_labels == []


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"columns": "uv"}, TypeError, "must be a list"),
        ({"columns": [0, 1.5]}, TypeError, "columns"),
        ({"columns": [0]}, ValueError, "but has 1"),
        ({"skip_rows": -1}, ValueError, "skip_rows is -1"),
        ({"undirected": True, "bipartite": True}, ValueError, "cannot be undirected"),
    ],
)
def test_bad_options_are_refused(ratings, options, error, cause):
    with pytest.raises(error, match=cause):
        read_graph(ratings, **options)
