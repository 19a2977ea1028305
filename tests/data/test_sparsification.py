import numpy as np
import pytest

from graphcl_core import Graphs
from graphcl_lab.data import sparsification
from graphcl_lab.data.sparsification import keep_strongest_edges


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_strongest_edges_match_a_loop_over_nodes(seed, directed, monkeypatch):
    monkeypatch.setattr(sparsification, "CHUNK_EDGE_COUNT", 7)
    rng, k = np.random.default_rng(seed), 1 + seed % 3
    sizes = rng.integers(1, 9, 8)
    pairs = np.concatenate([rng.integers(0, size, (size * 3, 2)) + sizes[:i].sum() for i, size in enumerate(sizes)])
    graphs = Graphs.from_edges(
        sizes,
        pairs,
        weights=rng.integers(-9, 9, len(pairs)) / 4,
        directed=directed,
        edge_features={"length": rng.random(len(pairs))},
    )
    strengths, expected = np.abs(graphs.edge_weights), np.zeros(graphs.num_edges, bool)
    for node in range(graphs.num_nodes):
        incident = (graphs.edges == node).any(axis=1)
        for row in np.flatnonzero(incident):
            expected[row] |= (strengths[incident] > strengths[row]).sum() < k

    result = keep_strongest_edges(graphs, k)

    np.testing.assert_array_equal(result.edges, graphs.edges[expected])
    np.testing.assert_array_equal(result.edge_weights, graphs.edge_weights[expected])
    np.testing.assert_array_equal(result.edge_ptr, np.searchsorted(result.edges[:, 0], result.node_ptr))
    np.testing.assert_array_equal(
        result.edge_features.arrays["length"], graphs.edge_features.arrays["length"][expected]
    )


def test_unweighted_edges_all_tie_and_are_kept():
    graphs = Graphs.from_edges([4], [[0, 1], [0, 2], [0, 3], [1, 2]])
    assert keep_strongest_edges(graphs, 1).num_edges == 4
