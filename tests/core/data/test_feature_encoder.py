import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core import GraphCL, Graphs
from graphcl_core.data import Columns, FeatureEncoder


def fit_encode(**features):
    columns = Columns.of(len(next(iter(features.values()))), features)
    return FeatureEncoder.fit(columns).encode(columns)


@given(st.sampled_from([1e-6, 0.1, 1e6]), st.sampled_from([0, 32]), st.integers(2, 30), st.integers(0, 99))
def test_encoding_is_invariant_to_unit_and_origin(factor, offset, distinct_count, seed):
    rng = np.random.default_rng(seed)
    values = rng.permutation(np.linspace(0.2, 0.8, distinct_count).repeat(3))
    np.testing.assert_allclose(fit_encode(a=(values + offset) * factor), fit_encode(a=values), atol=1e-3)


def test_constants_and_indicator_columns_stay_one_and_zero():
    assert fit_encode(a=np.array([[5.0, 0, 0], [5, 1, 0], [5, 0, 0]])).tolist() == [[1, 0, 0], [1, 1, 0], [1, 0, 0]]


def test_a_missing_number_differs_from_the_mean():
    assert len(np.unique(fit_encode(a=[1.0, 2.0, 3.0, None]), axis=0)) == 4


@pytest.mark.parametrize("ages", [range(20, 80, 2), (2, 4, 6)])
def test_unseen_integers_keep_their_order(ages):
    encoding = FeatureEncoder.fit(Columns.of(len(ages), {"age": list(ages)}))
    assert (
        np.diff(
            encoding.encode(Columns.of(3, {"age": [31, 79, 1001]}))[:, encoding.width - 1 - len(encoding.indicators)]
        )
        > 0
    ).all()


def test_many_integer_types_are_categories():
    assert np.array_equal(fit_encode(type=np.arange(257)), np.eye(257))


def test_an_attribute_that_one_node_lacks_is_kept():
    graphs = [nx.path_graph(4) for _ in range(3)]
    for index, graph in enumerate(graphs):
        nx.set_node_attributes(graph, dict.fromkeys(range(index == 0, 4), index / 2), "mass")
    assert np.isnan(Graphs.of(graphs).node_features["mass"]).sum() == 1
    assert len(np.unique(GraphCL(epochs=0).fit_transform(graphs), axis=0)) == 3


def test_an_unseen_number_is_interpolated_between_the_slots_of_its_neighbors():
    encoding = FeatureEncoder.fit(Columns.of(3, {"dose": [2, 4, 8]}))
    slots = encoding.encode(Columns.of(4, {"dose": [4, 5, 100, None]}))[:, :3]
    assert slots.tolist() == [[0, 1, 0], [0, 0.75, 0.25], [0, 0, 1], [0, 0, 0]]


def test_booleans_are_encoded_as_zero_and_one():
    assert np.array_equal(fit_encode(a=[True, False, None]), fit_encode(a=[1, 0, None]))
