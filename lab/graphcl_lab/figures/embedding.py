"""The embedding map: a scatter plot with one point for each graph or node."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.spatial.distance import cdist
from skimage.measure import points_in_poly

from graphcl_core import Graphs, Nodes
from graphcl_lab.data.readers.molecules import INPUT_SMILES
from graphcl_lab.evaluation.projection import Projection
from graphcl_lab.evaluation.targets import has_labels
from graphcl_lab.figures import theme

MAX_SVG_POINTS = 2500  # larger maps are rendered by WebGL
MAX_DRAWN_POINTS = 20_000  # larger maps are sampled, since every click sends the figure again
MAX_ADDED_POINTS = 2000  # a selection of up to this size is drawn in addition to the sample
SMILES_KEYS = ("smiles", INPUT_SMILES)


@dataclass(frozen=True, eq=False)
class Focus:
    """The highlighted item: its `index`, its nearest neighbors, and map coordinates of its views and edited copy."""

    index: int
    neighbor_indices: np.ndarray
    view_points: Sequence[np.ndarray] = ()  # samples of each view
    edited_point: np.ndarray | None = None
    adjacent_indices: np.ndarray | None = None  # at node level, the nodes that share an edge with it


def collect_graph_columns(graphs: Graphs) -> dict[str, np.ndarray]:
    """Return all columns with one value for each graph: labels, then sizes, then the reader's other columns."""
    columns: dict[str, np.ndarray] = {}
    if graphs.labels is not None and has_labels(graphs):
        labels = graphs.labels.reshape(len(graphs), -1).T
        names = graphs.info.get("label_names") or range(len(labels))
        label_columns = {f"label: {name}": values for name, values in zip(names, labels, strict=False)}
        columns = {"label": labels[0]} if len(labels) == 1 else label_columns
    if isinstance(graphs, Nodes):
        columns["degree"] = graphs.graph.degrees[graphs.node_ids]
    else:
        columns |= {"size": graphs.sizes, "edges": graphs.edge_counts}
    extras = {name: values for name, values in graphs.extras.items() if values.ndim == 1 and name not in SMILES_KEYS}
    return columns | {f"column: {name}" if name in columns else name: values for name, values in extras.items()}


def format_value(value: object) -> str:
    return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


def plot_embedding_map(
    projection: Projection,
    values: np.ndarray,
    title: str,
    selection: Sequence[int] = (),
    focus: Focus | None = None,
) -> go.Figure:
    """Color the points by `values`, and dim those outside `selection`. A point's `customdata` is its item's index."""
    points, groups, method = projection.points, _group_by_color(values, title), projection.method
    trace_type = "scatter" if len(points) <= MAX_SVG_POINTS else "scattergl"
    is_drawn = _sample_drawn_points(len(points), selection)
    size = float(np.clip(260 / np.sqrt(is_drawn.sum()), 2.5, 9))
    is_selected = np.isin(np.arange(len(points)), selection)
    traces, labels = [], []
    for number, (name, all_rows, marker) in enumerate(groups):
        rows = all_rows[is_drawn[all_rows]]
        marker = marker | ({"color": marker["color"][is_drawn[all_rows]]} if "colorscale" in marker else {})
        trace = _build_scatter(points[rows], trace_type, {"size": size, "opacity": 0.85, **marker}, dimmed_opacity=0.1)
        trace |= {"customdata": rows.astype(np.int32), "name": theme.escape_text(name, 32), "showlegend": bool(name)}
        trace["selectedpoints"] = np.flatnonzero(is_selected[rows]).tolist() if len(selection) else None
        traces.append(trace | {"hoverinfo": "none", "uid": f"group{number}"})
        has_label = 0 < len(name) <= 12 and len(groups) > 4 and len(rows)
        if has_label and (xy := _find_label_position(points[rows], points[is_drawn])) is not None:
            labels.append(
                {"x": xy[0], "y": xy[1], "text": f"<b>{theme.escape_text(name)}</b>", "name": f"group{number}"}
            )
    axis = {"showticklabels": False, "showgrid": False, "showline": True, "fixedrange": False, "uirevision": method}
    return theme.create_figure(
        traces + (_build_focus_traces(points, focus, trace_type) if focus else []),
        xaxis={"title": f"{method.upper()} 1", **axis},
        yaxis={"title": f"{method.upper()} 2", "scaleanchor": "x", **axis},
        annotations=[label | {"bgcolor": theme.BACKGROUND_COLOR, "opacity": 0.85, "borderpad": 2} for label in labels],
        legend={"itemsizing": "constant", "itemwidth": 30, "uirevision": title},
        legend2={"orientation": "h", "x": 0, "y": -0.06, "yanchor": "top", "font": {"size": 11}},
        showlegend=True,
        dragmode="lasso",
        modebar={"uirevision": "kept"},
        margin={"t": 28, "r": 30, "b": 56},
    )


def find_undrawn_points(
    points: np.ndarray, values: np.ndarray, polygon: np.ndarray, hidden_traces: Sequence[str]
) -> np.ndarray:
    """Return the indices of the unsampled points in `polygon`, except those whose trace uid is in `hidden_traces`."""
    is_candidate = ~_sample_drawn_points(len(points))
    for number, (_, rows, _) in enumerate(_group_by_color(values, "")):
        is_candidate[rows] &= f"group{number}" not in hidden_traces
    return np.flatnonzero(is_candidate)[points_in_poly(points[is_candidate], polygon)]


def _sample_drawn_points(count: int, selection: Sequence[int] = ()) -> np.ndarray:
    is_drawn = np.random.default_rng(0).permutation(count) < MAX_DRAWN_POINTS
    is_drawn[list(selection) if len(selection) <= MAX_ADDED_POINTS else []] = True
    return is_drawn


def _build_scatter(points: np.ndarray, trace_type: str, marker: theme.Spec, dimmed_opacity: float = 1) -> theme.Spec:
    style = {"mode": "markers", "marker": marker, "unselected": {"marker": {"opacity": dimmed_opacity}}}
    return {"type": trace_type, "x": points[:, 0], "y": points[:, 1], **style}


def _group_by_color(values: np.ndarray, title: str) -> list[tuple[str, np.ndarray, theme.Spec]]:
    """Return (name, rows, marker) for one continuous color scale, or for each of the most frequent `values`."""
    column, max_categories = pd.Series(values).infer_objects(), len(theme.CATEGORY_COLORS)
    present = column.dropna()
    groups: list[tuple[str, np.ndarray, theme.Spec]]
    groups = [("missing", np.flatnonzero(column.isna()), {"color": theme.BORDER_COLOR})]
    if pd.api.types.is_numeric_dtype(present) and present.nunique() > max_categories:
        low, high = present.quantile([0.01, 0.99])  # so that an outlier does not compress the scale
        marker = {"color": present.to_numpy(np.float32), "colorscale": "Viridis", "cmin": low, "cmax": high}
        marker["colorbar"] = theme.build_colorbar(theme.escape_text(title), x=1.04)
        groups.append(("", present.index.to_numpy(), marker))
    else:
        frequent = sorted(present.value_counts().index[:max_categories], key=lambda v: (isinstance(v, str), v))
        groups.append(("other", present.index[~present.isin(frequent)].to_numpy(), {"color": theme.DISABLED_COLOR}))
        for value, color in zip(frequent, theme.CATEGORY_COLORS, strict=False):
            groups.append((format_value(value), present.index[present == value].to_numpy(), {"color": color}))
    return [group for group in groups if len(group[1])]


def _find_label_position(group: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """Return a point where `group` is the local majority of `points`. A label there supplements the color."""
    candidates, radius = group[:: -(-len(group) // 30)], 0.3
    members, totals = ((cdist(xy, candidates, "chebyshev") < radius).sum(0) for xy in (group, points))
    best = int(np.argmax(members * members / totals))
    return candidates[best] if members[best] > 0.5 * totals[best] else None


def _build_focus_traces(points: np.ndarray, focus: Focus, trace_type: str) -> list[theme.Spec]:
    layers: list[tuple[str, np.ndarray, theme.Spec]] = [
        (f"View {index + 1}", xy, {"symbol": symbol, "size": 7, "line": {"color": theme.TEXT_COLOR, "width": 1.3}})
        for index, (xy, symbol) in enumerate(zip(focus.view_points, ("x-thin", "cross-thin"), strict=False))
    ]
    circle = {"symbol": "circle-open", "size": 11, "color": theme.TEXT_COLOR}
    star = {
        "symbol": "star",
        "size": 18,
        "color": theme.TEXT_COLOR,
        "line": {"color": theme.BACKGROUND_COLOR, "width": 1.5},
    }
    is_node = focus.adjacent_indices is not None  # whose "neighbours" would be the adjacent nodes
    nearest, chosen = ("Nearest", "Chosen node") if is_node else ("Neighbours", "Chosen graph")
    layers += [(nearest, points[focus.neighbor_indices], circle), (chosen, points[[focus.index]], star)]
    if focus.edited_point is not None:
        diamond = {"symbol": "diamond-open", "size": 20, "color": theme.TEXT_COLOR, "line": {"width": 2}}
        layers.append(("Edited by hand", focus.edited_point, diamond))
    options = {"legend": "legend2", "hoverinfo": "skip"}
    traces = [_build_scatter(xy, trace_type, marker) | {"name": name, **options} for name, xy, marker in layers]
    if focus.adjacent_indices is not None:
        path = np.full(2 * len(focus.adjacent_indices), focus.index)  # returns to the chosen node after each edge
        path[1::2] = focus.adjacent_indices
        opacity = float(np.clip(2 / np.sqrt(len(path) + 1), 0.15, 0.7))  # a hub's edges would hide the points
        style = {"mode": "lines", "line": {"color": theme.TEXT_COLOR, "width": 1}, "opacity": opacity}
        traces.insert(0, _build_scatter(points[path], trace_type, {}) | style | {"name": "Its edges", **options})
    return traces
