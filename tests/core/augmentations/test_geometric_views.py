import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from graphcl_core import Affine, Compose, GraphCL, Graphs, Intensity, Jitter, NodeDrop, OneOf
from graphcl_core.data import find_coordinates, read_coordinates

SIZES = [1, 7, 12]
POINTS = np.random.default_rng(0).normal(size=(20, 3))


def build_graphs(**features):
    return Graphs.from_edges(
        SIZES, [(node, node + 1) for node in (*range(1, 7), *range(8, 19))], node_features=features
    )


def get_points(graphs):
    return read_coordinates(graphs.node_features)[1]


@pytest.mark.parametrize(
    ("widths", "expected"),
    [
        ({"Y": 1, "ink": 1, "X": 1}, ["X", "Y"]),
        ({"z": 1, "y": 1, "x": 1}, ["x", "y", "z"]),
        ({"x": 1, "pos": 3}, ["pos"]),
        ({"x": 2, "y": 1}, []),
        ({"x": 1, "z": 1, "position": 1}, []),
    ],
)
def test_find_coordinates(widths, expected):
    assert find_coordinates(widths) == expected


@given(st.integers(0, 99), st.floats(0, 1), st.sampled_from([2, 3]))
def test_affine_is_one_bounded_map_for_each_graph(seed, strength, axis_count):
    graphs = build_graphs(pos=POINTS[:, :axis_count])
    moved = get_points(Affine(strength)(graphs, seed).graphs)
    for rows in (slice(1, 8), slice(8, 20)):
        inputs = np.column_stack([get_points(graphs)[rows], np.ones(rows.stop - rows.start)])
        matrix = np.linalg.lstsq(inputs, moved[rows])[0]
        np.testing.assert_allclose(inputs @ matrix, moved[rows], atol=1e-4)
        assert np.abs(matrix[:-1] - np.eye(axis_count)).max() <= strength + 1e-4


@pytest.mark.parametrize("view", [Affine, Jitter])
def test_moves_are_linear_in_strength_and_follow_the_unit_and_origin(view):
    graphs, shifted = build_graphs(pos=POINTS, ink=POINTS[:, 0]), build_graphs(pos=100 * POINTS + 50)
    none, half, full = (get_points(view(strength)(graphs, 1).graphs) - get_points(graphs) for strength in (0, 0.2, 0.4))
    assert not none.any() and full[1:].all()
    np.testing.assert_allclose(2 * half, full, atol=1e-5)
    np.testing.assert_allclose(get_points(view(0.4)(shifted, 1).graphs) - get_points(shifted), 100 * full, atol=1e-2)
    np.testing.assert_array_equal(view()(graphs, 1).graphs.node_features["ink"], graphs.node_features["ink"])


def test_jitter_is_relative_to_the_spacing_of_a_grid():
    grid = 3.0 * np.indices((40, 40)).reshape(2, -1).T
    graphs = Graphs.from_edges([1600], [(0, 1)], node_features={"pos": grid})
    assert (get_points(Jitter(0.1)(graphs, 0).graphs) - grid).std() == pytest.approx(0.3, rel=0.05)


@given(st.integers(0, 99), st.floats(0, 0.9))
def test_intensity_keeps_coordinates_signs_and_zeros(seed, strength):
    graphs = build_graphs(x=POINTS[:, 0], y=POINTS[:, 1], ink=POINTS[:, 2] * (np.arange(20) % 3))
    changed, ink = Intensity(strength)(graphs, seed).graphs, graphs.node_features["ink"]
    np.testing.assert_array_equal(get_points(changed), get_points(graphs))
    np.testing.assert_array_equal(np.sign(changed.node_features["ink"]), np.sign(ink))
    assert np.abs(changed.node_features["ink"]).max() <= np.abs(ink).max() * (1 + strength) ** 2 + 1e-5
    assert strength or np.array_equal(changed.node_features["ink"], ink)


def test_a_masked_node_stays_masked_and_moves_no_other():
    points = np.where(np.arange(20)[:, None] == 3, np.nan, POINTS)
    view = Compose(Affine(), Jitter(), Intensity())(build_graphs(pos=points, ink=points[:, 0]), 0)
    assert np.flatnonzero(np.isnan(get_points(view.graphs)).any(1)).tolist() == [3]
    assert np.flatnonzero(np.isnan(view.graphs.node_features["ink"])).tolist() == [3]


def test_integer_coordinates_train():
    graphs = build_graphs(x=np.arange(20) % 4, y=np.arange(20) // 4)
    views = (Compose(NodeDrop(), Affine()), OneOf(Jitter(), NodeDrop()))
    model = GraphCL(views, encoder="directional", width=4, epochs=2, device="cpu").fit(graphs)
    assert np.isfinite(model.transform(graphs)).all() and get_points(views[0](graphs, 0).graphs).std() > 0.5


@pytest.mark.parametrize("settings", [{"views": (Affine(), Jitter())}, {"encoder": "directional"}])
def test_graphs_without_coordinates_are_refused(settings):
    with pytest.raises(ValueError, match="named x and y"):
        GraphCL(epochs=1, **settings).fit(build_graphs(ink=POINTS[:, 0]))


def test_pyg_positions_are_read_and_transformed():
    data = Data(torch.rand(20, 1), torch.tensor([[0, 1], [1, 0]]), pos=torch.tensor(POINTS, dtype=torch.float32))
    np.testing.assert_array_equal(get_points(Graphs.from_pyg([data])), data.pos)
    result = Affine().to_pyg()(data)
    assert torch.equal(result.x, data.x) and result.pos.shape == (20, 3) and (result.pos != data.pos).all()
