"""A trained model reads new data with the reader options of its training data."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL

FAST_SETTINGS = {"epochs": 1, "width": 8, "layers": 2}
REPORT_FLAGS = ["--projection", "pca", "--workers", 0, "--json"]
SALTS = "smiles\nCCN.Cl\nCC(=O)[O-].[Na+]\nCCO\n"
REACTIONS = "reactant_smiles,product_smiles\nCC,CCO\nCCC,CCCN\nCO,c1ccccc1\n"
NETWORKS = "site,a,b,c\n" + "".join(f"s{n},{i},{i + 1},{(i + 2) % n}\n" for n in (3, 4, 5) for i in range(n))
KARATE = "source,target\n" + "".join(f"{u},{v}\n" for u, v in nx.karate_club_graph().edges)
EDGES = "graph,source,target\ng,a,b\ng,b,c\nh,a,b\n"
ACCENTS = "graph,id,kind\ng,a,é\ng,b,x\ng,c,é\nh,a,x\nh,b,é\n"
THOUSANDS = "graph;id;mass\ng;a;1.250\ng;b;2.500\ng;c;900\nh;a;3.125\nh;b;50\n"
CASES = {
    "as_written": ({"x.csv": SALTS}, {"as_written": True}),
    "ego_size": ({"x.csv": KARATE}, {"ego": 2, "ego_size": np.int64(8)}),
    "smiles_column": ({"x.csv": REACTIONS}, {"smiles_column": "product_smiles"}),
    "edge columns": (
        {"x.csv": NETWORKS},
        {"graph_column": "site", "source_column": "c", "target_column": "a", "edge_features": "none"},
    ),
    "header": ({"x.csv": "0,1\n1,2\n2,3\n"}, {"ego": 1, "header": True, "source_column": "0", "target_column": "1"}),
    "no header": ({"x.csv": "ann,bob\ncy,dee\ndee,eve\n"}, {"ego": 1, "header": False}),
    "encoding": ({"edges.csv": EDGES, "nodes.csv": ACCENTS.encode("cp1252")}, {"encoding": "cp1252"}),
    "encoding of one file": (
        {"a.txt": "1 2\n", "b.txt": "é 2\n2 3\n".encode("cp1252"), "c.txt": "1 2\n2 3\n3 1\n"},
        {"encoding": "cp1252"},
    ),
    "decimal": ({"edges.csv": EDGES, "nodes.csv": THOUSANDS}, {"decimal": "comma"}),
    "censored": ({"edges.csv": EDGES, "nodes.csv": THOUSANDS.replace("900", ">9")}, {"censored": "bound"}),
    "features": ({"edges.csv": EDGES, "nodes.csv": ACCENTS}, {"features": "structure"}),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_source(name, files):
    """Return the path of the file if there is only one, and otherwise that of the directory."""
    Path(name).mkdir()
    for file_name, content in files.items():
        Path(name, file_name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name, *files) if len(files) == 1 else Path(name)


def assert_same_vectors_from_every_model_source(source, options):
    trained = lab.embed(source, recipe="basic", **options, **FAST_SETTINGS)
    trained.model.save("saved.safetensors")
    GraphCL(**FAST_SETTINGS).fit(lab.load(source, **options)).save("fitted.safetensors")
    for run in ("saved.safetensors", "fitted.safetensors", trained.model, trained.run.id):
        np.testing.assert_allclose(lab.embed(source, run=run).vectors, trained.vectors, atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_stored_options_reproduce_the_training_vectors(case):
    files, options = CASES[case]
    assert_same_vectors_from_every_model_source(write_source("data", files), options)


def test_segments_and_sheet_are_stored_too():
    np.save("images.npy", np.random.default_rng(0).random((3, 16, 16)))
    assert_same_vectors_from_every_model_source("images.npy", {"segments": 6})
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet, smiles in {"first": ["CC", "CO"], "second": ["CCN", "CCO", "CS"]}.items():
            pd.DataFrame({"smiles": smiles}).to_excel(book, sheet_name=sheet, index=False)
    assert_same_vectors_from_every_model_source("book.xlsx", {"sheet": "second"})


@pytest.mark.parametrize(
    ("case", "new_files", "applicable"),
    [
        ("smiles_column", {"x.csv": "smiles\nCCO\nCCN\n"}, {}),
        ("edge columns", {"x.csv": EDGES}, {}),
        ("edge columns", {"x.csv": "a,c\n1,2\n2,3\n"}, {"source_column": "c", "target_column": "a"}),
        ("no header", {"x.csv": KARATE}, {"ego": 1}),
        ("encoding", {"edges.csv": EDGES, "nodes.csv": ACCENTS}, {}),
        ("decimal", {"edges.csv": EDGES, "nodes.csv": THOUSANDS.replace("900", "0.5")}, {}),
    ],
)
def test_an_option_that_new_data_contradicts_is_not_applied(case, new_files, applicable):
    files, options = CASES[case]
    model = lab.embed(write_source("data", files), **options, **FAST_SETTINGS).model
    source = write_source("new", new_files)
    expected = model.transform(lab.load(source, **applicable))
    np.testing.assert_allclose(lab.embed(source, run=model).vectors, expected, atol=1e-5)


def test_explicit_option_overrides_the_stored_one_and_notes_list_the_others():
    source = write_source("data", {"x.csv": REACTIONS})
    model = lab.embed(source, smiles_column="product_smiles", as_written=True, **FAST_SETTINGS).model
    graphs = lab.embed(source, run=model, smiles_column="reactant_smiles").graphs
    assert graphs.extras["smiles"].tolist() == ["CC", "CCC", "CO"]
    assert "Read with the model's options: as_written=True" in lab.describe(graphs)["notes"]
    (note, *_) = lab.embed(lab.load(["CCO"]), run=model).notes
    assert note == "The model was trained with as_written=True, and these graphs were not read with it"


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_runs_on_equal_graphs_store_separate_options(order):
    source = write_source("data", {"x.csv": "smiles\nCCN\nCCO\nCCCl\n"})
    runs = {as_written: lab.embed(source, as_written=as_written, **FAST_SETTINGS).run.id for as_written in order}
    assert lab.embed(["CCN.Cl"], run=runs[False]).graphs.sizes.tolist() == [3]
    assert lab.embed(["CCN.Cl"], run=runs[True]).graphs.sizes.tolist() == [4]


def test_model_file_contains_no_path(tmp_path):
    lab.embed(write_source("private", {"x.csv": SALTS}), as_written=True, **FAST_SETTINGS).model.save(
        "model.safetensors"
    )
    assert b"private" not in Path("model.safetensors").read_bytes()


@pytest.fixture
def weighted_run():
    """A run that needs reader options, a table of labels and edge features."""
    rows = [(f"g{n}", i, i + 1, n % 2 + i / 10) for n in range(12) for i in range(2 + n % 3)]
    pd.DataFrame(rows, columns=["site", "source", "target", "weight"]).to_csv("cohort.csv", index=False)
    Path("outcomes.csv").write_text("name,label\n" + "".join(f"g{n},{'ab'[n % 2]}\n" for n in range(12)))
    options = {"graph_column": "site", "edge_features": "weight", "labels": "outcomes.csv"}
    return lab.embed("cohort.csv", encoder="gine", **options, **FAST_SETTINGS)


def test_report_and_instruments_read_data_as_embed_does(run_cli, weighted_run):
    result = run_cli("report", "cohort.csv", "--run", weighted_run.run.id, *REPORT_FLAGS)
    assert json.loads(result.stdout)["run"] == weighted_run.run.id
    instrument = lab.EmbeddingMap("cohort.csv", weighted_run.run.id, method="pca")
    np.testing.assert_allclose(instrument.wait().embeddings, weighted_run.vectors, atol=1e-5)
    instrument.close()


def test_report_without_data_uses_the_stored_source(run_cli, weighted_run, download_server, tmp_path, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    command = ["report", "--run", weighted_run.run.id, *REPORT_FLAGS]
    assert run_cli(*command).exit_code == 0
    assert "cohort: 12 graphs" in (page := Path("report.html").read_text(encoding="utf-8")) and "a: 6, b: 6" in page

    with (tmp_path / "cohort.csv").open("a") as file:
        file.write("g0,0,2,1\n")
    assert "trained on other graphs" in run_cli(*command).stderr
    (tmp_path / "cohort.csv").unlink()
    assert "was not found. Name its DATA too" in run_cli(*command).stderr
    assert not download_server.requests


@pytest.mark.parametrize("title", ["cohort", "PCBA", "tu:cohort"])
def test_the_title_of_a_run_is_never_requested(run_cli, download_server, title):
    """Like a run of version 0.3.0, this run has no stored source."""
    graphs = lab.load(["CC", "CO"])
    graphs.info["title"] = title
    result = run_cli("report", "--run", lab.embed(graphs, **FAST_SETTINGS).run.id)
    assert result.exit_code == 1 and "Name its DATA too" in result.stderr and not download_server.requests
