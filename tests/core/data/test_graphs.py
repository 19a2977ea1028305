import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from graphcl_core import Graphs
from graphcl_core.data import Columns, FeatureEncoder


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=30))
def test_self_loops_and_duplicates_are_dropped_and_counted(rows):
    graphs = Graphs.from_edges([7], np.array(rows, int), edge_features={"row": np.arange(len(rows), dtype=float)})
    without_loops = [row for row in rows if row[0] != row[1]]
    assert graphs.edges.tolist() == sorted(map(list, {tuple(sorted(row)) for row in without_loops}))
    assert graphs.info == {
        "self_loops": len(rows) - len(without_loops),
        "repeated_edges": len(without_loops) - len(set(without_loops)),
    }
    assert [sorted(rows[int(row)]) for row in graphs.edge_features["row"]] == graphs.edges.tolist()


def test_networkx_round_trip_keeps_names_and_features():
    graph = nx.Graph([("a", (1, 2)), ((1, 2), 7)], name="odd")
    for index, attributes in enumerate(graph.nodes.values()):
        attributes.update(element="CNO"[index], mass=index / 2, place=[0.5, index])
    restored = Graphs.from_networkx([graph]).to_networkx()[0]
    assert nx.utils.graphs_equal(restored, graph)


def test_pyg_round_trip():
    data = Data(x=torch.tensor([[5.0, 0], [0, -3]]), edge_index=torch.tensor([[0, 1], [1, 0]]), y=torch.tensor([4]))
    restored = Graphs.from_pyg([data, data]).to_pyg()[1]
    assert restored.x.equal(data.x) and restored.edge_index.equal(data.edge_index) and restored.y.equal(data.y)


@pytest.mark.parametrize("index", [2, -1, slice(1, 4), slice(None, None, -2), [3, 3, 0], np.arange(5) % 2 == 0])
def test_selection_matches_numpy(index):
    graphs = Graphs.from_networkx([nx.path_graph(n) for n in range(1, 6)], labels=list("abcde"), names=range(5))
    selected, positions = graphs[index], np.atleast_1d(np.arange(5)[index])
    assert selected.labels.tolist() == ["abcde"[i] for i in positions] and list(selected.names) == list(
        map(str, positions)
    )
    assert [list(g.edges) for g in selected.to_networkx()] == [list(nx.path_graph(i + 1).edges) for i in positions]


def test_a_missing_text_label_is_not_a_class():
    labels = Graphs.from_networkx([nx.path_graph(2)] * 3, labels=["a", float("nan"), None]).labels
    assert [isinstance(label, str) for label in labels] == [True, False, False]


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ([], {}, "no graphs"),
        ([nx.path_graph(2), nx.Graph()], {}, "Graph 1 .* has no nodes"),
        ([nx.path_graph(2)], {"labels": [1, 2]}, "1 graphs but 2 labels"),
        ([nx.path_graph(2)], {"features": "colour"}, "No node has the attribute 'colour'"),
        (["CCO"], {}, "got str"),
    ],
)
def test_invalid_input_is_refused(graphs, options, message):
    with pytest.raises(ValueError, match=message):
        Graphs.from_networkx(graphs, **options)


def test_feature_encoder_handles_unseen_data():
    encoding = FeatureEncoder.fit(
        Columns.of(3, {"element": ["C", "N", "O"], "charge": [0, 1, 0], "mass": [10.0, 20, 30]})
    )
    other = Columns.of(2, {"mass": [20, None], "element": ["O", "S"], "charge": [1.0, np.nan]})
    assert encoding.encode(other).tolist() == [[0, 1, 0, 0, 1, 1, 0], [0] * 7]
    with pytest.raises(ValueError, match="trained on features"):
        encoding.encode(Columns.of(1, {"element": ["C"]}))


def test_pyg_edges_in_a_sparse_matrix_are_not_lost_silently():
    from torch_geometric.transforms import ToSparseTensor

    graphs = Graphs.from_networkx([nx.path_graph(3)] * 2).to_pyg()
    with pytest.raises(ValueError, match="adj_t"):
        Graphs.from_pyg(map(ToSparseTensor(), graphs))
    assert Graphs.from_pyg(map(ToSparseTensor(remove_edge_index=False), graphs)).num_edges == 4
