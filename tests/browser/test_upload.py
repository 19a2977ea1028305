"""The upload panel in the served dashboard."""

import pytest
from driver import INJECTION, BrowserTab, Server
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def module_tab(browser, tmp_path_factory):
    (directory := tmp_path_factory.mktemp("upload")).joinpath("small.smi").write_text("CCO\nCCC\nCCN\n")
    with Server(directory, "dashboard", "small.smi") as server:
        yield BrowserTab(browser, server.url)


def upload_file(tab, path):
    with tab.page.expect_file_chooser() as chooser:
        tab["dashboard"].click_button("Upload files")
    chooser.value.set_files(path)


@pytest.mark.slow
def test_large_file_is_uploaded_and_loaded_after_prompts(tab, tmp_path):
    rows = [f"{'C' * (n % 9 + 2)}N.Cl;CCO;{n % 2};{n / 4};{'x' * 100_000}" for n in range(120)]  # over 10 MB in total
    text = "\n".join(
        ["Assay results", "", "SMILES (drug);SMILES (solvent);active;pIC50;notes", *rows, f"{INJECTION};C;1;2;x"]
    )
    (tmp_path / "assay.csv").write_text(text)
    panel = tab["dashboard"]
    upload_file(tab, tmp_path / "assay.csv")
    panel.expect_text("several columns of SMILES")
    panel.select_option("SMILES", "SMILES (drug)")
    panel.expect_text("assay: 120 graphs")
    panel.expect_text(f"Skipped row 124: '{INJECTION}'")
    panel.select_option("Label", "active")
    panel.expect_text("Labels: 120, from active")
    tab["explorer"].expect_text("label 0")


@pytest.mark.slow
def test_single_molecule_is_drawn_and_survives_a_bad_upload_and_a_reload(tab, tmp_path):
    dashboard, explorer = tab["dashboard"], tab["explorer"]
    (tmp_path / "methanol.smi").write_text("CO\n")
    (tmp_path / "bad.zip").write_text("not an archive")
    upload_file(tab, tmp_path / "methanol.smi")
    explorer.expect_text("2 nodes · 1 edge")
    explorer.find('.gcl-drawing [tabindex="0"]').first.focus()
    tab.page.keyboard.press("Enter")
    explorer.expect_text("Undo edits")
    expect(explorer.find(".gcl-drawing").first.locator("circle.removed")).to_have_count(1)
    for key in ("ArrowRight", "Enter"):
        tab.page.keyboard.press(key)
    explorer.expect_text("This is the last node")

    upload_file(tab, tmp_path / "bad.zip")
    expect(dashboard.find(".gcl-upload [role=alert]")).to_contain_text("bad.zip is not a whole archive")
    expect(dashboard.get_control("SMILES").locator("select")).to_have_value("Auto: column 1")
    dashboard.select_option("Data", "small.smi")
    tab["summary"].expect_text("small: 3 graphs")
    tab.page.wait_for_timeout(2000)  # the session is saved twice a second
    tab.page.reload()
    dashboard.select_option("Data", "methanol.smi")
    explorer.expect_text("2 nodes · 1 edge")
