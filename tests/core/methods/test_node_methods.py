"""Training on the nodes of one graph."""

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from torch_geometric.nn import GATConv

from graphcl_core import BGRL, CCASSG, DGI, GRACE, GraphCL, Graphs, NodeDrop, Nodes, Subgraph, get_estimator_class
from graphcl_core.node_loader import NodeLoader

NAMES = ["grace", "dgi", "cca_ssg", "bgrl", "graphmae"]
SETTINGS = {"width": 16, "epochs": 3, "device": "cpu"}
CLASSES = np.arange(120) // 40


@pytest.fixture(scope="module")
def graph():
    """Three communities, whose nodes each have a few of 200 words, mostly their community's."""
    rng, edges = np.random.default_rng(0), nx.planted_partition_graph(3, 40, 0.15, 0.01, seed=0).edges
    words = rng.random((120, 200)) < np.where(np.arange(200) % 3 == CLASSES[:, None], 0.05, 0.02)
    return Graphs.from_edges([120], list(edges), node_features={"words": sparse.csr_array(words)})


@pytest.fixture
def sample_neighborhoods(monkeypatch):
    monkeypatch.setattr("graphcl_core.node_loader.MAX_WHOLE_NODES", 50)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", NAMES)
def test_method_learns_communities_and_reloads_as_itself(graph, name, device, tmp_path):
    model = get_estimator_class(name)(width=16, epochs=30, lr=0.01, device=device)
    embeddings = model.fit_transform(graph)
    assert embeddings.shape == (120, 16) and model.history_[-1]["loss"] < model.history_[0]["loss"]
    assert cross_val_score(RidgeClassifier(0.01), embeddings, CLASSES).mean() > 0.8
    assert model.batch(graph).x.is_sparse
    model.save(tmp_path)
    loaded = GraphCL.load(tmp_path, device=device)
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    np.testing.assert_allclose(loaded.transform(graph), embeddings, atol=1e-4)


@pytest.mark.parametrize("encoder", ["gcn", "gat", "gin"])
@pytest.mark.parametrize("name", NAMES)
def test_backend_trains_as_the_reference(graph, name, encoder):
    weights = np.random.default_rng(0).normal(size=graph.num_edges)
    weighted = Graphs.from_edges(
        [120], graph.edges, weights=weights, directed=True, node_features=graph.node_features.arrays
    )
    models = [
        get_estimator_class(name)(encoder=encoder, backend=backend, **SETTINGS).fit(
            weighted if name == "dgi" else graph
        )
        for backend in ("auto", "reference")
    ]
    assert models[0].backend_ != "reference"
    np.testing.assert_allclose(*([record["loss"] for record in model.history_] for model in models), rtol=2e-3)


def test_sparse_and_dense_features_embed_alike(graph, monkeypatch):
    model = GRACE(**SETTINGS).fit(graph)
    expected = model.transform(graph)
    monkeypatch.setattr("graphcl_core.data.columns.MIN_SPARSE_WIDTH", 1000)
    dense = Graphs.from_edges([120], graph.edges, node_features={"words": graph.node_features["words"]})
    assert not model.batch(Nodes.from_graphs(dense)).x.is_sparse
    np.testing.assert_allclose(model.transform(dense), expected, atol=1e-5)
    (data,) = model.encode_pyg(graph)
    np.testing.assert_allclose(model.to_pyg()(data.x, data.edge_index).detach(), expected, atol=1e-5)


def test_selected_nodes_are_embedded_in_their_whole_graph(graph):
    nodes, model = Nodes.from_graphs(graph), DGI(**SETTINGS).fit(graph)
    np.testing.assert_array_equal(model.transform(nodes[[7, 3]]), model.transform(graph)[[7, 3]])
    assert cross_val_score(make_pipeline(DGI(**SETTINGS), RidgeClassifier(0.01)), nodes, CLASSES, cv=2).mean() > 0.5


def test_gat_equals_pyg(graph):
    model = DGI(encoder="gat", **SETTINGS, linear_output=True).fit(graph)
    encoder, batch, oracle = model.encoder_, model.batch(graph), GATConv(200, 4, heads=4)
    oracle.lin.weight, oracle.bias = encoder.linears[0].weight, encoder.linears[0].bias
    oracle.att_src.data, oracle.att_dst.data = encoder.attention[0].data.permute(2, 0, 1)[:, None]
    torch.testing.assert_close(encoder(batch), oracle(batch.x.to_dense(), batch.edge_index))


def test_dgi_loss_equals_a_loop(graph):
    model = DGI(**SETTINGS).fit(graph)
    method, batch = model.method_, model.batch(graph)
    torch.manual_seed(0)
    shuffled = batch.with_features(batch.x.to_dense()[torch.randperm(120)])
    nodes = torch.cat([model.encoder_(batch), model.encoder_(shuffled)])
    scores = [row @ method.discriminator.weight @ nodes[:120].mean(0).sigmoid() + method.offset for row in nodes]
    expected = F.binary_cross_entropy_with_logits(torch.cat(scores), (torch.arange(240) < 120).float())
    torch.manual_seed(0)
    torch.testing.assert_close(method.compute_loss(batch)["loss"], expected)


def test_cca_ssg_loss_equals_its_correlations(graph):
    model = CCASSG(**SETTINGS, decorrelation=0.1).fit(graph)
    views = [view(graph, seed).graphs for seed, view in enumerate(model.views)]
    correlations = np.corrcoef(np.hstack([model.transform(view) for view in views]).T)
    redundancy = sum(((block - np.eye(16)) ** 2).sum() for block in (correlations[:16, :16], correlations[16:, 16:]))
    expected = 0.1 * redundancy - np.trace(correlations[:16, 16:])
    assert model.contrast(*views)["loss"].item() == pytest.approx(expected, rel=1e-4)


def test_grace_takes_the_views_of_gca(graph):
    model = GRACE(centrality="pagerank", **SETTINGS).fit(graph)
    views = model.method_.configure_views(model.views)
    assert {part.centrality for view in views for part in view.parts} == {"pagerank"}
    with pytest.raises(ValueError, match="neither is used"):
        GRACE((NodeDrop(), NodeDrop()), centrality="degree").fit(graph)


@pytest.mark.parametrize("is_sampled", [False, True])
def test_targets_are_the_same_nodes_in_both_views(is_sampled, request):
    if is_sampled:
        request.getfixturevalue("sample_neighborhoods")
    edges = list(nx.cycle_graph(400).edges)
    nodes = Nodes.from_graphs(Graphs.from_edges([400], edges, node_features={"index": np.arange(400.0)}))
    model = GRACE((NodeDrop(), Subgraph(0.1)), epochs=0, device="cpu").fit(nodes)
    batches = list(NodeLoader(nodes, model.views, model.input_spec, batch_size=20, seed=0))
    assert len(batches) == (20 if is_sampled else 1)
    for batch in batches:
        first, second = batch.pool_nodes(batch.x).chunk(2)
        assert torch.equal(first, second) and 2 <= len(first.unique(dim=0)) == len(first) <= 20
        assert not is_sampled or len(batch.x) <= 2 * 20 * 5


def test_subgraph_equals_networkx(make_graphs):
    nodes = Nodes.from_graphs(max(make_graphs(weights="continuous", directed=True), key=lambda item: item.num_edges))
    node_ids = np.arange(0, len(nodes), 2)
    expected = nodes.graph.to_networkx()[0].subgraph(node_ids.tolist())
    assert expected.edges and nx.utils.graphs_equal(nodes.take_subgraph(node_ids).to_networkx()[0], expected)


@pytest.mark.parametrize("name", NAMES)
def test_sampled_training_takes_the_default_number_of_steps(graph, name, sample_neighborhoods):
    model = get_estimator_class(name)(width=16, batch_size=30, device="cpu")
    assert model.infer_defaults(graph)["epochs"] == -(-model.set_params(level="node").epochs // 4)
    assert np.isfinite(model.set_params(epochs=1).fit_transform(graph)).all()


def test_level_follows_the_data(graph, small):
    model = BGRL(**SETTINGS)
    assert model.fit_transform(graph).shape == (120, 16) and model.encoder == "gcn"
    assert model.fit_transform(small).shape == (len(small), 48) and model.encoder == "auto"
    assert len(GRACE(level="node", **SETTINGS).fit_transform(small[:5])) == small[:5].num_nodes
    for refused, data, message in [
        (GraphCL(), graph, "such as grace"),
        (GRACE(), small, "set the level"),
        (GRACE(level="graph"), small, "does not work at graph level"),
        (BGRL(level="graph"), graph, "single graph"),
    ]:
        with pytest.raises(ValueError, match=message):
            refused.fit(data)
