from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import AttrMask, Compose, EdgePerturb, Graphs, NodeDrop, SubstituentDrop, View
from graphcl_lab.figures.drawing import render_svg
from graphcl_lab.figures.graph_layout import FULL_LIMITS, HEIGHT, WIDTH, compute_layout
from graphcl_lab.widgets.markup import render_edit_counts


def find_elements(svg, tag, css_class):
    return ElementTree.fromstring(svg).findall(f"{{*}}{tag}[@class='{css_class}']")


@pytest.mark.parametrize("name", ["digits", "chembl", "communities"])
def test_drawing_shows_exactly_the_edits_of_the_view(name):
    graph = lab.load(name)[3]
    view = Compose(NodeDrop(0.2), EdgePerturb(0.2), AttrMask(0.2))(graph, seed=0)
    svg = render_svg(compute_layout(graph), view)
    assert view.counts == {
        "removed_nodes": len(find_elements(svg, "circle", "removed")),
        "removed_edges": find_elements(svg, "path", "removed")[0].get("d").count("M"),
        "added_edges": find_elements(svg, "path", "added")[0].get("d").count("M"),
        "masked_nodes": len(find_elements(svg, "rect", "masked")),
    }
    assert ("<image" in svg, ">O</text>" in svg) == (name == "digits", name == "chembl")


def test_superpixels_are_positioned_on_their_pixels(digits):
    graph = digits[7]
    column, row = (compute_layout(graph).xy / HEIGHT * 8).astype(int).T
    np.testing.assert_allclose(graph.extras["image"][0][row, column] / 255, graph.node_features["ink"], atol=0.01)


@pytest.mark.parametrize(
    "network", [nx.empty_graph(1), nx.empty_graph(9), nx.path_graph(2), nx.cycle_graph(50), nx.star_graph(30)], ids=str
)
def test_degenerate_graphs_fit_the_canvas(network):
    layout = compute_layout(Graphs.from_networkx([network]))
    assert ((layout.xy > 0) & (layout.xy < (WIDTH, HEIGHT))).all() and len(np.unique(layout.xy, axis=0)) == len(network)
    assert render_svg(layout, pickable=True).count("data-pick") == len(network) + network.number_of_edges()


@pytest.mark.parametrize("network", [nx.random_labeled_tree(4000, seed=0), nx.complete_graph(300)], ids=str)
def test_large_graph_is_truncated_to_a_connected_subgraph_with_a_note(network):
    graph = Graphs.from_networkx([network])
    layout = compute_layout(graph)
    subgraph = nx.Graph(graph.edges[layout.edges].tolist())
    assert len(subgraph) == FULL_LIMITS[0] and subgraph.number_of_edges() <= FULL_LIMITS[1]
    assert nx.is_connected(subgraph)
    assert f"Part shown: 250 of {len(network):,} nodes" in render_svg(layout, EdgePerturb()(graph, seed=0))


@pytest.mark.parametrize("kind", ["superpixels", "graphs"])
def test_nodes_are_drawn_at_their_moved_coordinates_and_sized_by_intensity(digits, kind):
    graph = replace(digits[7], info={"kind": kind})
    layout, columns = compute_layout(graph), graph.node_features
    view = View.edit(graph, features={"x": columns["x"] / 2, "ink": columns["ink"] * 1.5})

    def read_circles(svg):
        circles = [item for item in ElementTree.fromstring(svg).findall(".//{*}circle") if item.get("fill")]
        return np.array([[item.get(key) for key in ("cx", "cy", "r")] for item in circles], float).T

    (x, y, radius), (new_x, new_y, new_radius) = map(read_circles, (render_svg(layout), render_svg(layout, view)))
    np.testing.assert_allclose(new_x, np.polyval(np.polyfit(columns["x"], x, 1), columns["x"] / 2), atol=0.2)
    np.testing.assert_allclose([new_y, new_radius], [y, 1.5**0.5 * radius], atol=0.15)
    count = graph.num_nodes
    assert f"{count} nodes moved" in (legend := render_edit_counts(view)) and f"on {count} nodes (×1.50)" in legend


def test_atom_label_follows_the_views_hydrogen_count():
    graph = lab.load(["C1CCCN1C"])
    assert ">NH</text>" in render_svg(compute_layout(graph), SubstituentDrop(1)(graph, seed=0))
