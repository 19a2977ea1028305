import re
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest

from graphcl_core import EdgePerturb, Graphs, View, WeightNoise
from graphcl_lab.figures.drawing import render_svg
from graphcl_lab.figures.graph_layout import HEIGHT, WIDTH, compute_layout, create_layout_cache

WEIGHTS = {(0, 1): 1.0, (1, 0): 3.0, (1, 2): -3.0, (2, 3): 0.2}


def build_graph(weights):
    return Graphs.from_edges([4], list(weights), weights=list(weights.values()), directed=True)


def parse_edges(layout, view=None):
    """Return the class, width and control point of each drawn edge, by the nodes nearest to its ends."""
    edges = {}
    for group in ElementTree.fromstring(render_svg(layout, view)).findall("{*}g"):
        for path in group.findall("{*}path[@stroke-width]"):
            for points in np.array(re.findall(r"-?[\d.]+", path.get("d")), float).reshape(-1, 3, 2):
                ends = tuple(np.linalg.norm(layout.xy - point, axis=1).argmin() for point in points[::2])
                edges[ends] = (group.get("class"), float(path.get("stroke-width")), tuple(points[1]))
    return edges


def test_edges_show_direction_magnitude_and_sign():
    layout = compute_layout(build_graph(WEIGHTS))
    edges, svg = parse_edges(layout), ElementTree.fromstring(render_svg(layout))
    assert {pair: edge[0] for pair, edge in edges.items()} == dict.fromkeys(WEIGHTS, "kept") | {(1, 2): "kept negative"}
    assert edges[2, 3][1] < edges[0, 1][1] < edges[1, 0][1] == edges[1, 2][1]
    assert edges[0, 1][2] != edges[1, 0][2]
    assert [group.get("class") for group in svg.findall("{*}g[@stroke-dasharray]")] == ["kept negative"]
    tips = [
        tip
        for path in svg.findall(".//{*}path[@class='arrows']")
        for tip in re.findall(r"M(\S+) (\S+?)L", path.get("d"))
    ]
    targets = [np.linalg.norm(layout.xy - tip, axis=1).argmin() for tip in np.array(tips, float)]
    assert sorted(targets) == sorted(target for _, target in WEIGHTS)


def test_view_shows_new_weights_and_added_edges():
    graph = build_graph(WEIGHTS)
    layout = compute_layout(graph)
    edges = parse_edges(layout, View.edit(graph, weights=[3, 3, -3, 0.2], drop_edges=[3], add_edges=[(3, 0)]))
    assert edges[0, 1][1] == edges[1, 0][1] and edges[2, 3][0] == "removed" and edges[3, 0][0].startswith("added")


def test_graphs_of_one_set_share_a_weight_scale():
    graphs = Graphs.concat(
        [build_graph({pair: factor * weight for pair, weight in WEIGHTS.items()}) for factor in (1, 4)]
    )
    weak, strong = (parse_edges(create_layout_cache(graphs)(index))[1, 0][1] for index in (0, 1))
    assert strong > 2 * weak


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.DiGraph])
def test_dense_signed_graph_is_drawn_with_its_strongest_edges(graph_type):
    graph = Graphs.from_networkx(
        [nx.from_numpy_array(np.random.default_rng(0).normal(size=(60, 60)), create_using=graph_type)]
    )
    layout = compute_layout(graph)
    assert len(layout.nodes) == 60 and len(layout.edges) == 240
    assert np.isin(np.argsort(-np.abs(graph.edge_weights))[:180], layout.edges).all()
    assert ((layout.xy > 0) & (layout.xy < (WIDTH, HEIGHT))).all()
    for augmentation in (WeightNoise(), EdgePerturb()):
        assert "strongest first" in render_svg(layout, augmentation(graph, seed=0), pickable=True)
