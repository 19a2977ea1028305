"""The served dashboard, behind a URL prefix, driven by mouse and keyboard. The tests share one page."""

import ast
import re
import urllib.error
import urllib.request
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from driver import INJECTION, BrowserTab, Server, wait_until
from PIL import Image
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
ANNOTATIONS = "plot.layout.annotations.map((note) => note.text)"
# anywidget gives a component 2 s to load. All tests here run as if the page had loaded more slowly than that.
EXPIRE_LOAD_TIMEOUT = "const {timeout} = AbortSignal; AbortSignal.timeout = (ms) => timeout(ms == 2000 ? 0 : ms);"


@pytest.fixture(scope="module")
def server(tmp_path_factory, small):
    directory = tmp_path_factory.mktemp("dashboard")
    tables = {"A": small.edges + 1, "graph_indicator": small.graph_of_node + 1, "graph_labels": small.labels}
    with zipfile.ZipFile(directory / "small.zip", "w") as archive:
        for part, table in tables.items():
            with archive.open(f"{INJECTION}_{part}.txt", "w") as file:
                np.savetxt(file, table, "%d", ",")
    with Server(directory, "dashboard", "--base-url", "user/ada", LOKY_MAX_CPU_COUNT="1") as server:
        yield server


@pytest.fixture(scope="module")
def module_tab(browser, server):
    tab = BrowserTab(browser)
    tab.page.add_init_script(EXPIRE_LOAD_TIMEOUT)
    tab.page.goto(server.url)
    tab["trainer"].select_option("Recipe", "Basic")
    tab["trainer"].expect_text("Recipe: basic")
    return tab


def load_small_dataset(tab):
    """Reload the data, so that no test depends on the runs of the previous one."""
    tab["dashboard"].select_option("Data", "communities")
    tab["summary"].expect_text("communities")
    tab["dashboard"].fill_field("Or a name, file or folder", "small.zip")
    tab["summary"].expect_text(f"{INJECTION}: 120 graphs")


def train_run(tab, epochs, run_number):
    tab["trainer"].fill_field("Epochs", epochs)
    tab["trainer"].click_button("Play")
    tab["trainer"].expect_text(f"Run {run_number} at epoch {epochs}")
    tab["trainer"].expect_text(f"Finished · epoch {epochs} of {epochs}")


def test_server_requires_its_token(server):
    assert server.base_url.endswith("/user/ada/")
    for url in (server.base_url, f"{server.base_url}?token=wrong"):
        try:
            response = urllib.request.urlopen(url)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            page = response.read()
        assert b"kernelId" not in page and b"cdn." not in page
    assert server.list_descendants("ipykernel") == []


def test_views_update_with_sliders_and_seed(tab):
    explorer = tab["explorer"]
    view = explorer.find(".gcl-drawing").nth(1)

    def get_removed_nodes():
        return set(view.locator("circle.removed").evaluate_all("all => all.map((node) => node.outerHTML)"))

    expect(view).to_contain_text("6 nodes removed")
    expect(view.locator("image")).to_have_count(1)
    before = get_removed_nodes()
    explorer.drag_slider("Strength", 0.5)
    expect(view).to_contain_text("15 nodes removed")
    assert before < (before := get_removed_nodes())
    explorer.drag_slider("Degree bias", 1)
    wait_until(lambda: get_removed_nodes() != before)
    before = get_removed_nodes()
    explorer.click_button("Roll the dice")
    wait_until(lambda: get_removed_nodes() != before)
    explorer.find('.gcl-samples [data-pick="0"]').click()
    wait_until(lambda: get_removed_nodes() == before)
    explorer.get_control("Strength").locator(".noUi-handle").press("Home")
    expect(view).to_contain_text("Unchanged")
    explorer.drag_slider("Strength", 0.2)

    explorer.select_option("View 2", "Edge perturb")
    explorer.expect_text("Prior: a graph's meaning tolerates some rewiring.")
    explorer.expect_text("edges added")
    explorer.select_option("View 2", "Attr mask")
    expect(explorer.find(".gcl-drawing").nth(2).locator(".masked")).to_have_count(6)
    explorer.wait_for_plot("label-preservation", "plot.data[2].name == '2: Attr mask'")
    explorer.select_option("View 2", "Subgraph")


def test_manual_edit_shifts_the_embedding(tab):
    explorer = tab["explorer"]
    original = explorer.find(".gcl-drawing").first
    original.locator('[data-pick="node:3"]').dblclick()
    explorer.expect_text("1 node removed")
    explorer.expect_text("The embedding moves")
    explorer.click_button("Undo edits")
    explorer.expect_text("Click a node or an edge")
    original.locator('[tabindex="0"]').focus()
    tab.page.keyboard.press("ArrowRight")
    tab.page.keyboard.press("Enter")
    explorer.expect_text("1 node removed")
    explorer.click_button("Undo edits")


def test_training_plays_pauses_steps_and_stops(tab):
    load_small_dataset(tab)
    trainer = tab["trainer"]
    trainer.fill_field("Temperature", 0)
    expect(trainer.find("[role=alert]")).to_contain_text("temperature must be a number above 0")
    expect(trainer.get_control("Temperature").locator("input")).to_have_value("0.2")
    trainer.select_option("Device", "CPU")
    trainer.fill_field("Epochs", 5000)
    trainer.click_button("Step")
    trainer.expect_text("Paused · epoch 1 of 5000")
    trainer.click_button("Step")
    trainer.expect_text("Paused · epoch 2 of 5000")
    trainer.get_button("Play").dblclick()
    trainer.expect_text(re.compile(r"Running · epoch \d+ of 5000 · about \d+ (s|min) left"))
    tab["explorer"].drag_slider("Strength", 0.4)
    tab["explorer"].expect_text("Node drop 0.4")
    trainer.click_button("Pause")
    trainer.expect_text("Paused")
    trainer.click_button("Stop")
    trainer.expect_text("Stopped")
    expect(trainer.find(".gcl-verdict")).to_contain_text("untrained encoder")
    trainer.wait_for_plot("training", f"plot.layout.shapes.length == 5 && {ANNOTATIONS}.join().includes('Untrained')")

    train_run(tab, 3, run_number=2)
    trainer.wait_for_plot("training", "plot.data.filter((trace) => trace.x.length).length == 6")
    trainer.click_button("Compare Run 1")
    trainer.wait_for_plot("training", "plot.data.filter((trace) => trace.x.length).length == 3")
    load_small_dataset(tab)
    trainer.click_button("Epochs")
    expect(trainer.find("th[aria-sort=ascending]")).to_have_text("Epochs")
    trainer.find('[data-pick^="open:"]').first.click()
    trainer.wait_for_plot("training", "plot.data[0].x.length > 0")
    trainer.click_button("Delete Run 1")
    trainer.click_button("Delete permanently")
    expect(trainer.find("tbody tr")).to_have_count(1)


def test_map_hover_click_and_lasso_display_graphs(tab):
    load_small_dataset(tab)
    train_run(tab, 3, run_number=1)
    embedding_map = tab["embedding_map"]
    expect(embedding_map.root).to_contain_text("UMAP of Run 1, epoch 3. Faithfulness", timeout=400_000)  # includes JIT
    embedding_map.drag_slider("Epoch", 0)
    embedding_map.expect_text("UMAP of Run 1, before training")
    embedding_map.click_button("Replay")
    embedding_map.expect_text("UMAP of Run 1, epoch 3")
    embedding_map.select_option("Projection", "PCA")
    embedding_map.select_option("Colour by", "size")
    embedding_map.wait_for_plot("map", "plot.layout.xaxis.title.text == 'PCA 1' && plot.data[0].marker.colorbar")

    xs, ys = embedding_map.get_plot("map").evaluate("plot => [[...plot._fullData[0].x], [...plot._fullData[0].y]]")
    outermost = int(np.argmax(xs))
    embedding_map.move_to_point("map", xs[outermost], ys[outermost])
    embedding_map.expect_text(f"Under the pointer{outermost + 1}")
    embedding_map.move_to_point("map", xs[outermost], ys[outermost], click=True)
    embedding_map.expect_text(f"Nearest in the full spaceto {outermost + 1}")
    tab["explorer"].expect_text(f"Original{outermost + 1}")
    expect(embedding_map.find(".gcl-neighbors .gcl-card")).to_have_count(6)
    embedding_map.wait_for_plot("map", "plot._fullData.find((trace) => trace.name == 'View 2').x.length == 16")

    embedding_map.drag_lasso("map", [(-1, -0.3), (0.5, -0.3), (0.5, 0.3), (-1, 0.3)])
    embedding_map.expect_text("graphs selected")
    count = int(re.match(r"\d+", embedding_map.find(".gcl-selected h4").inner_text())[0])
    inside = [
        (np.abs(np.add(xs, 0.25)) < 0.75 + tolerance) & (np.abs(ys) < 0.3 + tolerance) for tolerance in (-0.03, 0.03)
    ]
    assert 0 < inside[0].sum() <= count <= inside[1].sum()
    expect(embedding_map.find(".gcl-selected .gcl-card")).to_have_count(min(count, 20))
    train_run(tab, 2, run_number=2)
    embedding_map.select_option("Beside it", "Run 1")
    for name in ("map", "second-map"):
        embedding_map.wait_for_plot(name, f"plot.data[0].selectedpoints?.length == {count}")
    embedding_map.click_button("Clear selection")
    embedding_map.wait_for_plot("second-map", "!plot.data[0].selectedpoints")
    embedding_map.select_option("Beside it", "Nothing")


def test_loss_explorer_displays_the_selected_term(tab):
    load_small_dataset(tab)
    tab.open_instrument("Loss")
    loss = tab["loss"]
    loss.click_button("Train")
    tab["trainer"].expect_text("Finished")
    loss.drag_slider("Epoch", 0)
    tab["embedding_map"].expect_text("before training")
    loss.wait_for_plot("similarity-matrix", "plot._fullData[2].x.length > 0")
    column, row = loss.get_plot("similarity-matrix").evaluate(
        "plot => [plot._fullData[2].x[0], plot._fullData[2].y[0]]"
    )
    loss.move_to_point("similarity-matrix", round(column), round(row), click=True)
    loss.expect_text("Same-class negative")
    expect(loss.find(".gcl-drawing svg")).to_have_count(2)
    loss.drag_slider("Temperature τ", 1)
    expect(loss.find(".gcl-formula mark")).to_contain_text("/ 1)")
    loss.expect_text("sums 10 more terms")
    loss.select_option("Denominator", "With the positive")
    loss.expect_text("sums 11 more terms")


@pytest.mark.slow
def test_heatmap_fills_stops_resumes_and_opens(tab, server):
    load_small_dataset(tab)
    heatmap, filled_count = tab["heatmap"], f"{ANNOTATIONS}.filter((text) => text != '·').length"
    tab["trainer"].fill_field("Epochs", 2)
    heatmap.fill_field("Seeds", 40)
    heatmap.get_button("Run the pairs").dblclick()
    heatmap.wait_for_plot("pairs", f"{filled_count} > 0")
    heatmap.click_button("Stop")
    expect(heatmap.get_button("Resume the pairs")).to_be_enabled()
    wait_until(lambda: not server.list_descendants("popen_loky"))
    heatmap.fill_field("Seeds", 2)
    heatmap.root.get_by_role("button", name=re.compile("(Run|Resume) the pairs")).click()
    heatmap.expect_text("Finished")
    heatmap.wait_for_plot("pairs", f"{filled_count} == 15")
    expect(heatmap.find(".gcl-verdict")).to_contain_text(re.compile("pairs? beats?"))
    heatmap.expect_text("Simple counts")

    heatmap.select_option("Reference", "Majority")
    heatmap.wait_for_plot("pairs", "plot.layout.title.text.includes('the majority class')")
    heatmap.move_to_point("pairs", 2, 3, click=True)
    tab["explorer"].expect_text("View 1Edge perturb 0.2")
    tab["explorer"].expect_text("View 2Attr mask 0.2")
    tab["trainer"].wait_for_plot("training", "plot.data[0].x.length == 2")
    tab["embedding_map"].expect_text("of Run 1, epoch 2")

    heatmap.fill_field("Seeds", 1)
    heatmap.expect_text("Finished")
    heatmap.select_option("Label rate", "50%")
    heatmap.select_option("Probe", "10 neighbors")
    heatmap.expect_text("knn probe (50% of the labels")
    for study, noun, lines in (("strength", "strengths", 4), ("pattern", "patterns", 3)):
        heatmap.click_button(f"Run the {noun}")
        heatmap.wait_for_plot(
            study, f"plot.data.length == {lines} && plot.data.every((line) => line.y.every(Number.isFinite))"
        )


def test_exports_python_images_and_html(tab, browser):
    load_small_dataset(tab)
    train_run(tab, 2, run_number=1)
    tab["dashboard"].click_button("Copy as Python")
    tab["dashboard"].expect_text("Copied.")
    script = tab.page.evaluate("navigator.clipboard.readText()")
    tab.page.keyboard.press("Escape")
    assert "lab.load('small.zip')" in script and "epochs=2" in script and ast.parse(script)

    tab["trainer"].wait_for_plot("training", "plot.data[0].x.length == 2")
    for name, figure in (("trainer", "training"), ("explorer", "view-1")):
        assert ElementTree.parse(tab[name].download_file(f"Save {figure} as SVG")).getroot().tag.endswith("svg")
        image = Image.open(tab[name].download_file(f"Save {figure} as PNG"))
        assert image.format == "PNG" and image.getpixel((0, 0)) == (255, 255, 255, 255)
        assert len(image.getcolors(2**20)) > 10

    assert len(tab["trainer"].download_file("Download embeddings").read_text().splitlines()) == 121

    tab["embedding_map"].expect_text("of Run 1, epoch 2")
    report = tab["dashboard"].download_file("Save as HTML")
    offline = BrowserTab(browser, report.rename(report.with_suffix(".html")).as_uri())
    expect(offline["embedding_map"].find(".point").nth(119)).to_be_visible()
    offline["summary"].expect_text(INJECTION)
    assert offline.page.title() == f"GraphCL Lab: {INJECTION}" and offline.errors == []


def test_no_element_overflows_its_instrument(tab):
    overflow = """() => [...document.querySelectorAll('.gcl .gcl *:not(svg *, dialog *)')].filter((part) => {
        const [bounds, card] = [part, part.parentElement.closest('.gcl')].map((node) => node.getBoundingClientRect());
        return bounds.width && !part.closest('.gcl-aside, table') && bounds.right > card.right;
    }).length + document.documentElement.scrollWidth - innerWidth"""
    tab.open_instrument("Loss")
    tab["loss"].expect_text("loss of the batch")
    for width in (390, 1280):
        tab.page.set_viewport_size({"width": width, "height": 900})
        tab.page.wait_for_function(f"() => ({overflow})() <= 0")


@pytest.mark.slow
def test_changing_data_during_training_resets_instruments_and_stops_workers(tab, server):
    load_small_dataset(tab)
    tab["trainer"].fill_field("Epochs", 5000)
    tab["trainer"].click_button("Play")
    tab["heatmap"].root.get_by_role("button", name=re.compile("(Run|Resume) the pairs")).click()
    wait_until(lambda: server.list_descendants("popen_loky"))
    tab["dashboard"].fill_field("Or a name, file or folder", "no/such/file")
    expect(tab["dashboard"].find("[role=alert]")).to_contain_text("no/such/file")
    tab["dashboard"].select_option("Data", "chembl")
    tab["explorer"].expect_text("NH")
    tab["trainer"].expect_text("Ready to train")
    tab["trainer"].wait_for_plot("training", "plot.data.every((trace) => !trace.x.length)")
    tab["embedding_map"].expect_text("of the untrained encoder")
    tab["heatmap"].expect_text("Run the pairs to fill the grid")
    expect(tab.page.locator("[role=alert]")).to_have_count(0)
    wait_until(lambda: not server.list_descendants("popen_loky"))


@pytest.mark.slow
def test_tabs_are_independent_and_reloading_shuts_down_the_kernel(tab, server, browser):
    tab["dashboard"].select_option("Data", "communities")
    tab["explorer"].expect_text("network 0")
    (first,) = server.list_descendants("ipykernel")
    second = BrowserTab(browser, server.url)
    second["explorer"].expect_text("digit 0")
    tab["explorer"].expect_text("network 0")
    second.close()
    wait_until(lambda: server.list_descendants("ipykernel") == [first])
    tab.page.reload()
    tab["explorer"].expect_text("network 0")
    wait_until(lambda: not first.is_running())
    assert second.errors == []
