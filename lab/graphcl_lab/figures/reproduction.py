"""Measured and published scores of a reproduction, as a dot plot or as pairs of heatmaps."""

import base64

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from graphcl_lab.figures import theme
from graphcl_lab.figures.drawing import render_svg
from graphcl_lab.figures.graph_layout import compute_layout
from graphcl_lab.reproductions.published import HEATMAP_ROWS
from graphcl_lab.reproductions.report import Reproduction

ROW_HEIGHT, IMAGE_HEIGHT = 19, 250  # pixels


def plot_reproduction(result: Reproduction) -> go.Figure:
    return _plot_heatmaps(result) if result.setting == "heatmap" else _plot_scores(result)


def _plot_scores(result: Reproduction) -> go.Figure:
    table = result.table[~result.table["method"].isin(["Majority class", "Mean label"])]
    fields = {"data": "{data}", "labels": "{labels:.0%} of labels", "depth": "depth {depth}", "attack": "{attack}"}
    groups = table.apply(", ".join(field for column, field in fields.items() if column in table).format_map, axis=1)
    starts = groups != groups.shift()
    positions = np.arange(len(table)) + 1.4 * starts.cumsum()
    series = {  # score column, standard deviation column, marker, vertical offset
        "Ours": ("mean", "std", {"color": theme.BLUE, "size": 8}, 0),
        "Ours, selected on test data": ("optimistic", "", {"color": theme.BLUE, "symbol": "circle-open", "size": 7}, 0),
        "Untrained": ("untrained", "", {"color": theme.MUTED_COLOR, "symbol": "circle-open", "size": 7}, 0),
        "The paper": ("paper", "paper_std", {"color": theme.ORANGE, "symbol": "diamond", "size": 8}, 0.2),
    }
    traces, images, captions = [], [], []
    for name, (column, std_column, marker, offset) in series.items():
        if column in table and table[column].notna().any():
            errors = table[std_column].astype(float).tolist() if std_column else []
            trace = {"x": table[column].astype(float).tolist(), "y": (positions + offset).tolist(), "marker": marker}
            trace["error_x"] = {"array": errors, "width": 0, "thickness": 1.2, "color": marker["color"]}
            trace["hovertemplate"] = f"{name}: %{{x:.1f}}<extra></extra>"
            traces.append(trace | {"name": name, "mode": "markers"})
    examples = list(result.pictures.items())[-2:]
    height = ROW_HEIGHT * (positions.max() + 1) + 50 + IMAGE_HEIGHT * bool(examples)
    bottom = IMAGE_HEIGHT * bool(examples) / height
    for index, (caption, view) in enumerate(examples):
        svg = render_svg(compute_layout(view.original), view)
        uri = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
        anchor = {"x": 0.22 + 0.54 * index, "xref": "paper", "yref": "paper", "xanchor": "center"}
        images.append(anchor | {"source": uri, "y": 0.66 * bottom, "sizex": 0.45, "sizey": 0.66 * bottom})
        text = f"{theme.escape_text(caption)}<br>once the orange edge is added"
        captions.append(anchor | {"text": text, "y": 0.7 * bottom, "yanchor": "bottom"})
    headings = [f"<b>{theme.escape_text(group)}</b>" for group in groups[starts]]
    yaxis = {"range": [positions.max() + 1, -0.3], "domain": [bottom, 1], "gridcolor": theme.SURFACE_COLOR}
    yaxis["tickvals"] = [*positions, *(positions[starts] - 1)]
    yaxis["ticktext"] = [*map(theme.escape_text, table["method"]), *headings]
    axes = {"xaxis": {"title": "Score, with its standard deviation over seeds"}, "yaxis": yaxis}
    return theme.create_figure(traces, **axes, images=images, annotations=captions, height=height, showlegend=True)


def _plot_heatmaps(result: Reproduction) -> go.Figure:
    """The axes are ordered as in the paper. Color scales are independent, since only the patterns are compared."""
    pairs = result.table[result.table["study"] == "pairs"]
    datasets, traces, axes, titles = list(pairs.groupby("data", sort=False)), [], {}, []
    names = [theme.format_label(name).replace(" ", "<br>") for name in HEATMAP_ROWS]
    for row, (dataset, cells) in enumerate(datasets):
        cells = cells.set_index(pd.MultiIndex.from_tuples(cells["views"]))
        cells = cells.loc[[(first, second) for first in HEATMAP_ROWS for second in HEATMAP_ROWS[::-1]]]
        top = 1 - (row + 0.12) / len(datasets)
        for column, source in enumerate(("mean", "paper")):
            if (gains := cells[source].astype(float)).isna().all():
                continue
            axis, left, is_opaque = 2 * row + column + 1, 0.55 * column, cells["significant"] | (source == "paper")
            texts = np.where(is_opaque, gains.map("{:+.1f}".format), gains.map("({:+.1f})".format)).reshape(5, 5)
            trace = theme.build_gain_heatmap(max(gains.abs().max(), 2))
            trace["z"] = np.where(is_opaque, gains, theme.INSIGNIFICANT_OPACITY * gains).reshape(5, 5)
            trace |= {"x": names[::-1], "y": names, "xaxis": f"x{axis}", "yaxis": f"y{axis}", "text": texts.tolist()}
            traces.append(trace | {"texttemplate": "%{text}", "textfont": {"color": theme.TEXT_COLOR}})
            style, domain = {"showgrid": False, "tickfont": theme.MUTED_FONT}, [max(top - 0.76 / len(datasets), 0), top]
            axes[f"xaxis{axis}"] = style | {"domain": [left, left + 0.45], "anchor": f"y{axis}"}
            axes[f"yaxis{axis}"] = style | {"domain": domain, "anchor": f"x{axis}", "autorange": "reversed"}
            anchor = {"x": left, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
            correlation = result.findings["rank_correlations"].get(dataset)
            note = f"the paper; rank correlation {correlation:+.2f}" if column else "ours (brackets: not significant)"
            titles.append(anchor | {"text": f"<b>{theme.escape_text(dataset)}</b>, {note}"})
    return theme.create_figure(traces, **axes, annotations=titles, height=330 * len(datasets))
