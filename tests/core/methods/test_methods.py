import pickle

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from graphcl_core import GAE, Estimator, FineTune, GraphCL, Infomax, Method, get_estimator_class
from graphcl_core.registry import METHODS

SETTINGS = {"width": 8, "epochs": 3, "device": "cpu", "backend": "reference"}


@pytest.mark.parametrize("encoder", ["gin", "resgcn"])
def test_gae_loss_equals_a_loop_over_graphs(small, encoder):
    graphs = small[:7]
    model, losses = GAE(encoder=encoder, **SETTINGS).fit(graphs), []
    projections = model.head_(model.encoder_.embed_nodes(model.batch(graphs))).split(graphs.sizes.tolist())
    for graph, z in zip(graphs.to_networkx(), projections, strict=True):
        adjacency, off_diagonal = torch.tensor(nx.to_numpy_array(graph)).float(), ~torch.eye(len(z), dtype=bool)
        losses.append(F.binary_cross_entropy_with_logits((z @ z.T)[off_diagonal], adjacency[off_diagonal]))
    torch.testing.assert_close(model.contrast(graphs)["loss"], torch.stack(losses).mean(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("encoder", ["gin", "resgcn"])
def test_infomax_loss_equals_its_formula(small, encoder):
    graphs = small[:7]
    model = Infomax(encoder=encoder, **SETTINGS).fit(graphs)
    nodes = model.method_.node_head(model.encoder_.embed_nodes(batch := model.batch(graphs)))
    logits, is_member = nodes @ model.head_(model.encoder_(batch)).T, graphs.graph_of_node[:, None] == np.arange(7)
    expected = F.softplus(-logits[is_member]).mean() + F.softplus(logits[~is_member]).mean() - 2 * np.log(2)
    torch.testing.assert_close(model.contrast(graphs)["loss"], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if "graph" in method.levels])
def test_every_method_reloads_as_itself_with_all_its_weights(small, molecules, name, tmp_path):
    graphs = molecules if METHODS[name].requires_molecules else small
    model = get_estimator_class(name)(**SETTINGS).fit(graphs, graphs.sizes % 2)
    model.save(tmp_path)
    for loaded in (GraphCL.load(tmp_path, device="cpu"), pickle.loads(pickle.dumps(model))):
        assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
        torch.testing.assert_close(loaded.method_.state_dict(), model.method_.state_dict(), rtol=0, atol=0)


def test_finetuning_starts_from_the_pretrained_encoder_and_leaves_it_unchanged(small):
    pretrained = GraphCL(encoder="gcn", layers=2, **SETTINGS).fit(small)
    expected = pretrained.transform(small)
    model = FineTune(output_count=3, epochs=0, device="cpu", backend="reference")
    np.testing.assert_array_equal(model.fit(small, small.labels, pretrained=pretrained).transform(small), expected)
    model.set_params(epochs=40, lr=0.01).fit(small, small.labels, pretrained=pretrained).fit_batch_norm(small)
    assert (model.project(model.transform(small)).argmax(1) == small.labels).mean() > 0.9
    np.testing.assert_array_equal(pretrained.transform(small), expected)


def test_regression_is_in_the_units_of_y_and_ignores_missing_targets(small):
    y = np.where(np.arange(len(small)) % 4, 1000 + 50.0 * small.labels, np.nan)
    model = FineTune(task="regression", output_count=1, **SETTINGS | {"epochs": 60, "lr": 0.01}).fit(small, y)
    model.fit_batch_norm(small)
    assert np.nanmean(np.abs(model.project(model.transform(small))[:, 0] - y)) < 15


@pytest.mark.parametrize(("y", "message"), [(None, "needs one row"), ([0, 1], "needs one row"), ([2] * 120, "class")])
def test_finetuning_refuses_invalid_targets(small, y, message):
    with pytest.raises(ValueError, match=message):
        FineTune(**SETTINGS).fit(small, y)


class CountingMethod(Method):
    view_count = 0

    def __init__(self, encoder, embedding_size, scale=1.0):
        super().__init__(encoder, embedding_size)
        self.scale = scale
        self.register_buffer("counts", torch.zeros(2))

    def compute_loss(self, batch):
        return {"loss": self.scale * self.head(self.encoder(batch)).square().mean(), "size": batch.graph_sizes.mean()}

    def configure_optimizers(self, lr, weight_decay):
        return [torch.optim.SGD(module.parameters(), 1e-4) for module in (self.encoder, self.head)]

    def update_after_step(self):
        self.counts[0] += 1

    def update_after_epoch(self, loader):
        self.counts[1] += sum(batch.graph_count for batch in loader)


class Counting(Estimator):
    method = CountingMethod


def test_a_custom_method_gets_its_hooks_optimizers_and_metrics(small, tmp_path):
    model, untrained = (Counting(scale=2.0, epochs=epochs, batch_size=40).fit(small) for epochs in (2, 0))
    assert model.method_.counts.tolist() == [6, 240] and model.history_[0]["size"] == pytest.approx(small.sizes.mean())
    for name in ("encoder_", "head_"):
        assert not next(getattr(model, name).parameters()).equal(next(getattr(untrained, name).parameters()))
    model.save(tmp_path)
    assert type(loaded := Counting.load(tmp_path)) is Counting and loaded.method_.scale == 2
    assert GraphCL.load(tmp_path, method=CountingMethod).method_.counts.tolist() == [6, 240]
    with pytest.raises(ValueError, match="method=CountingMethod"):
        GraphCL.load(tmp_path)


def test_sampled_gae_loss_is_unbiased(make_graphs, monkeypatch):
    model = GAE(width=8, epochs=3, device="cpu").fit(graphs := make_graphs())
    expected = model.contrast(graphs)["loss"].item()
    monkeypatch.setattr("graphcl_core.methods.gae.MAX_EXACT_NODES", 0)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        losses = np.array([model.contrast(graphs)["loss"].item() for _ in range(100)])
    assert 0 < abs(losses.mean() - expected) < 4 * losses.std() / len(losses) ** 0.5 < 0.02 * expected
