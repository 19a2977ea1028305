import networkx as nx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphcl_lab as lab
from graphcl_core import Graphs
from graphcl_lab.data import ego_graphs, limits


@given(
    st.integers(0, 10**6),
    st.integers(1, 3),
    st.sampled_from([2, 3, 6, 100]),
    st.sampled_from([0.05, 0.2, 0.9]),
    st.booleans(),
)
def test_ego_graphs_match_networkx(seed, hops, size, density, directed):
    graph = nx.gnp_random_graph(20, density, seed, directed)
    graph.add_edges_from([(0, 1), (1, 2)])
    for u, v, attributes in graph.edges(data=True):
        attributes |= {"weight": u * v - 7.5, "length": 20 * u + v + 0.5}
    graphs = lab.load(graph, ego=hops, ego_size=size)
    assert graphs.names.tolist() == [str(node) for node in graph] and graphs.directed == directed
    for center, actual in zip(graph, graphs.to_networkx(), strict=True):
        distances = nx.single_source_shortest_path_length(graph.to_undirected(as_view=True), center, hops)
        assert dict(actual.nodes(data="hops from centre")) == {node: distances[node] for node in actual}
        assert sorted(distances[node] for node in actual) == sorted(distances.values())[:size]
        assert actual.adj == graph.subgraph(actual).adj


def test_excessive_ego_graphs_are_rejected_from_a_sample(monkeypatch):
    center_counts, expand = [], ego_graphs._expand_neighborhoods
    monkeypatch.setitem(limits.LIMITS, "nodes", 100_000)
    monkeypatch.setattr(
        ego_graphs, "_expand_neighborhoods", lambda *args: center_counts.append(len(args[2])) or expand(*args)
    )
    star = Graphs.from_edges([5001], [(0, leaf) for leaf in range(1, 5001)])
    with pytest.raises(ValueError, match="limit of 100,000 nodes"):
        lab.load(star, ego=2, ego_size=21)
    assert center_counts == [200] and lab.load(star, ego=2, ego_size=19).num_nodes == 19 * 5001


def test_ego_graphs_are_invariant_to_edge_order():
    edges = nx.to_pandas_edgelist(nx.barabasi_albert_graph(60, 4, seed=0))
    original, shuffled = (
        {graph.name: set(graph) for graph in lab.load(table, ego=2, ego_size=6).to_networkx()}
        for table in (edges, edges.sample(frac=1, random_state=0))
    )
    assert original == shuffled


def test_ego_size_limits_the_graphs_of_a_hubs_neighbors():
    star = Graphs.from_edges([50_001], [(0, leaf) for leaf in range(1, 50_001)])
    assert set(lab.load(star, ego=2, ego_size=8).sizes) == {8}


def test_label_and_its_copies_are_excluded_from_features():
    graph = nx.karate_club_graph()
    for node, attributes in graph.nodes.items():
        attributes |= {"club code": int(attributes["club"] == "Officer"), "height": 1.5 + node / 100}
    graphs = lab.load(graph, ego=1, label="club")
    assert list(graphs.node_features.arrays) == ["height", "hops from centre"]
    assert graphs.labels.tolist() == [club for _, club in graph.nodes(data="club")]
    with pytest.raises(ValueError, match="both the label and a feature"):
        lab.load(graph, ego=1, label="club", features=["Club"])


def test_node_labels_are_read_from_a_table_or_from_pyg():
    labels = pd.DataFrame({"node": [2, 0], "label": ["x", "y"]})
    assert lab.load(nx.path_graph(3), ego=1, labels=labels).labels.tolist() == ["y", None, "x"]
    from torch_geometric.datasets import KarateClub

    graphs = lab.load(KarateClub(), ego=1)
    assert graphs.labels.tolist() == KarateClub()[0].y.tolist() and graphs.node_features["x"].shape[1] == 34


def test_graph_level_training_on_a_single_graph_suggests_ego(write_file, run_cli):
    result = run_cli("train", "--level", "graph", write_file("a.csv", "source,target\na,b\nb,c\n"))
    assert result.exit_code == 1 and "--ego" in result.stderr


def test_cora_has_the_expected_counts(real_data):
    network, graphs = lab.load(real_data / "cora"), lab.load("cora", ego=1)
    assert (network.num_nodes, network.num_edges, len(graphs), len(set(graphs.labels))) == (2708, 5278, 2708, 7)
    words, _ = graphs.node_features.arrays.values()
    assert words.shape[1] == 1433
