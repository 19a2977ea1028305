import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs
from graphcl_core.data import CONSTANT, FeatureEncoder


def build_paths(**attributes):
    """Each attribute has a list of node values for each graph."""
    graphs = [nx.path_graph(len(values)) for values in next(iter(attributes.values()))]
    for name, value_lists in attributes.items():
        for graph, values in zip(graphs, value_lists, strict=True):
            nx.set_node_attributes(graph, dict(enumerate(values)), name)
    return graphs


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("label", ["CNO", "OSC", "NCS"], True),
        ("label", [[2, 0, 1], [1, 0, 2]], True),
        ("label", ["abc", "def"], False),
        ("label", ["012", "012"], False),
        ("value", [[0, 1, 2], [0, 1, 2]], False),
        ("value", [[0.5, 1, 2], [3, 1, 2]], True),
        ("user_id", [[5, 6, 7], [7, 5, 6]], False),
        ("residue_name", ["AAG", "GGA"], True),
        ("Subject", ["aaa", "bbb"], False),
        ("group", ["aab", "abb"], True),
    ],
)
def test_core_and_lab_agree_on_identifiers(name, values, is_feature):
    paths = build_paths(**{name: values})
    for graphs in (Graphs.from_networkx(paths), lab.load(paths)):
        assert list(graphs.node_features.arrays) == [name if is_feature else CONSTANT]


@pytest.mark.parametrize("factor", [1e-6, 0.1, 1000])
@pytest.mark.parametrize("read", [lab.load, Graphs.from_networkx])
def test_encoding_is_invariant_to_the_unit_of_integers(read, factor):
    def encode(values):
        columns = read(build_paths(dose=values.tolist())).node_features
        return FeatureEncoder.fit(columns).encode(columns)

    values = np.array([[2, 8, 5], [8, 8, 2]])
    np.testing.assert_allclose(encode(values * factor), encode(values), atol=1e-5)


def test_an_attribute_that_is_constant_in_each_graph_is_a_feature_if_the_label_is_elsewhere():
    graphs = lab.load(build_paths(age=[[age] * 3 for age in range(2, 20, 2)]), labels=[0, 1, 1] * 3)
    unseen = build_paths(age=[[31] * 3, [79] * 3, [1001] * 3])
    assert len(np.unique(lab.embed(unseen, run=GraphCL(epochs=0).fit(graphs)).vectors, axis=0)) == 3


def test_constant_attributes_do_not_hide_the_structure(write_file):
    (path,) = build_paths(charge=[[0, 0, 0]])
    assert "log degree" in lab.load(write_file("a.gml", "\n".join(nx.generate_gml(path)))).node_features.arrays
    columns = lab.load([path]).node_features
    assert FeatureEncoder.fit(columns).encode(columns).all()


def test_categories_that_differ_in_letter_case_are_distinct_and_reported():
    graphs = lab.load(build_paths(color=[["Red", "red", "blue"], ["red", "red", "blue"]]))
    assert graphs.node_features.categories["color"] == ("Red", "blue", "red")
    assert any("letter case" in note and "color" in note for note in graphs.info["notes"])


CLASSES = np.arange(400) % 4
NOISE = np.random.default_rng(0).normal(size=400)


def corrupt(values, count):
    return np.concatenate([np.roll(values[: count + 1], 1, axis=0), values[count + 1 :]])


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (CLASSES, corrupt(CLASSES, 1)),
        (CLASSES, corrupt(np.array(list("wxyz"))[CLASSES], 4)),
        (CLASSES, corrupt(100.5 - CLASSES, 1)),
        (CLASSES, corrupt(np.eye(4)[CLASSES], 1)),
        (CLASSES, CLASSES == 2),
        (CLASSES % 2, CLASSES),
        (NOISE, corrupt(1000 * NOISE, 1)),
    ],
)
def test_an_attribute_that_determines_the_label_is_refused_until_features_are_named(labels, values):
    network = build_paths(team=[labels.tolist()], hint=[values.tolist()], height=[NOISE[::-1].tolist()])
    with pytest.raises(ValueError, match=r"'hint' determines the label.*--features height$"):
        lab.load(network, ego=1, label="team")
    assert "hint" in lab.load(network, ego=1, label="team", features="hint").node_features.arrays


@pytest.mark.parametrize(
    ("labels", "values"),
    [(CLASSES, corrupt(CLASSES, 60)), (CLASSES, CLASSES + NOISE / 20), (NOISE, NOISE + NOISE[::-1] / 2)],
)
def test_an_informative_attribute_is_a_feature(labels, values):
    network = build_paths(team=[labels.tolist()], hint=[values.tolist()])
    assert "hint" in lab.load(network, ego=1, label="team").node_features.arrays


def test_a_graph_label_that_nearly_all_nodes_repeat_is_not_a_feature():
    hints = [[label] * 10 for label in "ab" * 10]
    hints[0][0] = "b"
    assert list(lab.load(build_paths(hint=hints), labels=[0, 1] * 10).node_features.arrays) == [CONSTANT]


def test_an_ambiguous_number_is_refused_until_its_separator_is_given():
    paths = build_paths(income=[["1,200", "31", "45"]])
    with pytest.raises(ValueError, match="--decimal"):
        lab.load(paths)
    assert lab.load(paths, decimal="point").node_features["income"].tolist() == [1200, 31, 45]
