"""No exported figure has plotly's button that uploads the chart."""

import nbformat
import plotly.graph_objects as go
import pytest
from driver import BrowserTab
from playwright.sync_api import expect

import graphcl_lab as lab
from graphcl_lab.cli.options import write_figures
from graphcl_lab.course.export import export_course

pytestmark = pytest.mark.browser


def list_buttons(browser, path):
    tab = BrowserTab(browser, path.as_uri())
    buttons = tab.page.locator(".modebar-btn")
    expect(buttons.first).to_be_attached()
    titles = buttons.evaluate_all("buttons => buttons.map((button) => button.dataset.title)")
    tab.close()
    assert tab.errors == []
    return titles


@pytest.mark.slow
def test_exported_pages_have_no_share_button(browser, small, tmp_path):
    go.Figure(go.Bar(y=[1])).write_html(tmp_path / "plain.html")  # the positive control
    (share_button,) = [title for title in list_buttons(browser, tmp_path / "plain.html") if "Share" in title]

    result = lab.sweep(small, "settings", seeds=1, epochs=1, workers=0)
    write_figures(tmp_path / "figure.html", result)
    lab.plot(result).write_html(tmp_path / "plot.html")
    cell = nbformat.v4.new_code_cell("import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[1]))")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "01_custom.ipynb")
    lesson, _ = export_course(tmp_path, tmp_path / "course")
    for path in (tmp_path / "figure.html", tmp_path / "plot.html", lesson):
        assert share_button not in list_buttons(browser, path)
