"""Each instrument alone in a cell of JupyterLab, behind a URL prefix as on JupyterHub."""

import urllib.error
import urllib.request

import nbformat
import pytest
from driver import INJECTION, BrowserTab, Server
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
CUSTOM_CELLS = [
    f"""
import ipywidgets, networkx as nx
import graphcl_lab as lab
from graphcl_core import Augmentation, Graphs, View

class Halve(Augmentation):
    "Prior: <b>half</b> is enough."
    def apply(self, graphs, rng):
        return View.edit(graphs, drop_edges=rng.random(graphs.num_edges) < self.strength)

text = {INJECTION!r}
rings = [nx.relabel_nodes(nx.cycle_graph(5 + n % 9), {{0: text}}) for n in range(60)]
graphs = Graphs.from_networkx(rings, labels=[text, "$x$ &amp;"] * 30, names=[text] * 60)
""",
    """
dashboard = lab.Dashboard(graphs, views=(Halve(0.5), Halve(0.1)), method="pca", epochs=100_000, selection=[1, 2])
dashboard.trainer.step()
dashboard.open_instrument("loss")
dashboard.wait()
instruments = sum(type(result) is lab.Dashboard for result in Out.values())
widgets = len(ipywidgets.widgets.widget._instances)
counts = [*globals().get("counts", []), (instruments, widgets)]
print(f"run {len(counts)}: same as the first: {counts[0] == counts[-1]}", counts)
dashboard
""",
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    (directory / "course").mkdir()
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    cells = [nbformat.v4.new_code_cell(source.strip()) for source in CUSTOM_CELLS]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), directory / "course" / "custom.ipynb")
    with Server(directory, "lab", "course", "--base-url", "/user/ada/") as server:
        yield server


@pytest.fixture(scope="module")
def module_tab(browser, server):
    return BrowserTab(browser, server.url)


def click_menu_item(tab, *path):
    tab.page.locator(".lm-MenuBar-item", has_text=path[0]).click()
    for name in path[1:]:
        tab.page.locator(".lm-Menu-itemLabel").get_by_text(name, exact=True).click()


def run_all_cells(tab):
    expect(tab.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    click_menu_item(tab, "Run", "Run All Cells")


def test_server_requires_its_token(server):
    with pytest.raises(urllib.error.HTTPError, match="403") as error:
        urllib.request.urlopen(f"{server.base_url}api/contents")
    error.value.close()
    with urllib.request.urlopen(f"{server.base_url}lab") as response:
        assert "/login" in response.url


@pytest.mark.slow
def test_quick_start_notebook(tab):
    run_all_cells(tab)
    explorer, trainer, embedding_map, loss, heatmap = (
        tab[name] for name in ("explorer", "trainer", "embedding_map", "loss", "heatmap")
    )
    trainer.expect_text("Finished · epoch 3 of 3")
    expect(trainer.find(".gcl-verdict")).to_contain_text("untrained encoder")
    expect(tab.page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)  # the page scrolls while cells run
    explorer.drag_slider("Strength", 0.5)
    explorer.expect_text("15 nodes removed")
    trainer.fill_field("Epochs", 1)
    trainer.click_button("Play")
    trainer.expect_text("Finished · epoch 1 of 1")

    embedding_map.select_option("Projection", "PCA")
    embedding_map.expect_text("PCA of Run 2, epoch 1")
    embedding_map.wait_for_plot("map", "plot.layout.xaxis.title.text == 'PCA 1'")
    embedding_map.drag_lasso("map", [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
    embedding_map.expect_text("graphs selected")
    loss.move_to_point("similarity-matrix", 5, 2, click=True)
    loss.expect_text("This negative makes up")
    heatmap.click_button("Run the pairs")
    heatmap.wait_for_plot("pairs", "plot.layout.annotations.some((note) => note.text != '·')")
    heatmap.click_button("Stop")
    expect(tab.page.locator("[role=alert].gcl-error, .jp-RenderedText[data-mime-type$=stderr]")).to_have_count(0)

    click_menu_item(tab, "Settings", "Theme", "JupyterLab Dark")
    expect(heatmap.root).to_have_css("background-color", "rgb(24, 28, 35)")
    heatmap.wait_for_plot("pairs", "plot._fullLayout.font.color == '#e7eaf0'")


@pytest.mark.slow
def test_custom_graph_text_is_escaped_after_rerun_and_reload(tab, server):
    tab.page.goto(f"{server.base_url}lab/workspaces/custom/tree/custom.ipynb")
    run_all_cells(tab)
    dashboard, output = tab["dashboard"], tab.page.locator(".jp-OutputArea").nth(1)
    expect(output).to_contain_text("run 1:")
    tab.page.locator(".jp-CodeCell .cm-content").nth(1).click()
    tab.page.keyboard.press("Control+Enter")
    expect(output).to_contain_text("run 2: same as the first: True")
    click_menu_item(tab, "File", "Save Notebook")
    expect(tab.page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)

    tab.page.reload()  # a new page has no plotly.js, like an output frame of its own
    tab["explorer"].expect_text(f"Original{INJECTION}")
    tab["explorer"].expect_text("Prior: <b>half</b> is enough.")
    tab["trainer"].expect_text("Paused · epoch 1")
    expect(tab["embedding_map"].find(".gcl-selected figcaption").first).to_contain_text(INJECTION)
    expect(tab["embedding_map"].get_plot("map").locator(".legendtext")).to_have_text(["$x$ &amp;", INJECTION])
    tab["loss"].expect_text(f"Anchor{INJECTION}")
    tab["heatmap"].wait_for_plot("pairs", "plot.layout.xaxis.ticktext.at(-1) == 'Halve'")
    dashboard.click_button("Copy as Python")
    expect(dashboard.find("dialog[open] pre")).to_contain_text("class Halve(Augmentation)")
    expect(dashboard.find("img")).to_have_count(0)
    tab.page.keyboard.press("Escape")

    click_menu_item(tab, "Kernel", "Restart Kernel…")
    tab.page.get_by_role("button", name="Confirm Kernel Restart").click()
    dashboard.expect_text("has lost its kernel")
    expect(tab.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    assert any('"Halve(' in path.read_text() for path in server.run_directory.glob("*/run.json"))  # a paused run
