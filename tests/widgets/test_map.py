"""The map's lasso, gallery and table, at graph and node level."""

import json
import re
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_lab.figures import embedding as embedding_figure
from graphcl_lab.widgets import embedding_map as map_module
from graphcl_lab.widgets.components import Panel, Plot


@pytest.fixture
def find_plot(list_widgets):
    return lambda root: next(item for item in list_widgets(root) if isinstance(item, Plot))


@pytest.fixture
def list_gallery_indices(list_widgets):
    def list_indices(root):
        panels = (item for item in list_widgets(root.wait()) if isinstance(item, Panel))
        html = next(panel.html for panel in panels if "gcl-selected" in panel._dom_classes)
        return [int(index) for index in re.findall(r'data-pick="(\d+)"', html)]

    return list_indices


def send_lasso(plot, indices, extend=False, polygon=None, hidden=()):
    lasso = {"indices": indices, "extend": extend, "polygon": polygon, "hidden": hidden}
    plot._handle_custom_msg({"event": "select", "value": lasso}, [])


def test_lasso_replaces_or_extends_the_selection_and_the_gallery_pages_through_it(
    create_instrument, find_control, find_plot, list_gallery_indices, small
):
    embedding_map = create_instrument("EmbeddingMap", small, recipe="basic").wait()
    send_lasso(find_plot(embedding_map), [100, 101])
    send_lasso(find_plot(embedding_map), list(range(30)))
    send_lasso(find_plot(embedding_map), list(range(25, 45)), extend=True)
    displayed = list_gallery_indices(embedding_map)
    while not (button := find_control(embedding_map, "Next")).disabled:
        button.click()
        displayed += list_gallery_indices(embedding_map)
    assert displayed == list(embedding_map.selection) == list(range(45)) and embedding_map.page == 3
    embedding_map.selection = [7]
    assert list_gallery_indices(embedding_map) == [7] and embedding_map.error is None
    with pytest.raises(ValueError, match="page must be an integer from 1 to 1"):
        embedding_map.page = 2


def test_selection_table_has_the_displayed_coordinates_and_escapes_formulas(create_instrument, small, tmp_path):
    names, notes = np.array([f"=cmd|{index}" for index in range(120)], object), np.full(120, "@SUM(A1)", object)
    graphs = replace(small, names=names, extras={"name": notes, "+x": notes})
    embedding_map = create_instrument("EmbeddingMap", graphs, recipe="basic", selection=[3, 90]).wait()
    embedding_map.save_selection(tmp_path / "selection.csv")
    table = pd.read_csv(tmp_path / "selection.csv")
    assert table["name"].tolist() == ["'=cmd|3", "'=cmd|90"] and table["index"].tolist() == [3, 90]
    assert {*table["column: name"], *table["'+x"]} == {"'@SUM(A1)"}
    assert table["label"].tolist() == small.labels[[3, 90]].tolist()
    np.testing.assert_allclose(table[["pca_1", "pca_2"]], embedding_map.projection.points[[3, 90]], rtol=1e-6)


def test_sampled_map_says_so_and_its_lasso_selects_undrawn_points_of_visible_classes(
    create_instrument, find_plot, small, monkeypatch
):
    for module in (embedding_figure, map_module):
        monkeypatch.setattr(module, "MAX_DRAWN_POINTS", 40)
    embedding_map = create_instrument("EmbeddingMap", small, recipe="basic").wait()
    assert "A random 40 of the 120 graphs are drawn" in embedding_map.to_html(include_plotlyjs=False)
    traces = embedding_figure.plot_embedding_map(embedding_map.projection, small.labels, "label").data
    is_expected = (embedding_map.projection.points[:, 0] > 0) & (small.labels != 0)
    drawn = [int(index) for trace in traces for index in trace.customdata]
    polygon = {"x": [0, 99, 99, 0], "y": [-99, -99, 99, 99]}
    send_lasso(find_plot(embedding_map), [i for i in drawn if is_expected[i]], False, polygon, [traces[0].uid])
    assert len(drawn) == 40 and embedding_map.selection == tuple(np.flatnonzero(is_expected))


def test_map_of_one_molecule_says_that_it_needs_several(create_instrument):
    embedding_map = create_instrument("EmbeddingMap", lab.load(["CO"])).wait()
    assert embedding_map.error is None and "needs several graphs" in embedding_map.to_html(include_plotlyjs=False)


def test_map_of_one_graph_displays_nodes_and_the_chosen_nodes_edges(
    create_instrument, find_control, find_plot, list_gallery_indices
):
    network = nx.karate_club_graph()
    embedding_map = create_instrument("EmbeddingMap", network, index=5, selection=[0, 33]).wait()
    assert embedding_map.error is None and embedding_map.projection.points.shape == (34, 2)
    assert embedding_map.columns["degree"].tolist() == [degree for _, degree in network.degree]
    assert map_module._list_adjacent_items(embedding_map.graphs, 5).tolist() == sorted(network[5])
    assert {"Its edges", "Chosen node"} <= {
        trace["name"] for trace in json.loads(find_plot(embedding_map).spec)["data"]
    }
    assert find_control(embedding_map, "Node").value == 5 and list_gallery_indices(embedding_map) == [0, 33]
    page = embedding_map.to_html(include_plotlyjs=False)
    assert "2 nodes selected" in page and "Under both views" in page
