"""Edge drop, feature mask, feature noise and diffusion."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from graphcl_core import Compose, Diffusion, EdgeDrop, FeatureMask, FeatureNoise, Graphs, NodeDrop, OneOf
from graphcl_core.augmentations.centrality import compute_centrality, compute_drop_rates
from graphcl_core.augmentations.diffusion import list_candidate_pairs
from graphcl_core.data import FeatureEncoder


def build_graph(values, network=None):
    edges = list((network or nx.path_graph(values.shape[0])).edges)
    return Graphs.from_edges([values.shape[0]], edges, node_features={"x": values})


def encode(graphs, original):
    return FeatureEncoder.from_all_values(original.node_features).encode(graphs.node_features)


@pytest.mark.parametrize("kind", [EdgeDrop, FeatureMask, FeatureNoise, Diffusion])
def test_strength_0_is_the_identity(make_graphs, kind):
    view = kind(0)(graphs := make_graphs(), 0).graphs
    assert np.array_equal(view.edges, graphs.edges) and np.array_equal(encode(view, graphs), encode(graphs, graphs))


@given(st.integers(0, 999), st.floats(0, 1), st.floats(0, 1), st.sampled_from(["none", "degree", "pagerank"]))
def test_higher_strength_only_adds_edits(make_graphs, seed, first, second, centrality):
    graphs, strengths = make_graphs(), sorted([first, second])
    low, high = (EdgeDrop(strength, centrality)(graphs, seed).cut_edges for strength in strengths)
    assert (low <= high).all()
    low, high = (encode(FeatureMask(strength, centrality)(graphs, seed).graphs, graphs) == 0 for strength in strengths)
    assert (low <= high).all()
    low, high = (set(map(tuple, Diffusion(strength)(graphs, seed).added_edges)) for strength in strengths)
    assert low <= high and high.isdisjoint(map(tuple, graphs.edges))


@pytest.mark.parametrize("centrality", ["none", "degree"])
def test_feature_mask_removes_whole_columns_alike_when_sparse(centrality):
    values = np.random.default_rng(0).random((30, 500)).round(1).clip(0.5) - 0.5
    graphs = [build_graph(matrix) for matrix in (values, sparse.csr_array(values))]
    views = [
        Compose(FeatureMask(0.3, centrality), OneOf(NodeDrop(0), FeatureMask(0)))(item, 0).graphs for item in graphs
    ]
    dense, compressed = (encode(view, graphs[0]) for view in views)
    is_masked = ~dense.any(0)
    assert views[1].node_features.is_sparse and np.array_equal(dense, compressed) and 0.25 < is_masked.mean() < 0.35
    np.testing.assert_allclose(dense[:, ~is_masked], values[:, ~is_masked], atol=1e-6)


def test_central_edges_are_dropped_less_often():
    graphs = Graphs.of(network := nx.barabasi_albert_graph(2000, 2, seed=0))
    is_cut, degrees = EdgeDrop(0.3, "degree")(graphs, 0).cut_edges, graphs.degrees[graphs.edges].sum(1)
    assert is_cut[degrees > 50].mean() < 0.5 * is_cut[degrees < 10].mean() and 0.27 < is_cut.mean() < 0.33
    expected = 2000 * np.array(list(nx.pagerank(network).values()))
    np.testing.assert_allclose(compute_centrality(graphs, "pagerank"), expected, rtol=0.05)


def test_drop_rates_survive_an_empty_column_and_a_regular_graph():
    np.testing.assert_allclose(compute_drop_rates(np.array([0, 1, np.e, np.e**2]), 0.2), [0.2, 0.4, 0.2, 0])
    assert compute_drop_rates(np.full(5, 3.0), 0.2).tolist() == [0.2] * 5


def test_feature_noise_is_in_standard_deviations(small):
    values = np.random.default_rng(0).normal(size=(2000, 2)) * [1, 1000]
    noise = FeatureNoise(0.3)(build_graph(values), 0).graphs.node_features["x"] - values
    np.testing.assert_allclose(noise.std(0), [0.3, 300], rtol=0.1)
    with pytest.raises(ValueError, match="numeric node features"):
        FeatureNoise()([nx.path_graph(3)])


@given(st.integers(0, 999))
def test_diffusion_scores_equal_personalized_pagerank(seed):
    network = nx.connected_watts_strogatz_graph(12, 4, 0.3, seed=seed)
    adjacency = nx.to_numpy_array(network)
    expected = 0.2 * np.linalg.inv(np.eye(12) - 0.8 * adjacency / adjacency.sum(1)[:, None]) / adjacency.sum(0)
    pairs, scores = list_candidate_pairs(*Graphs.of(network).adjacency, 0.2, 1e-9)
    np.testing.assert_allclose(scores, expected[*pairs.T], atol=1e-7)
    best = np.where(adjacency + np.eye(12), 0, expected).max()
    assert scores.max() == pytest.approx(best, abs=1e-7) and not adjacency[*pairs.T].any()


def test_diffusion_connects_a_ring_s_second_neighbors():
    added = Diffusion(0.5)([nx.cycle_graph(40)], 0).added_edges
    assert len(added) == 20 and set(np.diff(added).ravel()) <= {2, 38}
