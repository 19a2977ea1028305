"""What is particular to each method for graphs."""

import copy

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from torch_geometric.data import Batch
from torch_geometric.nn.models import GraphSAGE

from graphcl_core import ADGCL, BGRL, JOAO, MVGRL, GraphMAE, Graphs, InfoGraph, SimGRACE, get_estimator_class
from graphcl_core.methods.joao import project_onto_simplex
from graphcl_core.methods.mvgrl import DiffusedBatch

SETTINGS = {"width": 8, "epochs": 2, "device": "cpu"}


def compute_jensen_shannon(nodes, graph_vectors, graphs):
    scores, is_member = nodes @ graph_vectors.T, graphs.graph_of_node[:, None] == np.arange(len(graphs))
    return F.softplus(-scores[is_member]).mean() + F.softplus(scores[~is_member]).mean() - 2 * np.log(2)


def test_infograph_contrasts_each_node_with_every_graph(small):
    model, graphs = InfoGraph(**SETTINGS).fit(small), small[:7]
    nodes = model.method_.node_head(model.encoder_.embed_nodes(batch := model.batch(graphs)))
    expected = compute_jensen_shannon(nodes, model.head_(model.encoder_(batch)), graphs)
    torch.testing.assert_close(model.contrast(graphs)["loss"], expected, rtol=1e-4, atol=1e-5)


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=6))
def test_simplex_projection_equals_a_root_search(values):
    shift = brentq(lambda mu: sum(max(value - mu, 0) for value in values) - 1, -7, 7)
    expected = [max(value - shift, 0) for value in values]
    np.testing.assert_allclose(project_onto_simplex(torch.tensor(values, dtype=torch.float64)), expected, atol=1e-8)


def test_joao_moves_toward_the_harder_views(small):
    model = JOAO(**SETTINGS | {"epochs": 6, "pool_strength": 0.5}).fit(small)
    first, *_, last = model.history_
    assert first["probability_identity"] == pytest.approx(0.2) and last["probability_identity"] < 0.05
    _, mixture = model.method_.configure_views(())
    frequencies = np.bincount(mixture._sample_choices(5000, np.random.default_rng(0)), minlength=5) / 5000
    np.testing.assert_allclose(frequencies, model.method_.probabilities, atol=0.03)


def test_simgrace_perturbs_only_a_copy_of_the_encoder(small):
    model, seen = SimGRACE(**SETTINGS).fit(small), []
    method, batch = model.method_.train(), model.batch(small)
    expected = copy.deepcopy(method.encoder)
    expected(batch)
    method.loss.register_forward_pre_hook(lambda _, arguments: seen.append(arguments))
    method.compute_loss(batch)
    torch.testing.assert_close(method.encoder.state_dict(), expected.state_dict())
    method.perturbation = 0
    method.compute_loss(batch)
    assert not seen[0][0].requires_grad and seen[0][1].requires_grad and not torch.allclose(*seen[0])
    torch.testing.assert_close(*seen[1])


def test_adgcl_augmenter_ascends_the_loss_that_the_encoder_descends(small):
    method = (model := ADGCL(**SETTINGS, drop_penalty=0).fit(small)).method_.double()
    batch = model.batch(small[:20])

    def compute_loss():
        torch.manual_seed(0)
        return method.compute_loss(batch)["loss"]

    for module, sign in ((method.edge_linear, 1), (method.encoder, -1)):
        method.zero_grad()
        (before := compute_loss()).backward()
        torch.optim.SGD(module.parameters(), lr=1e-5).step()
        assert sign * (compute_loss() - before) > 0
    assert len(method.configure_optimizers(0.1, 0)) == 2


def test_adgcl_penalty_keeps_edges(small):
    models = [ADGCL(**SETTINGS | {"epochs": 8}, lr=0.01, drop_penalty=penalty).fit(small) for penalty in (0, 20)]
    assert models[0].history_[-1]["dropped"] > 2 * models[1].history_[-1]["dropped"]


def test_mvgrl_trains_both_encoders_and_embeds_with_both(small):
    before, after = (MVGRL(**SETTINGS | {"epochs": epochs}).fit(small) for epochs in (0, 2))
    for name in ("encoder", "diffusion_encoder"):
        weights = [getattr(model.method_, name).mlps[1][0].weight for model in (before, after)]
        assert not torch.allclose(*weights)
    embeddings, data = after.transform(small), Batch.from_data_list(after.encode_pyg(small))
    np.testing.assert_allclose(after.to_pyg()(data.x, data.edge_index, data.batch).detach(), embeddings, 1e-3, 1e-3)
    after.method_.diffusion_encoder.norms[0].bias.data += 1
    assert not np.allclose(after.transform(small), embeddings)


def test_mvgrl_diffusion_approaches_the_inverse_matrix(monkeypatch):
    monkeypatch.setattr("graphcl_core.methods.mvgrl.DIFFUSION_STEPS", 80)
    graph = nx.lollipop_graph(4, 3)
    batch = MVGRL(epochs=0, device="cpu").fit([graph, graph]).batch(Graphs.of(graph))
    adjacency = nx.to_numpy_array(graph) + np.eye(7)
    adjacency /= np.sqrt(np.outer(adjacency.sum(0), adjacency.sum(0)))
    expected = 0.2 * np.linalg.inv(np.eye(7) - 0.8 * adjacency)
    np.testing.assert_allclose(DiffusedBatch(batch, 0.2).convolve(torch.eye(7)), expected, atol=1e-5)


def test_graphmae_hides_the_features_that_it_reconstructs(make_graphs):
    graphs = make_graphs()
    model = GraphMAE(**SETTINGS, mask_rate=0.4, replace_rate=0.25).fit(graphs)
    batch = model.batch(graphs)
    masked, is_masked = model.method_.mask_nodes(batch)
    has_token = masked.x[:, -1] == 1
    assert is_masked.sum() == int(0.4 * graphs.num_nodes) and not (has_token & ~is_masked).any()
    assert has_token.sum() == is_masked.sum() - is_masked.sum() // 4 and not masked.x[has_token, :-1].any()
    assert torch.equal(masked.x[~is_masked], batch.x[~is_masked]) and not batch.x[:, -1].any()


def test_graphmae_loss_equals_a_loop(make_graphs):
    graph = make_graphs()[2]
    model = GraphMAE(**SETTINGS, sharpness=3).fit(make_graphs())
    method, batch, errors = model.method_, model.batch(graph), []
    torch.manual_seed(0)
    masked, is_masked = method.mask_nodes(batch)
    states, network = method.encoder.embed_nodes(masked), graph.to_networkx()[0]
    for node in np.flatnonzero(is_masked):
        visible = [other for other in network[node] if not is_masked[other]]
        scales = [((network.degree[node] + 1) * (network.degree[other] + 1)) ** -0.5 for other in visible]
        prediction = method.decoder(torch.tensor(scales) @ states[visible])
        errors.append((1 - torch.cosine_similarity(prediction, batch.x[node], dim=0)) ** 3)
    torch.manual_seed(0)
    torch.testing.assert_close(method.compute_loss(batch)["loss"], torch.stack(errors).mean())


def test_graphmae_is_not_trivial_without_features(make_graphs):
    history = GraphMAE(**SETTINGS | {"epochs": 30}, lr=0.01).fit(make_graphs([])).history_
    assert 0.005 < history[-1]["loss"] < history[0]["loss"]


def test_bgrl_target_gets_no_gradient_and_follows_the_encoder(small):
    model = BGRL(**SETTINGS, momentum=0.9).fit(small)
    method, views = model.method_, [view(small, 0).graphs for view in model.views]
    (loss := model.contrast(*views)["loss"]).backward()
    online, target = ([module(model.batch(view)) for view in views] for module in (method.encoder, method.target))
    cosines = [torch.cosine_similarity(method.head(online[i]), target[1 - i]).mean() for i in (0, 1)]
    torch.testing.assert_close(loss, 2 - sum(cosines))
    assert all(parameter.grad is None for parameter in method.target.parameters())
    pairs = zip(method.target.parameters(), method.encoder.parameters(), strict=True)
    expected = [0.9 * old + 0.1 * new for old, new in pairs]
    method.update_after_step()
    torch.testing.assert_close(list(method.target.parameters()), expected)


@pytest.mark.parametrize("name", ["infograph", "joao", "simgrace", "adgcl", "mvgrl", "graphmae", "bgrl"])
def test_method_trains_on_weighted_directed_graphs_and_on_graphs_without_edges(make_graphs, name):
    for graphs in (make_graphs(weights="continuous", directed=True), Graphs.from_edges([1, 2, 3], [])):
        assert np.isfinite(get_estimator_class(name)(**SETTINGS).fit_transform(graphs)).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MVGRL(encoder="gat"), "cannot use attention"),
        (ADGCL(encoder=lambda feature_count: GraphSAGE(feature_count, 4, 1)), "PyG module"),
        (BGRL(temperature=0.5), "no effect"),
        (InfoGraph(level="node"), "does not work at node level"),
    ],
)
def test_senseless_combination_is_refused(small, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(small)
