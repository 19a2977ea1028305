import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcl_core import Graphs
from graphcl_lab.prediction import attribution
from graphcl_lab.prediction.attribution import compute_node_importance


def compute_output(graph):
    """A nonlinear function of node features and edges."""
    values = dict(graph.nodes(data="value"))
    return np.tanh(sum(values.values())) + sum(values[u] * values[v] for u, v in graph.edges)


def compute_importance(networks, function):
    def compute_outputs(graphs, _=None):
        return np.array([function(graph) for graph in graphs.to_networkx()], float)

    graphs = Graphs.from_networkx(networks)
    return np.split(compute_node_importance(graphs, compute_outputs(graphs), compute_outputs), graphs.node_ptr[1:-1])


def compute_importance_with_loops(graph):
    def find_neighborhoods(hops):
        return [set(nx.ego_graph(graph, center, hops, undirected=True)) for center in graph]

    shares = {node: [] for node in graph}
    for members in (members for hops in attribution.REMOVAL_HOPS for members in find_neighborhoods(hops)):
        if rest := set(graph) - members:
            for node in members:
                shares[node].append((compute_output(graph) - compute_output(graph.subgraph(rest))) / len(members))
    removal = np.array([np.mean(shares[node] or 0) for node in graph])
    neighborhoods = find_neighborhoods(attribution.ISOLATION_HOPS)
    design = np.array([[node in members for node in graph] for members in neighborhoods], float)
    design -= design.mean(0)
    outputs = [compute_output(graph.subgraph(members)) for members in neighborhoods]
    laplacian = nx.laplacian_matrix(nx.Graph(graph)).toarray()
    penalty = attribution.RIDGE_PENALTY * np.eye(len(graph)) + attribution.SMOOTHNESS_PENALTY * laplacian
    isolation = np.linalg.solve(design.T @ design + len(graph) * penalty, design.T @ outputs)
    return attribution.REMOVAL_WEIGHT * removal + (1 - attribution.REMOVAL_WEIGHT) * isolation


@settings(max_examples=12)
@given(st.lists(st.integers(1, 10), min_size=1, max_size=3), st.integers(0, 99), st.booleans(), st.integers(1, 200))
def test_importance_equals_a_loop_over_subgraphs(sizes, seed, directed, batch_size):
    networks = [nx.gnm_random_graph(size, size, seed, directed) for size in sizes]
    generator = np.random.default_rng(seed)
    for network in networks:
        nx.set_node_attributes(network, dict(enumerate(generator.normal(size=len(network)))), "value")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attribution, "BATCH_SIZE", batch_size)
        actual = compute_importance(networks, compute_output)
    for network, importance in zip(networks, actual, strict=True):
        np.testing.assert_allclose(importance, compute_importance_with_loops(network), atol=1e-5)


def test_motif_is_found_when_it_occurs_twice():
    """No single removal changes this output."""
    graph = nx.cycle_graph(20)
    nx.set_node_attributes(graph, {node: "AB"[node in (3, 13)] for node in graph}, "kind")
    (importance,) = compute_importance([graph], lambda graph: "B" in dict(graph.nodes(data="kind")).values())
    assert set(np.argsort(importance)[-2:]) == {3, 13} and importance[3] > 0


def test_removed_superpixel_is_blank_in_the_image(digits):
    def sum_left_pixels(graphs, _=None):
        return graphs.extras["image"][:, :, :4].sum((1, 2)).astype(float)

    graph = digits[0]
    importance = compute_node_importance(graph, sum_left_pixels(graph), sum_left_pixels)
    is_left = graph.node_features["x"] < 0
    assert is_left[np.argsort(importance)[-5:]].all() and importance[is_left].mean() > 3 * abs(
        importance[~is_left].mean()
    )
