"""The served dashboard on a slow machine, across a reload and a restart of its server, and in Firefox."""

from urllib.parse import urlsplit

import networkx as nx
import pandas as pd
import pytest
from driver import BrowserTab, Server, wait_until
from firefox_driver import FIREFOX_PATH, open_firefox_tab
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.slow]
RECORD_LOAD_TIMEOUTS = """addEventListener("unhandledrejection", ({reason}) => {
    window.hasTimedOut ||= reason.message.includes("Failed to initialize model");
});"""


@pytest.fixture
def karate_path(tmp_path):
    nx.write_graphml(nx.karate_club_graph(), path := tmp_path / "karate.graphml")
    return path


def pause_new_run(trainer, seed):
    trainer.fill_field("Seed", seed)
    trainer.click_button("Step")
    trainer.expect_text("Paused · epoch 1 of")


def test_charts_update_after_a_throttled_load(browser, tmp_path, karate_path):
    with Server(tmp_path, "dashboard", karate_path) as server:
        tab = BrowserTab(browser)
        tab.page.add_init_script(RECORD_LOAD_TIMEOUTS)
        devtools = tab.page.context.new_cdp_session(tab.page)
        devtools.send("Emulation.setCPUThrottlingRate", {"rate": 30})
        tab.page.goto(server.url, timeout=0)
        tab.page.wait_for_function("window.hasTimedOut", timeout=400_000)
        devtools.send("Emulation.setCPUThrottlingRate", {"rate": 1})
        pause_new_run(tab["trainer"], seed=1)
        tab["trainer"].wait_for_plot("training", "plot.data[0].x.length == 1")
        assert tab.errors == []
        tab.close()


def test_first_views_are_displayed_before_the_scripts_load(browser, tmp_path, karate_path):
    with Server(tmp_path, "dashboard", karate_path) as server:
        tab, held_requests = BrowserTab(browser), []
        tab.page.route("**/static/voila.js", lambda route: held_requests.append(route))
        tab.page.goto(server.url, wait_until="commit")
        expect(tab.page.frame_locator("#gcl-preview").locator(".gcl-explorer .gcl-drawing svg")).to_have_count(3)
        held_requests[0].continue_()
        expect(tab["explorer"].find(".gcl-drawing svg")).to_have_count(3)
        expect(tab.page.locator("#gcl-preview")).to_have_count(0)
        assert tab.errors == []
        tab.close()


def test_work_survives_a_reload_and_a_restart(browser, tmp_path, karate_path):
    with Server(tmp_path, "dashboard", "communities", preheat=True) as server:
        tab = BrowserTab(browser, server.url)
        trainer = tab["trainer"]
        with tab.page.expect_file_chooser() as chooser:
            tab["dashboard"].click_button("Upload files")
        chooser.value.set_files(karate_path)
        trainer.expect_text("Ready to train GRACE")
        tab.open_instrument("Loss")
        pause_new_run(trainer, seed=1)
        tab.page.reload()
        expect(trainer.find("tr.gcl-current")).to_contain_text("Run 1")
        expect(tab["loss"].root).to_be_visible()
        expect(trainer.get_control("Seed").locator("input")).to_have_value("1")
        pause_new_run(trainer, seed=2)
        assert tab.errors == []
    assert len(list(server.run_directory.glob("*/run.json"))) == 2

    tab["dashboard"].click_button("Reconnect")
    tab["dashboard"].expect_text("The server does not answer")
    with Server(tmp_path, "dashboard", "communities", port=urlsplit(server.url).port):
        tab["dashboard"].click_button("Reconnect")
        expect(tab.page.locator(".gcl-notice")).to_have_count(0)
        expect(trainer.find("tr.gcl-current")).to_contain_text("Run 2")
        pause_new_run(trainer, seed=3)
        expect(trainer.find("tbody tr")).to_have_count(3)
        tab.close()


@pytest.mark.skipif(not FIREFOX_PATH, reason="Firefox is not on PATH")
def test_main_path_in_firefox(tmp_path):
    with Server(tmp_path, "dashboard", "communities") as server, open_firefox_tab(tmp_path) as tab:
        tab.navigate(server.url)
        tab.wait_for_element(".gcl-explorer .gcl-drawing", "Node drop 0.2")
        tab.drag(".gcl-explorer .noUi-base", [(0.2, 0.5), (0.4, 0.5), (0.5, 0.5)])
        tab.wait_for_element(".gcl-explorer .gcl-drawing", "Node drop 0.5")
        tab.type_into(".gcl-embedding_map", "Projection", "P")
        tab.type_into(".gcl-trainer", "Epochs", "2")
        tab.click(".gcl-trainer button", "Play")
        tab.wait_for_element(".gcl-trainer .gcl-verdict", "untrained encoder")
        tab.wait_for_element('[data-figure="training"] .scatterlayer .point')
        tab.click(".gcl-trainer button", "Download embeddings")
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob("*-embeddings.csv")))
        assert pd.read_csv(next(tmp_path.glob("*-embeddings.csv"))).columns[:2].tolist() == ["name", "e0"]

        tab.wait_for_element(".gcl-embedding_map", "PCA of Run 1")
        tab.wait_for_element('[data-figure="map"] .xtitle', "PCA 1")
        tab.drag('[data-figure="map"] .nsewdrag', [(0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9), (0.1, 0.15)])
        tab.wait_for_element(".gcl-embedding_map", "graphs selected")
        tab.wait_for_element('[data-figure="pairs"] .annotation')
        tab.navigate(server.url)
        tab.wait_for_element(".gcl-trainer", "Run 1 at epoch 2")
        assert tab.errors == []
