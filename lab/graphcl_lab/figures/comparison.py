"""The interval plot of differences, and `plot`, which selects the figure for any result."""

import textwrap

import numpy as np
import plotly.graph_objects as go

from graphcl_lab.evaluation.controls import TITLES
from graphcl_lab.evaluation.protocol import METRIC_TITLES
from graphcl_lab.execution.results import SweepResult, describe_controls
from graphcl_lab.figures import theme
from graphcl_lab.figures.leaderboard import LEGEND, plot_leaderboard
from graphcl_lab.figures.reproduction import plot_reproduction
from graphcl_lab.figures.sweeps import build_error_bars, format_sweep_text, plot_gain_curves, plot_pair_heatmap
from graphcl_lab.reproductions.report import Reproduction
from graphcl_lab.workflows.comparison import Comparison

LINE_HEIGHT = 16  # pixels


def plot_intervals(result: SweepResult) -> go.Figure:
    """Plot each cell's gain over its reference, with its interval."""
    table, positions = result.table, list(range(len(result.plans)))
    colors = np.where(table["gain"] > 0, theme.BLUE, theme.ORANGE).tolist()
    fills = np.where(table["significant"], colors, theme.BACKGROUND_COLOR).tolist()
    trace = {"x": table["gain"].tolist(), "y": positions, "mode": "markers"}
    trace["marker"] = {"size": 10, "color": fills, "line": {"color": colors, "width": 1.6}}
    trace["error_x"] = build_error_bars(table["gain"], table["low"], table["high"], color=theme.DISABLED_COLOR)
    labels = [f"{result.format_cell_label(row)} − {TITLES[name]}" for row, name in table["reference"].items()]
    labels = [format_sweep_text(result, label) for label in labels]
    ticks = {"tickvals": positions, "ticktext": [theme.escape_text(label, 80) for label in labels]}
    title = f"Difference in {METRIC_TITLES[result.metric]}; hollow markers are not significant"
    return theme.create_figure(
        [trace | {"hovertemplate": "%{x:+.3g}<extra></extra>"}],
        xaxis={"title": title, **theme.ZERO_LINE},
        yaxis={**ticks, "range": [len(table) - 0.5, -0.5]},
        showlegend=False,
        height=28 * len(table) + 70,
    )


def plot(result: SweepResult | Comparison | Reproduction) -> go.Figure:
    """Plot `result` as a heatmap, curves, intervals or a leaderboard, with its verdict and controls as the caption."""
    if isinstance(result, Reproduction):
        title = f"<b>{theme.escape_text(result.title, 110)}</b>"
        return _add_caption(plot_reproduction(result), title, [f"Budget: {result.budget}.", *result.notes])
    if isinstance(result, Comparison):
        notes = [LEGEND, *result.notes, *map(str.strip, result.verdict.splitlines())]
        return _add_caption(plot_leaderboard(result), "<b>Each method beside its own untrained encoder</b>", notes)
    axes = set(result.plans[0].axes)
    if axes == {"first", "second"} and len(result.plans) > 1:
        figure = plot_pair_heatmap(result)
    elif "augmentation" in axes and axes <= {"augmentation", "strength", "degree_bias", "walk"}:
        figure = plot_gain_curves(result)
    else:
        figure = plot_intervals(result)
    notes = [f"Scores: {result.task.describe()}.", f"{describe_controls(result.controls, result.task)}."]
    notes.append(format_sweep_text(result, result.verdict))
    return _add_caption(figure, figure.layout.title.text or "<b>Gains over the reference</b>", notes)


def _add_caption(figure: go.Figure, title: str, notes: list[str]) -> go.Figure:
    lines = [theme.escape_text(line, 200) for note in notes for line in textwrap.wrap(note, 115)]
    caption_height = 72 + LINE_HEIGHT * len(lines)
    subtitle = {"text": "<br>".join(lines), "font": {"size": 12, "color": theme.MUTED_COLOR}}
    return figure.update_layout(
        title={"text": title, "subtitle": subtitle, "pad": {"t": 20, "l": 8}},
        margin={"t": caption_height, "b": 48},
        width=800,
        height=(figure.layout.height or 440) + caption_height,
        paper_bgcolor=theme.BACKGROUND_COLOR,
    )
