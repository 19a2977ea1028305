from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

from graphcl_core import Graphs
from graphcl_lab.data import load
from graphcl_lab.evaluation import controls
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe


def test_subtree_kernel_matches_naive_implementation():
    graphs = [nx.gnp_random_graph(8, 0.3, seed=seed) for seed in range(12)]
    histograms = []
    for graph in graphs:
        colors, histogram = dict.fromkeys(graph, "start"), Counter(start=len(graph))
        for _ in range(3):
            colors = {node: repr((colors[node], sorted(colors[other] for other in graph[node]))) for node in graph}
            histogram.update(colors.values())
        histograms.append(histogram)
    graph_counts = Counter(color for histogram in histograms for color in histogram)
    shared_colors = [color for color, count in graph_counts.items() if count > 1]
    expected = np.log1p([[histogram[color] for color in shared_colors] for histogram in histograms])
    actual = controls.compute_subtree_features(Graphs.from_networkx(graphs)).toarray()
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T)


def test_count_features_hold_sizes_degrees_and_category_counts():
    graphs = [nx.star_graph(3), nx.empty_graph(1)]
    for graph in graphs:
        nx.set_node_attributes(graph, {node: "leaf" if node else "hub" for node in graph}, "role")
    actual = controls.compute_count_features(Graphs.from_networkx(graphs))
    assert actual.tolist() == [[4, 3, 1.5, 3, 1, 3], [1, 0, 0, 0, 1, 0]]


@pytest.mark.parametrize("name", ["fingerprint_forest", "weisfeiler_lehman"])
def test_baseline_score_is_independent_of_thread_count(name):
    graphs = load("chembl")[::16]
    protocol = EvaluationProtocol.from_graphs(graphs, Probe(label_rate=1))
    protocol = replace(protocol, splits=protocol.splits[:2])
    expected, *others = (controls.score_baseline(name, graphs, protocol, threads).value for threads in (1, 2, 4))
    assert others == [expected, expected] and expected != controls.score_baseline("majority", graphs, protocol).value
