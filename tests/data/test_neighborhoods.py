import networkx as nx
import numpy as np
import pytest

from graphcl_core import AttrMask, Compose, EdgePerturb, FeatureMask, Graphs, NodeDrop, Nodes, node_loader
from graphcl_lab.data.neighborhoods import HOP_LIMITS, Neighborhood
from graphcl_lab.figures.graph_layout import HEIGHT, WIDTH, create_layout_cache


def build_nodes(network, directed=False):
    rng, count = np.random.default_rng(0), len(network)
    edges = rng.permuted(list(network.edges), axis=1)
    features = {"words": rng.random((count, 3))}
    return Nodes.from_graphs(
        Graphs.from_edges([count], edges, weights=rng.random(len(edges)), directed=directed, node_features=features)
    )


def list_named_edges(graph):
    return dict(zip(map(tuple, graph.node_names[graph.edges].tolist()), graph.edge_weights.tolist(), strict=True))


def test_neighborhood_is_the_two_hop_ego_graph():
    network = nx.gnm_random_graph(60, 70, seed=0)
    get_layout = create_layout_cache(build_nodes(network))
    for node in network:
        layout, expected = get_layout(node), nx.ego_graph(network, node, 2)
        assert layout.graph.node_names.tolist() == sorted(expected) and layout.truncation_note is None
        assert layout.graph.num_edges == expected.number_of_edges() and layout.graph.names.tolist() == [str(node)]
        assert layout.xy[layout.neighborhood.center].tolist() == [WIDTH / 2, HEIGHT / 2]
        assert len(np.unique(layout.xy.round(), axis=0)) == len(expected)


def test_neighborhood_of_a_hub_is_limited_and_says_so():
    layout = create_layout_cache(build_nodes(nx.balanced_tree(50, 2)))(0)
    assert layout.graph.num_nodes == 1 + sum(HOP_LIMITS) and "Part shown" in layout.truncation_note


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_restricted_view_is_the_subgraph_of_the_whole_view(monkeypatch, is_sampled, directed):
    monkeypatch.setattr(node_loader, "MAX_WHOLE_NODES", 10 if is_sampled else 10_000)
    neighborhood = Neighborhood.from_item(build_nodes(nx.barabasi_albert_graph(3000, 2, seed=0), directed), 3)
    context = neighborhood.in_batch.graph
    assert (context.num_nodes < 3000) == is_sampled
    view = Compose(NodeDrop(0.2), EdgePerturb(0.5, add=False), FeatureMask(0.4), AttrMask(0.2))(context, seed=0)
    whole, part, names = view.graphs, neighborhood.restrict(view).graphs, set(neighborhood.node_ids)
    assert list_named_edges(part) == {edge: w for edge, w in list_named_edges(whole).items() if {*edge} <= names}
    expected = whole.node_features["words"][np.isin(whole.node_names, neighborhood.node_ids)]
    np.testing.assert_array_equal(part.node_features["words"], expected)
