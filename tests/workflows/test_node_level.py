from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler, normalize

import graphcl_lab as lab
from graphcl_core import Graphs
from graphcl_core.data import FeatureEncoder, Nodes
from graphcl_lab.evaluation import probes, ridge
from graphcl_lab.evaluation.node_controls import compute_node_features
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.workflows.level import load_items, prepare_training

SETTINGS = {"width": 4, "epochs": 1, "progress": False}


@pytest.fixture(scope="module")
def graph():
    source, rng = nx.planted_partition_graph(2, 60, 0.15, 0.01, seed=0), np.random.default_rng(0)
    graph = nx.Graph(source.edges)
    for node, values in graph.nodes.items():
        values |= {"label": "ab"[node // 60], "split": ["train", "val", "test", ""][node % 4]}
        values["x"] = (rng.normal(size=3) + node // 60).tolist()
    return lab.load(graph)


def test_train_scores_nodes_beside_their_controls_and_the_run_embeds_them_again(graph, tmp_path):
    result = lab.train(graph, runs=tmp_path, workers=0, **SETTINGS)
    fields = result.to_dict()
    assert (fields["method"], fields["level"], result.run.record["level"]) == ("grace", "node", "node")
    assert set(result.controls) == {"majority", "raw_features", "propagated_features", "untrained"}
    assert "30 test nodes" in result.task.description and "transductive" in repr(result)
    assert result.score == pytest.approx(lab.score_embeddings(graph, result.embeddings))
    np.testing.assert_allclose(lab.embed(graph, run=result.run.id, runs=tmp_path).vectors, result.embeddings)
    predicted = lab.predict(graph, run=result.run.id, runs=tmp_path, progress=False)
    assert len(predicted.table) == 120 and predicted.candidates["embeddings"] == pytest.approx(result.score)
    assert lab.diagnose(graph, result.model).chance_rank == 60.5


def test_senseless_requests_are_refused_with_the_reason(graph):
    for settings, reason in [({"method": "graphcl"}, "single graph"), ({"level": "graph"}, "Omit --level")]:
        with pytest.raises(ValueError, match=reason):
            prepare_training(graph, **settings)
    with pytest.raises(ValueError, match="For nodes use linear"):
        lab.train(graph, probe="finetune")
    with pytest.raises(ValueError, match="--ego"):
        lab.label_preservation(graph)


def test_sampled_training_has_its_epochs_explicit(graph, monkeypatch):
    monkeypatch.setattr("graphcl_core.node_loader.MAX_WHOLE_NODES", 10)
    nodes, model = prepare_training(graph, batch_size=30)
    assert model.get_given_settings()["epochs"] == -(-type(model)(level="node").epochs // 4)
    assert prepare_training(nodes, model)[1].get_params() == model.get_params()


def test_nodes_with_equal_features_are_all_scored(graph):
    nodes = load_items(graph, features="none")
    assert len(EvaluationProtocol.from_graphs(nodes).splits[0][1]) == 30


def test_validation_labels_affect_the_probe_and_test_labels_do_not(graph):
    protocol = EvaluationProtocol.from_graphs(load_items(graph))
    features = compute_node_features("raw_features", load_items(graph)[protocol.rows]).astype(float)

    def predict_with_flipped_labels(rows):
        values = protocol.values.copy()
        values[rows] = 1 - values[rows]
        return next(probes.predict_splits(probes.predict_node_ridge, features, values, protocol.splits, 1, valid))

    valid = protocol.validation
    expected = predict_with_flipped_labels([])
    np.testing.assert_array_equal(predict_with_flipped_labels(protocol.splits[0][1]), expected)
    assert not np.allclose(predict_with_flipped_labels(valid[:8]), expected)
    assert protocol.key != replace(protocol, validation=valid[1:]).key


@pytest.mark.parametrize("width", [2, 40])
def test_node_probe_equals_a_search_over_ridge_models(width):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, width))
    targets = features[:, :2] + rng.normal(size=(60, 2))
    mean, candidates = targets[:20].mean(0), []
    for scaled in (normalize(features), StandardScaler().fit(features[:20]).transform(features)):
        for penalty in ridge.RELATIVE_PENALTIES * scaled[:20].var(0).sum():
            outputs = Ridge(penalty).fit(scaled[:20], targets[:20]).predict(scaled) - mean
            outputs *= max(0, np.sum(outputs[20:40] * (targets[20:40] - mean)) / np.sum(outputs[20:40] ** 2))
            candidates.append(outputs + mean)
    expected = min(candidates, key=lambda outputs: np.sum((outputs[20:40] - targets[20:40]) ** 2))
    actual = probes.predict_node_ridge(features[:20], targets[:20], features[40:], (features[20:40], targets[20:40]))
    np.testing.assert_allclose(actual, expected[40:], atol=1e-6)


def test_propagated_features_equal_the_dense_formula():
    edges, weights = np.array([[0, 1], [1, 2], [0, 3]]), np.array([1.0, 2, 8])
    graph = Graphs.from_edges([5], edges, weights=weights, node_features={"x": np.arange(10.0).reshape(5, 2) ** 2})
    adjacency = np.eye(5)
    adjacency[*edges.T] = adjacency[*edges.T[::-1]] = np.arcsinh(weights / 2) / np.arcsinh(1)
    adjacency /= np.sqrt(np.outer(adjacency.sum(1), adjacency.sum(1)))
    expected = adjacency @ adjacency @ FeatureEncoder.fit(graph.node_features).encode(graph.node_features)
    actual = compute_node_features("propagated_features", Nodes.from_graphs(graph)[[4, 1]])
    np.testing.assert_allclose(actual, expected[[4, 1]], atol=1e-5)
