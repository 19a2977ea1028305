"""Uses every panel of the dashboard, on each kind of data, in JupyterLab and in Voila."""

import re

import nbformat
import networkx as nx
import pandas as pd
import pytest
from driver import BrowserTab, Server
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.slow]
DATA_NAMES = ("digits", "chembl", "flows.csv", "cora")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tour")
    rows = [
        (f"g{graph}", source, target, 1 + graph % 2 * source, "directed", "ab"[graph % 2])
        for graph in range(120)
        for source, target in nx.gnm_random_graph(9, 16, seed=graph, directed=True).edges
    ]
    columns = ["graph", "source", "target", "weight", "type", "label"]
    pd.DataFrame(rows, columns=columns).to_csv(directory / "flows.csv", index=False)
    return directory


@pytest.fixture(params=DATA_NAMES)
def source(request, directory):
    if request.param == "cora":
        return str(request.getfixturevalue("real_data") / "planetoid_cora")
    return str(directory / "flows.csv") if request.param == "flows.csv" else request.param


def use_every_panel(tab):
    trainer, embedding_map, heatmap = tab["trainer"], tab["embedding_map"], tab["heatmap"]
    embedding_map.select_option("Projection", "PCA")
    drawing = tab["explorer"].find(".gcl-drawing").nth(1)
    before = drawing.inner_html()
    tab["explorer"].get_control("Strength").locator(".noUi-handle").press("End")
    expect(drawing).not_to_have_js_property("innerHTML", before)
    tab["explorer"].get_control("Strength").locator(".noUi-handle").press("Home")
    trainer.fill_field("Epochs", 1)
    trainer.click_button("Play")
    trainer.expect_text("Finished · epoch 1 of 1")
    expect(trainer.find(".gcl-verdict")).to_contain_text(re.compile("untrained", re.IGNORECASE))
    embedding_map.expect_text("PCA of Run 1, epoch 1")
    assert len(pd.read_csv(trainer.download_file("Download embeddings"))) >= 120

    heatmap.fill_field("Seeds", 1)
    heatmap.click_button("Run the pairs")
    heatmap.wait_for_plot("pairs", "plot.layout.annotations.some((note) => note.text != '·')")
    heatmap.click_button("Stop")

    tab.open_instrument("Loss")
    tab["loss"].wait_for_plot("similarity-matrix", "plot.data.length > 0")

    tab.open_instrument("Compare")
    tab["leaderboard"].fill_field("Seeds", 2)
    tab["leaderboard"].click_button("Run the comparison")
    expect(tab["leaderboard"].find("tr").filter(has_text="2 of 2").first).to_be_visible()
    if tab["leaderboard"].get_button("Stop").is_enabled():
        tab["leaderboard"].get_button("Stop").click(force=True)

    tab.open_instrument("Predict")
    tab["prediction"].select_option("Model", "Embeddings")
    tab["prediction"].click_button("Fit predictor")
    tab["prediction"].expect_text("held-out accuracy")
    expect(tab["prediction"].find(".gcl-drawing .overlay").first).to_be_attached()
    expect(tab.page.locator("[role=alert].gcl-error, .jp-RenderedText[data-mime-type$=stderr]")).to_have_count(0)
    assert tab.errors == []


def test_every_panel_in_jupyterlab(browser, tmp_path, source):
    (tmp_path / "course").mkdir()
    cell = nbformat.v4.new_code_cell(f"import graphcl_lab as lab\nlab.Dashboard(lab.load({source!r}), method='pca')")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "course" / "tour.ipynb")
    with Server(tmp_path, "lab", "course", LOKY_MAX_CPU_COUNT="1") as server:
        tab = BrowserTab(browser, server.url.replace("?token=", "lab/tree/tour.ipynb?token="))
        expect(tab.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
        tab.page.locator(".jp-CodeCell .cm-content").first.click()
        tab.page.keyboard.press("Control+Enter")
        use_every_panel(tab)
        tab.close()


def test_every_panel_in_voila(browser, tmp_path, source):
    with Server(tmp_path, "dashboard", source, LOKY_MAX_CPU_COUNT="1") as server:
        tab = BrowserTab(browser, server.url)
        use_every_panel(tab)
        tab.close()
