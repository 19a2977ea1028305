"""Views, Loss and Predict in the served dashboard, for several methods and kinds of data. The tests share one page."""

import networkx as nx
import pytest
from driver import BrowserTab, Server
from playwright.sync_api import expect

import graphcl_lab as lab

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture(scope="module")
def module_tab(browser, tmp_path_factory):
    directory = tmp_path_factory.mktemp("methods")
    groups = {"O": "alcohol", "N": "amine"}
    rows = [
        f"{'C' * n}{branch}{atom},{label}"
        for n in range(1, 9)
        for branch in ("", "(C)C")
        for atom, label in groups.items()
    ]
    (directory / "molecules.csv").write_text("\n".join(["smiles,label", *rows]))
    rows = [f"g{n},{u},{(u + 1) % n},{u - 1.5},directed" for n in range(4, 12) for u in range(n)]
    (directory / "flows.csv").write_text("\n".join(["graph,source,target,weight,type", *rows]))
    nx.write_graphml(nx.karate_club_graph(), directory / "karate.graphml")
    with Server(directory, "dashboard", "molecules.csv", LOKY_MAX_CPU_COUNT="1") as server:
        tab = BrowserTab(browser, server.url)
        tab["embedding_map"].select_option("Projection", "PCA")
        tab["trainer"].fill_field("Epochs", 3)
        tab.open_instrument("Loss")
        yield tab


def load_data(tab, name):
    tab["dashboard"].fill_field("Or a name, file or folder", name)
    tab["summary"].expect_text(f"{name.partition('.')[0]}: ")


def test_predicts_a_typed_molecule_and_follows_an_edit(tab):
    tab.open_instrument("Predict")
    panel = tab["prediction"]
    panel.select_option("Model", "Embeddings")
    panel.click_button("Fit predictor")
    panel.expect_text("held-out accuracy")
    panel.fill_field("Or type a SMILES", "not a molecule")
    expect(panel.find("[role=alert]")).to_contain_text("not a molecule")
    panel.fill_field("Or type a SMILES", "CCCCCCCCCO")
    panel.expect_text("10 nodes · 9 edges")
    expect(panel.find(".gcl-drawing .overlay")).to_have_count(10)
    expect(panel.find(".gcl-card")).to_have_count(6)
    panel.find('[data-pick="node:9"]').click()
    panel.expect_text("Your edit")
    assert len(lab.Predictor.load(panel.download_file("Download predictor")).training_names) == 32


def test_views_and_loss_follow_the_method(tab):
    explorer, trainer, loss = tab["explorer"], tab["trainer"], tab["loss"]
    trainer.select_option("Loss", "Barlow")
    loss.wait_for_plot("similarity-matrix", "plot.data[0].colorbar?.title.text == 'Cross-correlation'")
    loss.move_to_point("similarity-matrix", 40, 20, click=True)
    loss.expect_text("λ C²")
    trainer.select_option("Method", "JOAO")
    explorer.expect_text("with probability 20%")
    trainer.click_button("Play")
    explorer.wait_for_plot("method", "plot.data.length == 5 && plot.data[0].x.length == 3")
    trainer.select_option("Method", "GraphMAE")
    explorer.expect_text("Reconstruction")
    loss.wait_for_plot("similarity-matrix", "plot.data[0].name == 'Masked nodes'")


def test_weighted_directed_graphs_show_the_learned_edge_weights(tab):
    load_data(tab, "flows.csv")
    tab["trainer"].select_option("Method", "AD")
    tab["explorer"].expect_text("Learned edge weights")
    expect(tab["explorer"].find(".gcl-drawing").nth(1).locator("path.overlay")).to_have_count(4)


def test_node_level_draws_neighborhoods_and_composes_views(tab):
    load_data(tab, "karate.graphml")
    explorer = tab["explorer"]
    explorer.fill_field("Node", 16)
    explorer.expect_text("two hops around node 16")
    expect(explorer.find(".gcl-drawing .center")).to_have_count(3)
    explorer.select_option("View 1, step 2", "Attr mask")
    explorer.expect_text("masked")
    explorer.get_control("Strength", 1).locator(".noUi-handle").press("End")
    explorer.expect_text("6 nodes masked")
    explorer.click_button("×")
    explorer.expect_text("View 1Attr mask 1")
    tab["loss"].expect_text("GRACE with")
    expect(tab.page.locator("[role=alert]")).to_have_count(0)
