import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

import graphcl_lab as lab
from graphcl_core import GRACE, GraphCL
from graphcl_lab.data import cache
from graphcl_lab.data.hashing import compute_data_digest
from graphcl_lab.data.options import AmbiguousInputError
from graphcl_lab.workflows.level import load_items
from graphcl_lab.workflows.trained_models import load_for_model

COUNT = 60
LABELS = np.arange(COUNT) % 3
PARTS = np.repeat(["train", "val", "test", ""], COUNT // 4)
VALUES = np.random.default_rng(0).normal(size=COUNT)
EDGES = pd.DataFrame({"source": range(COUNT), "target": np.roll(range(COUNT), -1)})


def build_ring(**attributes):
    graph = nx.cycle_graph(COUNT)
    for name, values in attributes.items():
        nx.set_node_attributes(graph, dict(enumerate(values.tolist())), name)
    return graph


@pytest.mark.parametrize("kind", ["tables", "graphml", "networkx", "pyg", "matrix"])
def test_label_and_split_of_a_single_graph_belong_to_its_nodes_and_are_no_features(kind, tmp_path):
    columns, options = {"x": VALUES, "label": LABELS, "split": PARTS}, {}
    source = graph = build_ring(**columns)
    if kind == "tables":
        EDGES.to_csv((source := tmp_path) / "edges.csv", index=False)
        pd.DataFrame({"id": range(COUNT)} | columns).to_csv(tmp_path / "nodes.csv", index=False)
    elif kind == "graphml":
        nx.write_graphml(graph, source := tmp_path / "ring.graphml")
    elif kind == "pyg":
        masks = {f"{part}_mask": torch.tensor(part == PARTS) for part in ("train", "val", "test")}
        tensors = {"x": torch.tensor(VALUES)[:, None], "y": torch.tensor(LABELS)}
        source = Data(edge_index=torch.tensor(EDGES.to_numpy().T), **tensors, **masks)
    elif kind == "matrix":
        table = pd.DataFrame({"name": range(COUNT), "label": LABELS, "split": PARTS})
        source, options = nx.to_scipy_sparse_array(graph), {"nodes": VALUES[:, None], "labels": table}
    loaded = lab.load(source, **options)
    nodes = load_items(loaded)
    assert (len(loaded), loaded.num_nodes, loaded.num_edges) == (1, COUNT, COUNT) and load_items(nodes) is nodes
    assert list(loaded.node_features.arrays) == list(nodes.graph.node_features.arrays) == ["x"]
    assert nodes.labels.tolist() == LABELS.tolist() and nodes.names.tolist() == list(map(str, range(COUNT)))
    assert [part or "" for part in nodes.extras["split"]] == PARTS.tolist()
    assert lab.describe(loaded)["labelled"] == COUNT
    assert lab.load(nodes, ego=1).labels.tolist() == LABELS.tolist()


def test_attributes_that_give_away_the_node_label_are_dropped_or_refused():
    nodes = load_items(build_ring(label=LABELS, copy=LABELS + 5, x=VALUES))
    assert list(nodes.graph.node_features.arrays) == ["x"]
    with pytest.raises(AmbiguousInputError, match="determines the label"):
        lab.load(build_ring(label=LABELS, is_first=LABELS == 0, x=VALUES))


def test_a_guessed_label_is_a_feature_only_for_a_model_of_graph_level():
    graph = build_ring(element=np.array(list("CNO"))[LABELS])
    model, loaded = GraphCL(epochs=0, width=4).fit([graph, graph]), lab.load(graph)
    assert "element" not in load_items(loaded).graph.node_features.arrays
    for source in (loaded, graph, load_items(loaded)):
        np.testing.assert_allclose(model.transform(load_for_model(model, source, {})), model.transform([graph]))


def test_node_level_on_several_graphs_has_the_labels_of_all_nodes():
    nodes = load_items({"a": build_ring(label=LABELS), "b": build_ring(label=2 - LABELS)}, "node")
    assert nodes.labels.tolist() == [*LABELS, *2 - LABELS] and nodes.names[COUNT] == "b/0"
    assert "label" not in nodes.graph.node_features.arrays


def test_sparse_features_survive_the_cache_and_count_in_the_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_READ_SECONDS", 0)
    monkeypatch.setenv("GRAPHCL_CACHE", str(tmp_path / "cache"))
    EDGES.to_csv(path := tmp_path / "edges.csv", index=False)
    matrix = sparse.random_array((COUNT, 500), density=0.02, dtype=np.float32, rng=0)
    first, cached, scaled = (load_items(path, nodes=matrix * factor, labels=LABELS) for factor in (1, 1, 2))
    assert len(list(tmp_path.glob("cache/graphs/*.npz"))) == 2 and cached.labels.tolist() == LABELS.tolist()
    assert (cached.graph.node_features.arrays["x"] != matrix).nnz == 0
    rewired = load_items(EDGES.iloc[:-1], nodes=matrix)
    digests = [compute_data_digest(nodes) for nodes in (first, cached, scaled, rewired)]
    assert digests[0] == digests[1] and len(set(digests)) == 3


def test_an_estimator_of_node_level_does_not_read_a_guessed_label():
    loaded = lab.load(build_ring(element=np.array(list("CNO"))[LABELS]))
    model = GRACE(epochs=0, width=4).fit(loaded)
    assert "element" not in model.node_encoding_.names and len(model.transform(loaded)) == COUNT
