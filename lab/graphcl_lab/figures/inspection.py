"""Draws an `Inspection`: values on a graph's nodes or edges, reconstructed features, and a metric's history."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from graphcl_lab.figures import theme
from graphcl_lab.figures.drawing import render_svg
from graphcl_lab.figures.graph_layout import GraphLayout, get_element_color
from graphcl_lab.figures.similarity import DIVERGING_SCALE
from graphcl_lab.workflows.method_inspection import Drawing, Overlay


def render_method_drawing(layout: GraphLayout, drawing: Drawing) -> str:
    underlay = render_overlay(layout, drawing.overlay) if drawing.overlay else ""
    if underlay and layout.neighborhood:  # the colors of the classes would compete with the scale
        layout = replace(layout, fill_colors=[theme.MUTED_COLOR] * len(layout.xy))
    return render_svg(_replace_categories(layout, drawing.categories), drawing.view, underlay=underlay)


def _replace_categories(layout: GraphLayout, categories: Mapping[int, object]) -> GraphLayout:
    """`categories` are values of the first categorical feature, which is what a drawing shows of a node."""
    labels, colors = list(layout.atom_labels), list(layout.fill_colors)
    known = next(iter(layout.graph.node_features.categories.values()), ())
    for node, value in categories.items():
        if labels:
            labels[node], colors[node] = str(value), get_element_color(str(value))
        elif value in known and not layout.neighborhood:
            colors[node] = theme.CATEGORY_COLORS[known.index(value) % len(theme.CATEGORY_COLORS)]
    return replace(layout, atom_labels=labels, fill_colors=colors)


def render_overlay(layout: GraphLayout, overlay: Overlay) -> str:
    """Low values are orange and high ones blue, more opaque toward either limit."""
    (low, high), size, elements = overlay.limits, float(np.clip(0.42 * layout.spacing, 6, 14)), []
    levels = (overlay.values - low) / (high - low or 1)
    levels = np.sqrt(levels) if overlay.is_sequential else 2 * levels - 1
    for index in (layout.edges if overlay.is_on_edges else layout.nodes).tolist():
        if np.isnan(level := levels[index]) or (overlay.is_sequential and not level):
            continue
        color, title = theme.BLUE if level >= 0 else theme.ORANGE, f"<title>{overlay.values[index]:.3f}</title>"
        style = f'class="overlay" opacity="{0.08 + (0.42 if layout.atom_labels else 0.62) * abs(level):.2f}"'
        if overlay.is_on_edges:
            ends = layout.xy[layout.graph.edges[index]]
            ends = ends + 0.22 * bool(layout.atom_labels) * (ends[::-1] - ends)  # leaves the atoms' labels clear
            path = "M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*ends.ravel())
            elements.append(
                f'<path {style} d="{path}" stroke="{color}" stroke-width="{0.55 * size:.1f}">{title}</path>'
            )
        else:
            center = 'cx="{:.1f}" cy="{:.1f}"'.format(*layout.xy[index])
            elements.append(f'<circle {style} {center} r="{size:.1f}" fill="{color}">{title}</circle>')
    return "".join(elements)


def plot_tables(tables: Mapping[str, pd.DataFrame]) -> go.Figure:
    """Draw two tables of equal shape on one scale: side by side or, if they have one row each, as bars."""
    first = next(iter(tables.values()))
    columns = [theme.escape_text(name, 22) for name in first.columns]
    if len(first) == 1:
        bars = [{"type": "bar", "name": name, "x": columns, "y": table.iloc[0]} for name, table in tables.items()]
        return theme.create_figure(bars, xaxis={"type": "category"}, yaxis=theme.ZERO_LINE, margin={"t": 26})
    limit, traces, axes = float(np.nanmax(np.abs([*tables.values()]), initial=1e-9)), [], {}
    rows = [theme.escape_text(name, 18) for name in first.index]
    for number, (name, table) in enumerate(tables.items(), 1):
        trace = {"type": "heatmap", "z": table.to_numpy(np.float32), "x": columns, "y": rows, "xaxis": f"x{number}"}
        trace |= {"zmin": -limit, "zmax": limit, "colorscale": DIVERGING_SCALE, "xgap": 1, "ygap": 1}
        trace |= {"showscale": number == 1, "colorbar": theme.build_colorbar("")}
        traces.append(trace | {"hovertemplate": f"%{{y}}, %{{x}}<br>{name} %{{z:.2f}}<extra></extra>"})
        domain = [0, 0.48] if number == 1 else [0.52, 1]
        axes[f"xaxis{number}"] = {"domain": domain, "title": name, "type": "category", "showgrid": False}
    return theme.create_figure(traces, yaxis={"autorange": "reversed", "type": "category", "showgrid": False}, **axes)


def plot_fractions(history: Sequence[Mapping[str, float]], labels: Mapping[str, str], epoch: float) -> go.Figure:
    """Stack the metrics `labels` over the epochs, and mark `epoch`."""
    epochs = [row["epoch"] for row in history]
    traces = [
        {"x": epochs, "y": [row[name] for row in history], "name": label, "stackgroup": "all", "line": {"width": 1}}
        | {"mode": "lines" if len(history) > 1 else "markers", "hovertemplate": "%{y:.0%}"}
        for name, label in labels.items()
    ]
    marker = {"type": "line", "x0": epoch, "x1": epoch, "yref": "paper", "y0": 0, "y1": 1}
    return theme.create_figure(
        traces,
        xaxis={"title": "Epoch", "showgrid": False} | ({"dtick": 1} if len(history) < 10 else {}),
        yaxis={"tickformat": ".0%", "range": [0, 1]},
        shapes=[marker | {"line": {"color": theme.TEXT_COLOR, "width": 1.5, "dash": "dot"}}] * (epoch >= epochs[0]),
        hovermode="x unified",
        legend={"traceorder": "normal"},
        margin={"t": 26},
    )
