"""Runs that an earlier release stored must remain readable. The directories in stored/ are never regenerated."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs, NodeDrop, Subgraph

FIXTURE_DIRECTORY = Path(__file__).with_name("stored")


def build_rings_and_paths():
    sizes, edges, start = list(range(3, 15)), [], 0
    for size in sizes:
        edges += [(start + node, start + (node + 1) % size) for node in range(size - size % 2)]
        start += size
    node_features = {"type": [["a", "b", "c"][node % 3] for node in range(start)], "mass": np.arange(start) / 2}
    edge_features = {"order": np.arange(len(edges)) % 2}
    return Graphs.from_edges(
        sizes, edges, node_features=node_features, edge_features=edge_features, labels=np.array(sizes) % 2
    )


def test_format_1():
    store = lab.RunStore(FIXTURE_DIRECTORY / "format-1")
    (name,) = store.table()["run"]
    run = store[name]
    model = run.model("cpu")
    assert model.views == (NodeDrop(0.2), Subgraph(0.2)) and run.history["epoch"].tolist() == [1, 2]
    assert [(score["metric"], score["controls"]["majority"] > 0) for score in run.scores] == [("accuracy", True)]
    np.testing.assert_allclose(model.transform(build_rings_and_paths()), run.embeddings, rtol=1e-4, atol=1e-4)


SALTS = ["CCN.Cl", "CC(=O)[O-].[Na+]", "CCO"]


@pytest.mark.parametrize("version", ["0.3.0", "0.4.0"])
def test_format_1_with_reader_options(version):
    """Version 0.3.0 stored them in run.json, and 0.4.0 in the model's file too."""
    store = lab.RunStore(FIXTURE_DIRECTORY / f"format-1-reader-options-{version}")
    runs = {"ego" in store[name].record["data"]["reading"]: store[name] for name in store.table()["run"]}
    for data, run in ((SALTS, runs[False]), (nx.karate_club_graph(), runs[True])):
        for model in (run, run.model("cpu"), *[run.directory / "model.safetensors"] * (version != "0.3.0")):
            np.testing.assert_allclose(lab.embed(data, run=model).vectors, run.embeddings, rtol=1e-4, atol=1e-4)


def build_sage(feature_count):
    from torch_geometric.nn.models import GraphSAGE

    return GraphSAGE(feature_count, 4, num_layers=2)


@pytest.mark.parametrize("name", sorted(path.name for path in (FIXTURE_DIRECTORY / "format-1-encoders").iterdir()))
def test_format_1_gives_the_stored_vectors_for_every_encoder(name):
    run = lab.RunStore(FIXTURE_DIRECTORY / "format-1-encoders")[name]
    model = run.model("cpu", encoder=build_sage)
    np.testing.assert_allclose(model.transform(build_rings_and_paths()), run.embeddings, rtol=1e-4, atol=1e-5)
    assert type(model).__name__ == run.record["objective"]


@pytest.mark.parametrize("name", sorted(path.name for path in (FIXTURE_DIRECTORY / "format-2").iterdir()))
def test_format_2(name):
    run = lab.RunStore(FIXTURE_DIRECTORY / "format-2")[name]
    model = GraphCL.load(run.directory / "model.safetensors", device="cpu")
    assert type(model).__name__.lower() == run.record["method"] and model.backend_ == run.record["backend"]
    assert model.get_active_settings().get("loss") == run.record["settings"].get("loss")
    np.testing.assert_allclose(model.transform(build_rings_and_paths()), run.embeddings, rtol=1e-4, atol=1e-5)
