from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch

from graphcl_core import GraphCL, Graphs
from graphcl_lab.evaluation.finetune import finetune_epochs, predict_outputs
from graphcl_lab.evaluation.finetune_config import FinetuneConfig
from graphcl_lab.reproductions import attacks
from graphcl_lab.reproductions.adversarial import generate_component_graphs


@pytest.fixture(scope="module")
def attack_target():
    graphs = generate_component_graphs(330)
    model = GraphCL(encoder="structure2vec", layers=2, epochs=0, batch_size=10, device="cpu").fit(graphs)
    targets = np.eye(3)[graphs.labels[30:] - 1]
    *_, classifier = finetune_epochs(model, graphs[30:], targets, "multiclass", FinetuneConfig(head="mlp"), 20)
    return classifier, graphs[:30]


def test_attacks_preserve_the_true_label(attack_target):
    graphs = attack_target[1]
    assert [nx.number_connected_components(graph) for graph in graphs.to_networkx()] == graphs.labels.tolist()
    perturbed = attacks.add_edge_per_copy(graphs, attacks.list_candidate_pairs(graphs))
    assert [nx.number_connected_components(graph) for graph in perturbed.to_networkx()] == perturbed.labels.tolist()


def test_exhaustive_search_is_the_strongest_attack(attack_target):
    classifier, graphs = attack_target
    is_correct, expected = attacks.run_attacks(classifier, graphs, graphs.labels - 1)[0], []
    for graph, label in zip(graphs.to_networkx(), graphs.labels, strict=True):
        pairs = [pair for part in nx.connected_components(graph) for pair in combinations(part, 2)]
        candidates = Graphs.from_networkx([graph, *(nx.compose(graph, nx.Graph([pair])) for pair in pairs)])
        expected.append((predict_outputs(classifier, candidates).argmax(1) == label - 1).all())
    assert is_correct["Exhaustive"].tolist() == expected and sum(expected) < is_correct["Unattacked"].sum()
    for name in ("RandSampling", "GradArgmax"):
        assert (is_correct["Exhaustive"] <= is_correct[name]).all()
        assert (is_correct[name] <= is_correct["Unattacked"]).all()


def test_edge_gradients_match_dense_adjacency_gradients(attack_target):
    classifier, graph = attack_target[0], attack_target[1][1]
    encoder, pairs = classifier.encoder_, attacks.list_candidate_pairs(graph)
    adjacency = torch.tensor(nx.to_numpy_array(graph.to_networkx()[0]), dtype=torch.float32, requires_grad=True)
    states = (self_term := encoder.input_linear(torch.ones(graph.num_nodes, 1))).relu()
    for _ in range(2):
        states = (encoder.neighbor_linear(adjacency @ states) + self_term).relu()
    (gradient,) = torch.autograd.grad(-classifier.head_(states.sum(0)).log_softmax(0)[2], adjacency)
    np.testing.assert_allclose(
        attacks.compute_edge_gradients(classifier, graph, pairs)[2], (gradient + gradient.T)[*pairs.T], atol=1e-3
    )
