from dataclasses import replace

import numpy as np
import pytest

import graphcl_lab as lab

FAST_OPTIONS = {"epochs": 1, "width": 8, "seeds": 2, "workers": 0, "progress": False}


@pytest.mark.parametrize(
    ("options", "trace_type", "axis"),
    [({}, "heatmap", None), ({"study": "strength"}, "scatter", "y"), ({"axes": {"layers": [1]}}, "scatter", "x")],
)
def test_plot_selects_the_figure_by_study_and_lists_controls(small, options, trace_type, axis):
    result = lab.sweep(small, augmentations=["node_drop"], **options, **FAST_OPTIONS)
    figure = lab.plot(result)
    assert figure.data[0].type == trace_type and "Controls" in figure.layout.title.subtitle.text
    assert axis is None or list(figure.data[0][axis]) == result.table["gain"].tolist()
    if axis:
        bars, table = figure.data[0][f"error_{axis}"], result.table
        np.testing.assert_allclose(
            [table["gain"] - np.array(bars.arrayminus), table["gain"] + np.array(bars.array)], table[["low", "high"]].T
        )


def test_comparison_has_a_panel_for_each_data_set_and_escapes_names(small):
    data = {"multiclass": small, "regression": replace(small, labels=small.sizes + 0.5)}
    result = lab.compare(data, {"<b>a": "node_drop", "b": "subgraph"}, **FAST_OPTIONS)
    figure, rows = lab.plot(result), result.table[result.table["data"] == "regression"]
    trained, untrained, _ = figure.select_traces({"xaxis": "x2"})
    assert list(trained.x) == sorted(rows["score"], reverse=True) and set(untrained.x) == set(rows["untrained"])
    assert any("&lt;b&gt;a" in label for label in figure.layout.yaxis2.ticktext)


@pytest.mark.parametrize(("name", "message"), [("a.svg", "Install one"), ("a.PDF", "Install one"), ("a.png", ".pdf")])
def test_a_figure_that_cannot_be_rendered_is_refused_before_training(run_cli, tmp_path, monkeypatch, name, message):
    monkeypatch.setattr("graphcl_lab.figures.export.Chromium.find_browser", lambda **_: None)
    result = run_cli("sweep", "digits", "--figure", tmp_path / name)
    assert result.exit_code and message in result.stderr and not (tmp_path / "runs").exists()
