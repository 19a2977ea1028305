import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_core import Graphs
from graphcl_lab.data.labels import select_labels
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.read_result import ReadLog


def select(**columns):
    return select_labels(pd.DataFrame(columns), ReaderOptions(), ReadLog())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12%", "7.5 %", "-", "100%"], [12, 7.5, np.nan, 100]),
        (["12 nM", "3nM", "0.5 µM", "2 uM", "1 nM"], [12, 3, 500, 2000, 1]),
        (["1.5 furlongs", "3 furlongs", "7 furlongs"], [1.5, 3, 7]),
        (["Active", "-", "None", "n/a", "Inactive", "-"], ["Active", None, None, None, "Inactive", None]),
        (["+", "-", "++", "+"], ["+", "-", "++", "+"]),
        (["None", "Mild", "Severe", "-", "Mild"], ["None", "Mild", "Severe", None, "Mild"]),
        (["None", "Toxic", "None"], ["None", "Toxic", "None"]),
        (["1a", "2b", "1a", "3a"], ["1a", "2b", "1a", "3a"]),
    ],
)
def test_units_and_placeholders_are_parsed(cells, expected):
    np.testing.assert_equal(select(outcome=cells).values.tolist(), expected)


@pytest.mark.parametrize("cells", [["12 nM", "3 mg/L"], ["12%", "0.5"]])
def test_mixed_units_are_refused(cells):
    with pytest.raises(ValueError, match=r"mixes units: .* in row 0, .* in row 1"):
        select(label=cells)


def test_only_a_lone_group_column_with_few_values_is_the_label():
    groups = ["patient", "control"] * 3
    assert select(Group=groups, subject=list("aabbcc")).columns == ["Group"]
    assert select(Group=groups, outcome=list("aaabbb")).columns == ["outcome"]
    assert select(group=list("aabbccddeeff")).values is select(patient=groups).values is None


@pytest.mark.parametrize("name", ["Split", "set", "fold", "Subject_ID", "patient", "participantId", "group"])
@pytest.mark.parametrize("owner", ["table", "graph", "node", "edge"])
def test_grouping_columns_become_extras(name, owner):
    paths, values = [nx.path_graph(3) for _ in range(4)], list("aabb")
    table = pd.DataFrame({"graph": range(4), "outcome": list("xyxy")} | ({name: values} if owner == "table" else {}))
    for graph, value in zip(paths, values, strict=True):
        if owner == "graph":
            graph.graph[name] = value
        elif owner != "table":
            getattr(nx, f"set_{owner}_attributes")(graph, value, name)
    graphs = lab.load(paths, labels=table)
    assert graphs.extras[name].tolist() == values and graphs.info["label_names"] == ["outcome"]
    assert name not in graphs.node_features.arrays | graphs.edge_features.arrays


def test_grouping_columns_of_nodes_are_not_features_of_ego_graphs():
    graph = nx.path_graph(4)
    for node, attributes in graph.nodes.items():
        attributes |= {"subject": "aabb"[node], "outcome": "xyxy"[node]}
    graphs = lab.load(graph, ego=1)
    assert graphs.extras["subject"].tolist() == list("aabb") and "subject" not in graphs.node_features.arrays


def test_labels_keep_their_name():
    paths = [nx.path_graph(2), nx.path_graph(3)]
    for index in ([0, 1], ["0", "1"]):
        assert lab.load(paths, labels=pd.Series([5, 6], index, name="plate")).info["label_names"] == ["plate"]
    for graph in paths:
        graph.graph |= {"plate": len(graph), "subject": "a"}
    graphs = Graphs.from_networkx(paths, labels="plate")
    assert graphs.info["label_names"] == ["plate"] and graphs.extras["subject"].tolist() == ["a", "a"]
