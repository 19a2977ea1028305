"""Figures of a sweep: the heatmap of pairs, and curves over strength and pattern. `customdata` is the table row."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from graphcl_lab.evaluation.controls import TITLES
from graphcl_lab.execution.results import SweepResult
from graphcl_lab.figures import theme
from graphcl_lab.figures.training import format_metric_title

GRID_WIDTH, NARROW_GRID_WIDTH = 400, 220  # the least that the cells get together, in pixels
CELL_WIDTH_EM = 3.6  # of the longest text, as in "(−0.123)"


def replace_names(text: str, titles: Mapping[str, str]) -> str:
    """Replace each whole word of `text` that is a key of `titles`."""
    return re.sub(r"\w+", lambda match: titles.get(match[0], match[0]), text)


def format_sweep_text(result: SweepResult, text: str) -> str:
    """Spell the augmentations in `text`, such as a verdict, as the figures' axes do."""
    names = {plan.axes.get(axis) for plan in result.plans for axis in ("first", "second", "augmentation")} - {None}
    titles = {name: theme.format_label(name) for name in map(str, names)}
    return replace_names(text, titles | {"degree_bias": "degree bias"})


def build_error_bars(gain: pd.Series, low: pd.Series, high: pd.Series, **style: object) -> theme.Spec:
    return {"array": (high - gain).tolist(), "arrayminus": (gain - low).tolist(), "width": 0, **style}


def plot_pair_heatmap(result: SweepResult, selected_row: int | None = None) -> go.Figure:
    """Print the scores and color by gain. A gain that is not significant is translucent and in parentheses."""
    table, format_score = result.table, result.task.format_score
    names = list(dict.fromkeys([*table["first"], *table["second"]]))
    background, insignificant, significant = np.full((3, len(names), len(names)), np.nan)
    rows, tooltips = np.full(background.shape, None), np.full(background.shape, "", object)
    annotations, outlines = [], []
    for row, cell in enumerate(table.to_dict("records")):
        y, x = names.index(cell["second"]), names.index(cell["first"])
        background[y, x], rows[y, x], tooltips[y, x] = 0, row, _format_tooltip(result, row)
        (significant if cell["significant"] else insignificant)[y, x] = cell["gain"]
        text = "failed" if pd.notna(cell["error"]) else "·"
        if cell["seeds"]:
            gain = format_score(cell["gain"], "+").replace("-", "−") if pd.notna(cell["gain"]) else ""
            score = format_score(cell["score"])
            score, gain = (f"<b>{score}</b>", gain) if cell["significant"] else (score, gain and f"({gain})")
            text = f"{score}<br><span style='font-size:78%'>{gain}</span>"
        color = theme.TEXT_COLOR if cell["significant"] else theme.MUTED_COLOR
        annotations.append({"x": x, "y": y, "text": text, "font": {"color": color}})
        if row == selected_row:
            box = {"x0": x - 0.48, "x1": x + 0.48, "y0": y - 0.48, "y1": y + 0.48}
            outlines.append({"type": "rect", **box, "line": {"color": theme.TEXT_COLOR, "width": 2}})
    limit = max(table["gain"].abs().fillna(0).max(), 0.02 if result.metric == "r2" else 2)
    colorbar = theme.build_colorbar("Gain", len=0.55, y=1, yanchor="top", x=0.9)
    layers: list[theme.Spec] = [
        {"z": background, "customdata": rows.tolist(), "text": tooltips.tolist(), "hoverinfo": "text"},
        {"z": insignificant, "opacity": theme.INSIGNIFICANT_OPACITY},
        {"z": significant, "showscale": True, "colorbar": colorbar},
    ]
    axis = {"tickvals": list(range(len(names))), "ticktext": [_format_name(name) for name in names], "showgrid": False}
    metric = format_metric_title(result.task)
    title = (f"<b>{metric[0].upper()}{metric[1:]}</b>,", f"coloured by gain over {TITLES[result.reference]}")
    narrow_layout = {
        "title": {"text": "<br>".join(title), "font": {"size": 12}, "pad": {"t": 16}},
        "font": {"size": min(13, NARROW_GRID_WIDTH / len(names) / CELL_WIDTH_EM)},
        "xaxis": axis | {"tickangle": -45},
        "yaxis": axis | {"autorange": "reversed"},
        "margin": {"t": 48, "r": 0},
    }
    return theme.create_figure(
        [theme.build_gain_heatmap(limit) | {"hoverongaps": False} | layer for layer in layers],
        title=" ".join(title),
        font={"size": min(15, GRID_WIDTH / len(names) / CELL_WIDTH_EM)},
        meta={"narrow": narrow_layout},
        xaxis={"title": "One view", **axis},
        yaxis={"title": "The other view", "autorange": "reversed", **axis},
        annotations=annotations,
        shapes=outlines,
        margin={"t": 34},
    )


def plot_gain_curves(result: SweepResult) -> go.Figure:
    """Plot a strength or pattern study, with a line for each augmentation. Hollow markers are not significant."""
    table = result.table
    titles = {"strength": "Strength", "degree_bias": "Degree bias (leaves ← → hubs)", "walk": "Walk"}
    settings = [name for name in titles if name in table and table[name].notna().any()]
    order = list(dict.fromkeys(["node_drop", "edge_perturb", "attr_mask", "subgraph", *table["augmentation"]]))
    domains = [[0, 1]] if len(settings) == 1 else [[0, 0.58], [0.64, 1]]
    traces, axes = [], {}
    for setting, domain, suffix in zip(settings, domains, ("", "2"), strict=False):
        axes[f"xaxis{suffix}"] = {"title": titles[setting], "domain": domain, "showgrid": False}
        for name, cells in table[table[setting].notna()].groupby("augmentation", sort=False):
            series = order.index(name) % len(theme.SERIES_COLORS)
            color, x, mode = theme.SERIES_COLORS[series], cells[setting], "markers"
            if setting != "walk":  # offset the lines slightly, so that their error bars do not overlap
                x, mode = x + (series - 1.5) * np.ptp(x) / 90, "lines+markers"
            fills = np.where(cells["significant"], color, theme.BACKGROUND_COLOR).tolist()
            trace = {
                "x": x.tolist(),
                "y": cells["gain"].tolist(),
                "line": {"color": color, "width": 1.6},
                "marker": {"size": 7, "symbol": theme.SYMBOLS[series], "color": fills},
                "marker_line": {"color": color, "width": 1.4},
                "error_y": build_error_bars(cells["gain"], cells["low"], cells["high"], color=color, thickness=0.6),
                "customdata": cells.index.tolist(),
                "text": [_format_tooltip(result, row) for row in cells.index],
                "hoverinfo": "text",
            }
            traces.append(trace | {"xaxis": f"x{suffix}", "name": _format_name(name), "mode": mode})
    yaxis = {"title": f"Gain over<br>{TITLES[result.reference]}", **theme.ZERO_LINE}
    return theme.create_figure(traces, **axes, yaxis=yaxis, margin={"t": 24}, showlegend=True)


def _format_name(name: str) -> str:
    return theme.escape_text(theme.format_label(name), 24)


def _format_tooltip(result: SweepResult, row: int) -> str:
    cell, lines = result.table.iloc[row], []
    if cell["seeds"]:
        lines.append(
            f"{result.task.format_score(cell['score'])} over {cell['seeds']} seed{'s' * int(cell['seeds'] > 1)}"
        )
    if pd.notna(cell["low"]):
        gain, low, high = (result.task.format_score(cell[column], "+") for column in ("gain", "low", "high"))
        lines.append(f"Gain {gain} ({low} to {high}): {'significant' if cell['significant'] else 'not significant'}")
    if pd.notna(cell["error"]):
        lines.append(theme.escape_text(cell["error"], 100))
    label = theme.escape_text(format_sweep_text(result, result.format_cell_label(row)))
    return "<br>".join([f"<b>{label}</b>", *(lines or ["Not run yet"])])
