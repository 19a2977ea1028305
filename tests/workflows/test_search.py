import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphcl_lab as lab
from graphcl_lab.workflows import search as search_module
from graphcl_lab.workflows.search import find_matches

SETTINGS = {"epochs": 1, "width": 8, "layers": 2}
FLAGS = [item for name, value in SETTINGS.items() for item in (f"--{name}", value)]
TABLE = "title,smiles,label\nethanol,CCO,a\nB,c1ccccc1,b\nsalt,CCN.Cl,\namine,CCN,a\nacid,CC(=O)O,b\n"


@pytest.fixture
def molecules(tmp_path):
    (path := tmp_path / "molecules.csv").write_text(TABLE)
    return path


@given(st.integers(0, 1000), st.integers(2, 12), st.integers(1, 14))
def test_matches_equal_an_exhaustive_search(seed, count, top_k):
    generator = np.random.default_rng(seed)
    vectors, queries = (generator.normal(100, [1, 10, 100], (size, 3)) for size in (count, 3))
    queries[0], own_rows = vectors[1], np.array([1, -1, -1])
    actual = find_matches(vectors, queries, own_rows, top_k)
    for index, query in enumerate(queries):
        distances = {row: np.linalg.norm((vector - query) / vectors.std(0)) for row, vector in enumerate(vectors)}
        expected = sorted(distances.keys() - {own_rows[index]}, key=distances.get)[:top_k]
        matches = actual[actual["query"] == index]
        assert matches["row"].tolist() == expected and matches["rank"].tolist() == [*range(1, len(expected) + 1)]
        np.testing.assert_allclose(matches["distance"], [distances[row] for row in expected], 1e-5, 1e-4)


def test_command_accepts_a_smiles_a_name_and_a_file(run_cli, molecules, tmp_path):
    (path := tmp_path / "query.csv").write_text("title,smiles\nsalt 2,Cl.NCC\nbroken,C1CC\n")
    queries = ["--query", "OCC", "--query", "B", "--query", path, "--top-k", 2]
    flags = [*FLAGS, "--as-written", "--name-column", "title", "-o", tmp_path / "out.csv", "--json"]
    report = json.loads(run_cli("search", molecules, *queries, *flags).stdout)
    matches = pd.DataFrame(report["matches"])
    assert matches["query"].tolist() == ["OCC", "OCC", "B", "B", "salt 2", "salt 2"]
    assert matches["name"][[0, 4]].tolist() == ["ethanol", "salt"] and "B" not in matches["name"][2:4].tolist()
    assert (matches["distance"] < 1e-3).tolist() == [True, False, False, False, True, False]
    assert "not valid SMILES" in report["notes"][-1]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), matches)


def test_trained_model_reads_the_query_with_the_options_of_the_data(molecules):
    trained = lab.embed(molecules, **SETTINGS)
    for as_written, expected in {False: 2, True: 1}.items():
        result = lab.search(molecules, "Cl.NCC", run=trained.run.id, as_written=as_written, top_k=100)
        assert len(result.table) == 5 and (result.table["distance"] < 1e-3).sum() == expected
    unnamed = lab.search(["CCO", "CCN", "CCC"], "CCN", run=trained).table
    assert unnamed["name"][0] == "CCN"


def test_single_graph_is_a_query_at_graph_level(tmp_path):
    (directory := tmp_path / "set").mkdir()
    for name, graph in {"ring": nx.cycle_graph(6), "star": nx.star_graph(5), "path": nx.path_graph(6)}.items():
        nx.write_edgelist(graph, directory / f"{name}.txt", data=False)
    first = lab.search(directory, directory / "star.txt", directory / "matches.csv", top_k=1, **SETTINGS)
    second = lab.search(directory, nx.star_graph(5), top_k=1, **SETTINGS)
    assert first.embedded.run.id == second.embedded.run.id  # the output is not read as data
    for result in (first, second):
        assert result.table["name"].tolist() == ["star"] and result.table["distance"][0] < 1e-3


def test_node_level_finds_the_symmetric_node():
    graph = nx.path_graph(9)
    result = lab.search(graph, [1, "3"], top_k=1, features="structure", **SETTINGS)
    assert result.table["name"].tolist() == ["7", "5"] and result.to_dict()["level"] == "node"
    relabeled = lab.search(graph, nx.path_graph("abcdefghi"), top_k=1, run=result.embedded).table
    assert relabeled.set_index("query")["name"]["e"] == "4"


def test_invalid_arguments_are_rejected_before_training(run_cli, molecules):
    for arguments, message in {
        ("--query", "C1CC"): "a valid SMILES or the name of a graph",
        ("--query", "missing.csv"): "is not a file",
        ("--query", "CC", "--top-k", "0"): "positive integer",
        ("--query", "CC", "-o", "out.npy"): "ends in .csv",
    }.items():
        result = run_cli("search", molecules, *arguments)
        assert result.exit_code == 1 and message in result.stderr
    assert lab.RunStore().table().empty


def test_degenerate_and_oversized_searches_are_rejected(monkeypatch):
    with pytest.raises(ValueError, match="distinct embeddings"):
        find_matches(np.ones((3, 2)), np.zeros((1, 2)), np.array([-1]), 1)
    monkeypatch.setattr(search_module, "MAX_MATCHES", 5)
    with pytest.raises(ValueError, match="limit of 5 matches"):
        find_matches(np.eye(3), np.eye(3), np.full(3, -1), 2)
