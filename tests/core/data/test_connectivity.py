"""Edge weights and direction, from `Graphs` to the embeddings."""

from collections import defaultdict
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data
from torch_geometric.nn.models import GCN, GraphSAGE

from graphcl_core import (
    GAE,
    Compose,
    EdgePerturb,
    GraphCL,
    Graphs,
    NetworkxAugmentation,
    NodeDrop,
    OneOf,
    Subgraph,
    WeightNoise,
)
from graphcl_core.registry import ENCODERS

rows = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.sampled_from([0.0, -2.0, 0.5, 3.0])), max_size=20)


def get_weights(graphs):
    return dict(zip(map(tuple, graphs.edges.tolist()), graphs.get_weights().tolist(), strict=True))


@given(rows, st.booleans())
def test_repeated_edges_get_their_mean_weight_and_zero_is_no_edge(rows, directed):
    graphs = Graphs.from_edges([5], [row[:2] for row in rows], weights=[row[2] for row in rows], directed=directed)
    expected = defaultdict(list)
    for u, v, weight in rows:
        if u != v and weight:
            expected[(u, v) if directed else (min(u, v), max(u, v))].append(weight)
    assert get_weights(graphs) == pytest.approx({pair: np.mean(weights) for pair, weights in expected.items()})
    assert graphs.info["averaged_weights"] == sum(len(set(weights)) > 1 for weights in expected.values())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Graphs.from_edges([3], [(0, 1)], weights=[np.nan]), "missing or infinite"),
        (lambda: Graphs.from_edges([3], [(0, 1)], weights=["heavy"]), "must be numbers"),
        (lambda: Graphs.from_edges([3], [(0, 1.5)]), "not an integer"),
        (lambda: Graphs.from_edges([3], [(0, 1, 2), (1, 2, 0)]), r"shape \[edges, 2\]"),
        (lambda: Graphs.from_pyg([Data(edge_index=torch.tensor([[0, 1], [1, 2], [2, 0]]), num_nodes=3)]), "Transpose"),
        (lambda: Graphs.from_pyg([Data(edge_index=torch.tensor([[2], [3]]), num_nodes=2)] * 2), "does not exist"),
    ],
)
def test_invalid_edges_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("directed", [False, True])
def test_conversions_and_selection_keep_weights_and_direction(make_graphs, directed):
    graphs = make_graphs(weights="continuous", directed=directed)
    for actual in (Graphs.of(graphs.to_networkx()), Graphs.of(graphs.to_pyg()), Graphs.concat(list(graphs))):
        assert actual.directed == directed and get_weights(actual) == get_weights(graphs)


def test_an_undirected_graph_among_directed_ones_has_both_directions():
    parts = [nx.DiGraph([(1, 0)]), nx.Graph([(0, 1, {"weight": 2})])]
    for graphs in (Graphs.of(parts), Graphs.concat(list(map(Graphs.of, parts)))):
        assert get_weights(graphs) == {(0, 1): 1, (2, 3): 2, (3, 2): 2}


@pytest.mark.parametrize("augmentation", [NodeDrop(), Subgraph(), OneOf(EdgePerturb(0.5), NodeDrop())])
def test_views_keep_direction_and_weights(make_graphs, augmentation):
    graphs = make_graphs(weights="continuous", directed=True)
    for original, view in zip(graphs.to_networkx(), augmentation(graphs, 0).graphs.to_networkx(), strict=True):
        weights = nx.get_edge_attributes(original, "weight")
        for u, v, weight in view.edges(data="weight"):
            assert weight == weights[u, v] if (u, v) in weights else weight in weights.values()


def test_edge_perturb_fills_a_directed_graph():
    graphs = Graphs.from_edges([3], [(0, 1), (1, 2), (2, 0)], directed=True)
    assert EdgePerturb(1.0, remove=False)(graphs, 0).graphs.num_edges == 6


def test_weight_noise_has_its_magnitude_and_composes(make_graphs):
    graphs = make_graphs(weights="continuous", directed=True)
    ratios = [WeightNoise(strength)(graphs, 0).graphs.edge_weights / graphs.edge_weights for strength in (0, 0.2, 0.4)]
    assert (ratios[0] == 1).all() and np.log(ratios[1]).std() == pytest.approx(0.2, rel=0.15)
    np.testing.assert_allclose(ratios[2], ratios[1] ** 2, rtol=1e-5)
    view = Compose(NodeDrop(), WeightNoise())(graphs, 0)
    assert ((view.weights != graphs.edge_weights) == view.kept_edges).all()
    with pytest.raises(ValueError, match="needs edge weights"):
        WeightNoise()(make_graphs())


def test_a_networkx_augmentation_sees_direction_and_can_reweight():
    class Edit(NetworkxAugmentation):
        def edit(self, graph, rng):
            graph.remove_edge(1, 0)
            graph[0][1]["weight"] *= 2

    graphs = Graphs.from_edges([2], [(0, 1), (1, 0)], weights=[3, 5], directed=True)
    assert get_weights(Edit()(graphs).graphs) == {(0, 1): 6}


@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoder_reads_weights_and_direction_in_any_unit(make_graphs, encoder, tmp_path):
    graphs = make_graphs(["kind", *("xy" if encoder == "directional" else "")], "continuous", True)
    settings = {"encoder": encoder, "width": 8, "device": "cpu"}
    model = GraphCL(epochs=0, **settings).fit(graphs)
    expected = model.transform(graphs)
    for variant in (replace(graphs, edges=graphs.edges[:, ::-1].copy()), replace(graphs, edge_weights=None)):
        assert not np.allclose(model.transform(variant), expected, rtol=1e-3)
    rescaled = replace(graphs, edge_weights=graphs.edge_weights * np.float32(1e-6))
    np.testing.assert_allclose(GraphCL(epochs=0, **settings).fit_transform(rescaled), expected, rtol=1e-3, atol=1e-3)
    model.save(tmp_path)
    np.testing.assert_array_equal(GraphCL.load(tmp_path, device="cpu").transform(graphs), expected)


@pytest.mark.parametrize(("weights", "directed"), [("continuous", False), ("continuous", True), (None, True)])
def test_pyg_module_equals_transform(make_graphs, weights, directed):
    graphs = make_graphs(weights=weights, directed=directed)
    model = GraphCL(width=8, epochs=1, device="cpu").fit(graphs)
    data = Batch.from_data_list(model.encode_pyg(graphs))
    for edge_attr in (None, data.edge_attr):
        actual = model.to_pyg()(data.x, data.edge_index, data.batch, edge_attr, data.edge_weight)
        np.testing.assert_allclose(actual.detach(), model.transform(graphs), rtol=1e-4, atol=1e-3)


def test_a_model_without_weights_or_direction_ignores_them_and_says_so(make_graphs):
    graphs = make_graphs(weights="continuous", directed=True)
    plain = replace(graphs.with_direction(False), edge_weights=None)
    model = GraphCL(encoder="gin", epochs=1).fit(plain)
    np.testing.assert_allclose(model.transform(graphs), model.transform(plain), atol=1e-4)
    assert model.list_ignored_inputs(graphs) == ["edge weights", "edge direction", "edge features"]
    assert GraphCL().list_ignored_inputs(graphs) == []
    ignored = [
        GraphCL(encoder=lambda size, cls=cls: cls(size, 4, 1)).list_ignored_inputs(graphs) for cls in (GCN, GraphSAGE)
    ]
    assert ignored == [["edge features"], ["edge weights", "edge features"]]


def test_gae_loss_is_bounded_for_signed_weights(make_graphs):
    history = GAE(epochs=30, lr=0.05).fit(make_graphs(weights="continuous", directed=True)).history_
    assert min(record["loss"] for record in history) > 0
