import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core.data import FeatureEncoder
from graphcl_lab.data import limits
from graphcl_lab.data.input_files import open_files
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.readers.tu import read_tu_dataset

EXPECTED_COUNTS = {
    "MUTAG": (188, 3371, 3721),
    "NCI1": (4110, 122747, 132753),
    "ENZYMES": (600, 19580, 37282),
    "PROTEINS": (1113, 43471, 81044),
    "IMDB-BINARY": (1000, 19773, 96531),
    "DD": (1178, 334925, 843046),
    "REDDIT-BINARY": (2000, 859254, 995508),
    "COLLAB": (5000, 372474, 12286079),
}


@pytest.mark.parametrize("name", [*list(EXPECTED_COUNTS)[:-1], pytest.param("COLLAB", marks=pytest.mark.slow)])
def test_public_data_sets_have_the_expected_counts(real_data, name):
    graphs = lab.load(name.lower())
    assert (len(graphs), graphs.num_nodes, graphs.num_edges) == EXPECTED_COUNTS[name]
    assert graphs.title == name


def test_data_set_with_duplicate_edges_and_no_node_labels_trains(real_data):
    from graphcl_core import GraphCL

    graphs = lab.load("IMDB-BINARY")
    assert graphs.info["repeated_edges"] == 2 * graphs.num_edges
    assert list(graphs.node_features.arrays) == ["constant"] and graphs.info["kind"] == "social"
    assert np.isfinite(GraphCL(epochs=1).fit_transform(graphs[:100])).all()


@pytest.mark.parametrize("name", ["toy.zip", "toy"])
def test_reads_a_zip_archive_or_a_directory(write_file, build_tu_files, name):
    graphs = lab.load(write_file(name, build_tu_files()))
    assert graphs.sizes.tolist() == [3, 2] and graphs.edges.tolist() == [[0, 1], [1, 2], [3, 4]]
    assert graphs.labels.tolist() == [1, -1] and graphs.node_features["type"].tolist() == [0, 1, 0, 2, 2]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"graph_indicator": None}, "graph_indicator.txt is missing"),
        ({"A": "1, 4\n"}, "joins graph"),
        ({"A": "1, 9\n"}, "does not exist"),
        ({"A": "x, 2\n2, 1\n"}, "should hold"),
        ({"A": "1, x\n"}, "should hold"),
        ({"graph_labels": "1\n"}, "2 graphs but 1"),
    ],
)
def test_invalid_part_is_named_in_the_error(write_file, build_tu_files, parts, message):
    with pytest.raises(ValueError, match=message):
        lab.load(write_file("toy.zip", build_tu_files(**parts)))


def test_corrupt_archive_gives_one_error_message(write_file, build_tu_files, run_cli):
    valid = write_file("valid.zip", build_tu_files()).read_bytes()
    for content in (valid[: len(valid) // 2], b"<html>Not found</html>", valid[:45] + bytes(8) + valid[53:]):
        result = run_cli("info", write_file("corrupt.zip", content))
        assert result.exit_code == 1 and "not a whole" in result.stderr and result.stdout == ""


def test_reads_node_attributes_edge_labels_and_regression_targets(write_file, build_tu_files):
    parts = {"node_attributes": "0.5, 1\n" * 5, "edge_labels": "1\n1\n2\n2\n0\n0\n", "graph_labels": None}
    directory = write_file("toy", build_tu_files(**parts, graph_attributes="1.5\n2.5\n"))
    graphs = lab.load(directory / "TOY" / "TOY_A.txt")
    assert graphs.node_features["attributes"].shape == (5, 2) and graphs.edge_features["type"].tolist() == [1, 2, 0]
    assert graphs.labels.tolist() == [1.5, 2.5] and graphs.info["label_kind"] == "regression"
    assert list(lab.load(directory, features=["type", "log degree"]).node_features.arrays) == ["type", "log degree"]


def test_graph_without_nodes_does_not_shift_the_labels(write_file, build_tu_files):
    graphs = lab.load(write_file("toy", build_tu_files(graph_indicator="1\n1\n1\n3\n3\n", graph_labels="7\n8\n9\n")))
    assert graphs.labels.tolist() == [7, 9] and graphs.info["skipped"][0]["row"] == 2


def read_with_options(directory, **options):
    with open_files([directory]) as files:
        return read_tu_dataset(files, ReaderOptions(**options)).graphs


@pytest.mark.parametrize("separator", ["\t", " ", ";", ",  "])
def test_separator_title_and_blank_rows_do_not_matter(write_file, build_tu_files, separator):
    edges = "\ufeffEdges of the set\r\n\r\n" + "1, 2, \r\n2, 1, \r\n, , \r\n4, 5, \r\n5, 4, \r\n".replace(
        ", ", separator
    )
    graphs = lab.load(write_file("toy", build_tu_files(A=edges, node_attributes=f"0.5{separator}1\n" * 5)))
    assert graphs.edges.tolist() == [[0, 1], [3, 4]] and graphs.node_features["attributes"].tolist() == [[0.5, 1]] * 5


@pytest.mark.parametrize(
    ("edges", "weights", "directed"),
    [
        ("1,2\n2,1\n", "2\n2\n", False),
        ("1,2\n2,1\n", "2\n3\n", True),
        ("1,2\n3,2\n", None, True),
        ("1,2\n2,3\n", None, False),
    ],
)
def test_matrix_is_directed_unless_symmetric_or_triangular(write_file, build_tu_files, edges, weights, directed):
    directory = write_file("toy", build_tu_files(A=edges, edge_attributes=weights))
    assert lab.load(directory).directed == directed and read_with_options(directory, directed=True).num_edges == 2


def test_single_edge_attribute_is_the_weight_unless_it_would_remove_edges(write_file, build_tu_files):
    directory = write_file("toy", build_tu_files(edge_attributes="2\n2\n-1\n-1\n3\n3\n"))
    assert lab.load(directory).edge_weights.tolist() == [2, -1, 3]
    assert read_with_options(directory, edge_features=["attributes"]).edge_features["attributes"].tolist() == [2, -1, 3]
    graphs = lab.load(write_file("toy", build_tu_files(A="1,2\n4,5\n", edge_attributes="0\n1.5\n")))
    assert graphs.edge_weights is None and graphs.edge_features["attributes"].tolist() == [0, 1.5]


def test_graph_attributes_are_available_as_labels(write_file, build_tu_files):
    directory = write_file("toy", build_tu_files(graph_attributes="0.5\n2.5\n"))
    assert lab.load(directory).labels.tolist() == [1, -1]
    assert lab.load(directory, label="graph_attributes").labels.tolist() == [0.5, 2.5]


def test_many_node_types_are_categories(write_file, build_tu_files):
    parts = {"graph_indicator": "1\n" * 256 + "2\n", "node_labels": "".join(f"{n}\n" for n in range(257))}
    assert FeatureEncoder.fit(lab.load(write_file("toy", build_tu_files(**parts))).node_features).width == 257


def test_node_limit_is_checked_before_parsing(write_file, build_tu_files, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "nodes", 1000)
    with pytest.raises(ValueError, match="limit of 1,000 nodes"):
        lab.load(write_file("toy", build_tu_files(graph_indicator="1\n" * 1010)))
