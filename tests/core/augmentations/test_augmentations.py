import tracemalloc
from dataclasses import FrozenInstanceError, dataclass

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core import (
    AttrMask,
    Augmentation,
    Compose,
    EdgePerturb,
    Graphs,
    Identity,
    NetworkxAugmentation,
    NodeDrop,
    OneOf,
    Subgraph,
    View,
)

SINGLES = [NodeDrop(), NodeDrop(degree_bias=2), AttrMask(), AttrMask(degree_bias=-1), EdgePerturb()]
SINGLES += [Subgraph(walk=walk) for walk in ("random", "breadth", "depth")]
COMBINED = [OneOf(*SINGLES), Compose(EdgePerturb(), AttrMask(), NodeDrop(), EdgePerturb(), Subgraph())]
seeds, strengths = st.integers(0, 2**31), st.floats(0, 1)
random_graphs = st.lists(st.builds(nx.gnp_random_graph, st.integers(1, 14), strengths, seeds), min_size=1, max_size=5)


def one(graph, augmentation, seed=0):
    return augmentation(Graphs.from_networkx([graph]), seed=seed).graphs.to_networkx()[0]


def edge_set(graph):
    return {frozenset(edge) for edge in graph.edges}


@pytest.mark.parametrize("walk", ["random", "breadth", "depth"])
def test_subgraph_of_a_ring_is_a_path(walk):
    assert nx.is_isomorphic(one(nx.cycle_graph(50), Subgraph(0.6, walk=walk)), nx.path_graph(20))


def test_walk_orders_differ_as_named():
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(15, 15, periodic=True))
    reach = {
        w: np.mean([nx.diameter(one(grid, Subgraph(0.8, w), s)) for s in range(10)])
        for w in ("breadth", "random", "depth")
    }
    assert reach["breadth"] < reach["random"] < reach["depth"]


@pytest.mark.parametrize(
    ("options", "old", "new"), [({}, 40, 10), ({"add": False}, 40, 0), ({"remove": False}, 50, 10)]
)
def test_edge_perturb_on_a_ring(options, old, new):
    ring = nx.cycle_graph(50)
    edges = edge_set(one(ring, EdgePerturb(0.2, **options)))
    assert (len(edges & edge_set(ring)), len(edges - edge_set(ring))) == (old, new)


def test_added_edges_are_limited_to_non_adjacent_pairs():
    assert one(nx.complete_graph(40), EdgePerturb(0.5)).number_of_edges() == 390
    nearly = nx.complete_graph(40)
    nearly.remove_edge(3, 7)
    assert edge_set(one(nearly, EdgePerturb(0.5))) - edge_set(nearly) == {frozenset((3, 7))}


def test_isolated_nodes_are_kept_unless_sampled():
    graph = nx.union(nx.path_graph(4), nx.empty_graph(range(4, 10)))
    assert [len(one(graph, view)) for view in (NodeDrop(0.3), Subgraph(0.3), EdgePerturb(1), AttrMask(1))] == [
        7,
        7,
        10,
        10,
    ]


def test_small_graphs_are_augmented_on_average():
    graphs = Graphs.from_networkx([nx.path_graph(3)] * 4000)
    assert 1 - NodeDrop(0.1)(graphs, seed=0).kept_nodes.mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("bias", [-2, 0, 1])
def test_degree_bias_is_the_papers_exponent(bias):
    stars = Graphs.from_networkx([nx.star_graph(4)] * 6000)
    hubs = AttrMask(0.2, degree_bias=bias)(stars, seed=1).masked_nodes[::5].mean()
    assert hubs == pytest.approx(4.0**bias / (4.0**bias + 4), abs=0.02)


@given(random_graphs, st.sampled_from(SINGLES + COMBINED), strengths, seeds)
def test_view_graphs_match_the_recorded_edits(originals, augmentation, strength, seed):
    graphs = Graphs.from_networkx(originals)
    view = augmentation.with_strength(strength)(graphs, seed=seed)
    expected = nx.Graph()
    expected.add_nodes_from(np.flatnonzero(view.kept_nodes))
    expected.add_edges_from([*graphs.edges[view.kept_edges], *view.added_edges])
    results = view.graphs.to_networkx()
    found = nx.union_all(
        nx.relabel_nodes(g, lambda n, s=s: n + s) for g, s in zip(results, graphs.node_ptr, strict=False)
    )
    assert set(found) == set(expected) and edge_set(found) == edge_set(expected)
    assert {node for node, features in found.nodes.items() if not features} == set(np.flatnonzero(view.masked_nodes))
    assert found.number_of_edges() == view.graphs.num_edges and not nx.number_of_selfloops(found)
    assert all(results)
    ends = view.graphs.graph_of_node[view.graphs.edges]
    assert (ends == np.arange(len(graphs)).repeat(view.graphs.edge_counts)[:, None]).all()


@given(random_graphs, st.sampled_from([*SINGLES, COMBINED[0]]), strengths, strengths, seeds)
def test_edits_at_a_lower_strength_are_a_subset(originals, augmentation, first, second, seed):
    graphs = Graphs.from_networkx(originals)
    weak, strong = (augmentation.with_strength(value)(graphs, seed=seed) for value in sorted([first, second]))
    assert (weak.kept_nodes >= strong.kept_nodes).all() and (weak.kept_edges >= strong.kept_edges).all()
    assert (weak.masked_nodes <= strong.masked_nodes).all()
    assert set(map(tuple, weak.added_edges)) <= set(map(tuple, strong.added_edges))


@given(random_graphs, st.sampled_from(SINGLES + COMBINED), seeds)
def test_strength_zero_is_the_identity(originals, augmentation, seed):
    assert not any(augmentation.with_strength(0)(Graphs.from_networkx(originals), seed=seed).counts.values())


@given(random_graphs, st.sampled_from(SINGLES[-3:]), strengths, seeds)
def test_subgraph_keeps_at_most_one_partial_component(originals, augmentation, strength, seed):
    views = augmentation.with_strength(strength)(originals, seed=seed).graphs.to_networkx()
    for original, view in zip(originals, views, strict=True):
        whole = list(nx.connected_components(original))
        assert sum(piece not in whole for piece in nx.connected_components(view)) <= 1
        assert edge_set(view) == edge_set(original.subgraph(view))


@pytest.mark.parametrize("augmentation", SINGLES + COMBINED)
def test_memory_is_linear_in_the_node_count(augmentation):
    nodes = np.arange(50_000)
    ring = Graphs.from_edges([50_000], np.column_stack([nodes, np.roll(nodes, 1)]))
    augmentation([nx.cycle_graph(9)], seed=0)
    tracemalloc.start()
    view = augmentation(ring, seed=0).graphs
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and view.num_nodes >= 30_000


def test_one_of_draws_for_each_graph():
    sizes = OneOf(Identity(), NodeDrop(0.5))([nx.path_graph(10)] * 400, seed=0).graphs.sizes
    assert set(sizes) == {5, 10} and np.mean(sizes == 5) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("strength", [-0.1, 1.5, 20, float("nan"), "0.2"])
def test_invalid_strength_is_refused(strength):
    with pytest.raises(ValueError, match="from 0 to 1"):
        NodeDrop(strength)


def test_augmentations_are_immutable_values():
    assert Compose([NodeDrop(1)]) == Compose(NodeDrop(1.0)) != OneOf(NodeDrop(1.0))
    with pytest.raises(FrozenInstanceError):
        NodeDrop().strength = 0.5


def test_custom_augmentation_in_numpy(digits):
    @dataclass(frozen=True)
    class Dim(Augmentation):
        def apply(self, graphs, rng):
            return View.edit(graphs, features={"ink": graphs.node_features["ink"] * (1 - self.strength)})

    view = Compose(NodeDrop(0.3), Dim(0.5))(digits[:4], seed=0)
    np.testing.assert_allclose(view.graphs.node_features["ink"], digits[:4].node_features["ink"][view.kept_nodes] / 2)


def test_custom_augmentation_in_networkx():
    class Rewire(NetworkxAugmentation):
        def edit(self, graph, rng):
            first, second, *_, last = graph
            graph.remove_node(second)
            graph.add_edge(first, last)
            graph.nodes[last].clear()

    view = Rewire()([nx.path_graph("abcd")] * 2)
    assert view.counts == {"removed_nodes": 2, "removed_edges": 4, "added_edges": 2, "masked_nodes": 2}
    assert edge_set(view.graphs.to_networkx()[1]) == {frozenset("cd"), frozenset("ad")}


def test_edits_cannot_empty_or_join_graphs():
    graphs = Graphs.from_networkx([nx.path_graph(3)] * 2)
    assert View.edit(graphs, drop_nodes=range(6)).graphs.sizes.tolist() == [1, 1]
    assert View.edit(graphs, add_edges=[(0, 0), (1, 0), (2, 0), (0, 2)]).added_edges.tolist() == [[0, 2]]
    with pytest.raises(ValueError, match="joins graph 0 to graph 1"):
        View.edit(graphs, add_edges=[(0, 5)])
