"""Map, Pairs and Compare in the served dashboard. The tests share one page."""

import re
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from driver import BrowserTab, Server
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.slow]
FILLED_CELL_COUNT = "plot.layout.annotations.filter((note) => note.text != '·').length"
COUNT_OVERLAPS = """(plot) => {
    const boxes = [...plot.querySelectorAll('.annotation-text')].map((text) => text.getBoundingClientRect());
    const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return boxes.flatMap((a, index) => boxes.slice(0, index).filter((b) => overlap(a, b))).length;
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("result_panels"), np.random.default_rng(0)
    edges = [
        (f"=g{graph}", source, target, rng.random() + 0.2 * (graph % 2), "ab"[graph % 2])
        for graph in range(120)
        for source, target in nx.gnm_random_graph(9, 16, seed=graph, directed=True).edges
    ]
    columns = ["graph", "source", "target", "weight", "label"]
    pd.DataFrame(edges, columns=columns).to_csv(directory / "flows.csv", index=False)
    network = nx.planted_partition_graph(3, 40, 0.2, 0.02, seed=0)
    network.graph.clear()
    for attributes in network.nodes.values():
        attributes["label"] = f"block {attributes.pop('block')}"
    nx.write_graphml(network, directory / "network.graphml")
    with Server(directory, "dashboard", "flows.csv", "--directed", LOKY_MAX_CPU_COUNT="1") as server:
        yield server


@pytest.fixture(scope="module")
def module_tab(browser, server):
    tab = BrowserTab(browser, server.url)
    tab["embedding_map"].select_option("Projection", "PCA")
    return tab


def train_run(tab, epochs):
    tab["trainer"].fill_field("Epochs", epochs)
    tab["trainer"].click_button("Play")
    tab["embedding_map"].expect_text(re.compile(rf"PCA of Run \d+, epoch {epochs}"))


def list_point_coordinates(embedding_map):
    traces = "plot._fullData.filter((trace) => trace.customdata)"
    return np.array(
        embedding_map.get_plot("map").evaluate(f"plot => {traces}.flatMap((t) => [...t.x].map((x, i) => [x, t.y[i]]))")
    )


def select_half(embedding_map, points, sign):
    """Lasso the points on one side of the widest gap near the median, and return their count."""
    xs = np.sort(points[:, 0])[40:80]
    middle, (low, high) = xs[np.diff(xs).argmax() :][:2].mean(), (points.min(0) - 0.05, points.max(0) + 0.05)
    edge = high[0] if sign > 0 else low[0]
    embedding_map.drag_lasso("map", [(middle, low[1]), (edge, low[1]), (edge, high[1]), (middle, high[1])])
    return int((sign * (points[:, 0] - middle) > 0).sum())


def test_end_key_moves_the_epoch_slider_to_the_last_epoch(tab):
    train_run(tab, 4)
    handle = tab["embedding_map"].get_control("Epoch").locator(".noUi-handle")
    handle.press("Home")
    tab["embedding_map"].expect_text("before training. Faithfulness")
    handle.press("End")
    tab["embedding_map"].expect_text("epoch 4. Faithfulness")


def test_lasso_after_pan_extends_with_shift_and_its_table_downloads(tab):
    embedding_map = tab["embedding_map"]
    plot = embedding_map.get_plot("map")
    for mode in ("pan", "lasso"):  # Playwright refuses to click a covered button
        plot.locator(f'.modebar-btn[data-val="{mode}"]').click(timeout=20_000)
        embedding_map.wait_for_plot("map", f"plot._fullLayout.dragmode == '{mode}'")
    points = list_point_coordinates(embedding_map)
    count = select_half(embedding_map, points, -1)
    embedding_map.wait_for_plot("map", f"plot.data.flatMap((trace) => trace.selectedpoints ?? []).length == {count}")
    tab.page.keyboard.down("Shift")
    select_half(embedding_map, points, 1)
    tab.page.keyboard.up("Shift")
    embedding_map.expect_text("120 graphs selected")
    embedding_map.click_button("Next")
    embedding_map.expect_text("21 to 40 shown")
    table = pd.read_csv(embedding_map.download_file("Download selection"))
    assert table["name"].tolist() == [f"'=g{index}" for index in range(120)]
    embedding_map.click_button("Clear selection")
    embedding_map.expect_text("Drag a lasso")


def test_saved_map_has_the_zoom_the_visible_classes_and_a_title(tab):
    embedding_map = tab["embedding_map"]

    def read_saved_map():
        root = ElementTree.parse(embedding_map.download_file("Save map as SVG")).getroot()
        layer = next(item for item in root.iter() if item.get("class") == "scatterlayer mlayer")
        positions = [item.get("transform") for item in layer.iter() if "point" in item.get("class", "").split()]
        return "".join(root.itertext()), positions

    text, all_positions = read_saved_map()
    assert "flows" in text and "PCA of" in text
    plot = embedding_map.get_plot("map")
    plot.locator(".legend .traces", has_text="b").click()
    embedding_map.wait_for_plot("map", "plot.data[1].visible == 'legendonly'")
    positions = read_saved_map()[1]
    assert len(positions) == len(all_positions) - 60
    plot.locator('.modebar-btn[data-val="in"]').click()
    embedding_map.wait_for_plot("map", "plot.layout.xaxis.autorange === false")
    assert read_saved_map()[1] != positions
    plot.locator('.modebar-btn[data-val="auto"]').click()


def test_stopped_heatmap_is_scored_again_survives_a_reload_and_resumes(tab):
    heatmap = tab["heatmap"]
    tab["trainer"].fill_field("Epochs", 30)
    heatmap.fill_field("Seeds", 1)
    heatmap.click_button("Run the pairs")
    heatmap.wait_for_plot("pairs", f"{FILLED_CELL_COUNT} > 1")
    heatmap.click_button("Stop")
    heatmap.expect_text("Stopped")
    heatmap.select_option("Probe", "10 neighbors")
    heatmap.expect_text("knn probe")
    heatmap.expect_text("Stopped")
    heatmap.wait_for_plot("pairs", f"{FILLED_CELL_COUNT} > 1 && {FILLED_CELL_COUNT} < 15")
    heatmap.move_to_point("pairs", 4, 4, click=True)
    heatmap.expect_text("Subgraph + Subgraph has not run yet")

    tab["trainer"].fill_field("Epochs", 2)
    heatmap.expect_text("epochs 30 (now 2)")
    tab.page.wait_for_timeout(3000)  # the session is saved periodically
    tab.page.reload()
    heatmap.expect_text("epochs 30 (now 2)")
    heatmap.click_button("Resume the pairs")
    heatmap.expect_text("Finished")
    heatmap.wait_for_plot("pairs", f"{FILLED_CELL_COUNT} == 15")
    heatmap.expect_text("30 epochs")
    assert pd.read_csv(heatmap.download_file("Download the pairs"))["seeds"].tolist() == [1] * 15

    tab.page.set_viewport_size({"width": 390, "height": 900})
    heatmap.wait_for_plot("pairs", "plot.layout.width < 390")
    assert heatmap.get_plot("pairs").evaluate(COUNT_OVERLAPS) == 0
    tab.page.set_viewport_size({"width": 1280, "height": 900})


def test_leaderboard_fills_in_survives_a_reload_and_opens_a_run(tab):
    tab["trainer"].fill_field("Epochs", 2)
    tab.open_instrument("Compare")
    board = tab["leaderboard"]
    board.root.get_by_role("checkbox", name="GraphMAE").uncheck()
    board.fill_field("Seeds", 2)
    board.click_button("Run the comparison")
    board.expect_text("Finished")
    finished_rows = board.find("tr").filter(has_text="2 of 2")
    expect(finished_rows).to_have_count(2)
    expect(board.find("tr.gcl-control")).to_have_count(3)
    tab.page.wait_for_timeout(3000)
    tab.page.reload()
    expect(finished_rows).to_have_count(2)
    expect(board.root.get_by_role("checkbox", name="GraphMAE")).not_to_be_checked()
    finished_rows.filter(has_text="InfoGraph").click()
    expect(board.find("tr.gcl-current")).to_contain_text("InfoGraph")
    tab["heatmap"].expect_text(re.compile("InfoGraph does not train on views|method graphcl .now infograph"))
    assert set(pd.read_csv(board.download_file("Download CSV"))["method"]) == {"graphcl", "infograph"}


def test_click_on_a_node_displays_its_neighborhood(tab):
    tab["dashboard"].fill_field("Or a name, file or folder", "network.graphml")
    embedding_map = tab["embedding_map"]
    embedding_map.wait_for_plot("map", "plot.data.some((trace) => trace.name == 'Chosen node')")
    points = list_point_coordinates(embedding_map)
    node = int(points[:, 0].argmax())  # the classes are consecutive, so the traces list the nodes in order
    embedding_map.move_to_point("map", *points[node].tolist(), click=True)
    embedding_map.expect_text(f"Under both views{node}")
    expect(tab["explorer"].get_control("Node").locator("input")).to_have_value(str(node))
    expect(embedding_map.find(".gcl-neighbors .gcl-card svg")).to_have_count(6)
