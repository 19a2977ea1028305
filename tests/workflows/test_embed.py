import json

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import graphcl_lab as lab
from graphcl_core import GraphCL

TABLE = "name,smiles\n007,CCO\n=1+1,c1ccccc1\nbroken,C1CC\nNA,CCN.Cl\nlast,CC(=O)O\n"


@pytest.fixture
def molecules(tmp_path):
    (path := tmp_path / "molecules.csv").write_text(TABLE)
    return path


def test_every_format_has_one_row_per_input_row(run_cli, molecules, tmp_path):
    for suffix in ("csv", "tsv", "parquet", "NPY"):
        result = run_cli("embed", molecules, "-o", tmp_path / f"out.{suffix}", "--epochs", 1, "--json")
    report = json.loads(result.stdout)
    model, vectors = lab.RunStore()[report["run"]].model(), np.load(tmp_path / "out.NPY")
    assert report["skipped"] == 1 and np.isnan(vectors[2]).all()
    for row, smiles in {0: "CCO", 1: "c1ccccc1", 3: "CCN", 4: "CC(=O)O"}.items():
        np.testing.assert_allclose(vectors[row], model.transform(lab.load([smiles]))[0], atol=1e-4)
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["name"].tolist() == ["007", "=1+1", "broken", "NA", "last"] and "not valid" in table["skipped"][2]
    np.testing.assert_array_equal(table.iloc[:, -192:], vectors)
    for suffix, separator in {"csv": ",", "tsv": "\t"}.items():
        table = pd.read_csv(tmp_path / f"out.{suffix}", sep=separator, keep_default_na=False, na_values="")
        assert table.iloc[:, 0].tolist() == ["007", "'=1+1", "broken", "NA", "last"]
        np.testing.assert_array_equal(table.iloc[:, -192:].astype(np.float32), vectors)


def test_invalid_output_path_is_rejected_before_training(run_cli, molecules, tmp_path):
    for output, message in {"out.xls": "ends in .csv", "nowhere/out.csv": "does not exist"}.items():
        assert message in run_cli("embed", molecules, "-o", tmp_path / output).stderr
    assert lab.RunStore().table().empty


def test_workbook_stores_names_as_strings(tmp_path):
    names = ["007", "=1+1", "{=SUM(1)}", "http://127.0.0.1/", "β-pinene"]
    smiles = ["CCO", "CCN", "C1CC", "CCC", "CCCl"]
    result = lab.embed(dict(zip(names, smiles, strict=True)), tmp_path / "out.xlsx", epochs=1)
    _, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in rows] == [(name, "s", None) for name in names]
    assert rows[2][-1].value is None
    np.testing.assert_array_equal(np.float32([cell.value for cell in rows[4][-192:]]), result.vectors[3])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_output_inside_the_data_directory_is_not_read_as_data(tmp_path, suffix):
    (directory := tmp_path / "set").mkdir()
    for size in (3, 4, 5):
        nx.write_edgelist(nx.cycle_graph(size), directory / f"ring{size}.txt")
    first, second = (lab.embed(directory, directory / f"out.{suffix}", epochs=1) for _ in range(2))
    assert first.run.id == second.run.id and second.graphs.labels is None and not second.graphs.extras


def test_saved_model_applies_its_reader_options_to_new_data(molecules, tmp_path):
    trained = lab.embed(molecules, epochs=1, as_written=True)
    new = lab.embed(["Cl.NCC", "CCBr"], run=trained.run.id[:6])
    np.testing.assert_allclose(new.vectors[0], trained.vectors[2], atol=1e-4)
    assert "never saw" in repr(new) and "Br" in repr(new)
    trained.model.save(tmp_path / "model.safetensors")
    np.testing.assert_allclose(
        lab.embed(["OCC"], run=tmp_path / "model.safetensors").vectors[0], trained.vectors[0], atol=1e-4
    )
    with pytest.raises(ValueError, match="The model reads"):
        lab.embed("digits", run=trained)
    with pytest.raises(ValueError, match="takes no epochs"):
        lab.embed(molecules, run=trained, epochs=3)


def test_features_are_invariant_to_column_dtype_and_header_case():
    def build_tables(graphs, kinds, header):
        edges = pd.DataFrame([(graph, u, u + 1) for graph in graphs for u in (0, 1)], columns=["graph", "from", "to"])
        nodes = [(graph, node, kinds[index][node]) for index, graph in enumerate(graphs) for node in range(3)]
        return {"data": edges, "nodes": pd.DataFrame(nodes, columns=["graph", "id", header])}

    trained = lab.embed(**build_tables("abc", ["112", "221", "1x1"], "label"), epochs=1)
    new = lab.embed(**build_tables("de", [[1, 1, 2], [2, 2, 1]], "LABEL"), run=trained)
    np.testing.assert_allclose(new.vectors, trained.vectors[:2], atol=1e-4)


def test_stored_run_applies_its_ego_options():
    graph = nx.karate_club_graph()
    trained = lab.embed(graph, ego=2, ego_size=5, label="club", epochs=1)
    np.testing.assert_allclose(lab.embed(graph, run=trained.run.id).vectors, trained.vectors, atol=1e-4)
    leaky = lab.embed(graph, ego=1, label="none", epochs=0)
    with pytest.raises(ValueError, match="both the label and a feature"):
        lab.predict(graph, run=leaky, label="club")


def test_loaded_graphs_work_in_a_pipeline(small):
    pipeline = make_pipeline(GraphCL(epochs=1), StandardScaler(), RidgeClassifier())
    assert cross_val_score(pipeline, list(small), small.labels, cv=2).mean() > 0.8
    assert cross_val_score(pipeline, small, small.labels, cv=2).mean() > 0.8
