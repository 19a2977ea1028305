"""The figures of a batch's loss: a matrix over its items or its embedding's columns, or histograms."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import plotly.graph_objects as go

from graphcl_lab.figures import theme
from graphcl_lab.workflows.batch_loss import ContrastedBatch, LossTerms
from graphcl_lab.workflows.loss_breakdown import Matrix

MAX_LABELED_ROWS = 16
BIN_COUNT = 40
SEQUENTIAL_SCALE = [[0, theme.SURFACE_COLOR], [1, theme.GAIN_COLOR]]
DIVERGING_SCALE = [[0, theme.ORANGE], [0.5, theme.SURFACE_COLOR], [1, theme.BLUE]]


def plot_similarity_matrix(terms: LossTerms, ticks: Sequence[str], cell: tuple[int, int], by: str) -> go.Figure:
    """Print NT-Xent's cosines, color by softmax weight, and outline `cell`."""
    percentages = 100 * terms.denominator_fractions
    hover_texts = np.strings.mod("%.1f%% of the denominator", percentages)
    is_anchor = np.eye(len(ticks), percentages.shape[1], len(ticks), dtype=bool)
    title = "exp(cosine / τ), relative to the row's denominator"
    heatmap = {
        "z": np.where(is_anchor, 0, percentages).astype(np.float32),
        "zmax": 50,
        "hovertext": np.where(terms.denominator_mask, hover_texts, "not in the denominator").tolist(),
        "colorbar": theme.build_colorbar(title, tickvals=[0, 25, 50], ticktext=["0", "25%", "≥50%"]),
    }
    heatmap |= _label_cells(terms.cosines, "Cosine")
    return _plot_items(heatmap, terms.batch, ticks, cell, ("View 1 (the anchor)", "View 2"), by, has_negatives=True)


def plot_item_matrix(
    matrix: Matrix, batch: ContrastedBatch, ticks: Sequence[str], cell: tuple[int, int], by: str
) -> go.Figure:
    """Print the values of `matrix`, and color by its terms."""
    assert matrix.terms is not None
    terms = np.nan_to_num(matrix.terms)
    hover_texts = np.strings.add(f"{matrix.term_name} ", np.strings.mod("%.3f", terms))
    heatmap = {
        "z": terms.astype(np.float32),
        "zmax": float(terms.max()) or 1,
        "hovertext": np.where(np.isnan(matrix.terms), "not a negative", hover_texts).tolist(),
        "colorbar": theme.build_colorbar(matrix.term_name),
    }
    heatmap |= _label_cells(matrix.values, matrix.value_name)
    return _plot_items(heatmap, batch, ticks, cell, matrix.axis_titles, by, matrix.has_negatives)


def plot_column_matrix(matrix: Matrix, cell: tuple[int, int]) -> go.Figure:
    """A correlation or covariance matrix, on a diverging scale that reaches at least ±1."""
    size, limit = len(matrix.values), max(float(np.abs(matrix.values).max()), 1)
    heatmap = {
        "type": "heatmap",
        "z": matrix.values.astype(np.float32),
        "zmin": -limit,
        "zmax": limit,
        "customdata": np.arange(size * size).reshape(size, size).tolist(),
        "hovertemplate": f"Columns %{{y}} and %{{x}}<br>{matrix.value_name} %{{z:.2f}}<extra></extra>",
        "colorscale": DIVERGING_SCALE,
        "colorbar": theme.build_colorbar(matrix.value_name),
    }
    axis, margin = {"showgrid": False, "constrain": "domain"}, size / 100
    return theme.create_figure(
        [heatmap, _outline_cells([cell], theme.TEXT_COLOR, 2)],
        xaxis={"title": matrix.axis_titles[1], "range": [-0.5 - margin, size - 0.5 + margin], **axis},
        yaxis={"title": matrix.axis_titles[0], "range": [size - 0.5 + margin, -0.5 - margin], **axis},
        showlegend=False,
    )


def plot_histograms(samples: Mapping[str, np.ndarray], title: str) -> go.Figure:
    """Draw the distributions of `samples` on the same bins: the first filled, and the others as outlines."""
    edges, traces = np.histogram_bin_edges(np.concatenate([*samples.values()]), BIN_COUNT), list[theme.Spec]()
    for (name, values), color in zip(samples.items(), theme.SERIES_COLORS, strict=False):
        fractions = np.histogram(values, edges)[0] / max(len(values), 1)
        steps = {"x": edges.repeat(2), "y": [0, *fractions.repeat(2), 0], "hovertemplate": "%{y:.1%} near %{x:.2f}"}
        style = {"mode": "lines", "line": {"color": color, "width": 2}, "fill": "none" if traces else "tozeroy"}
        traces.append({"name": name, **steps, **style})
    return theme.create_figure(
        traces,
        xaxis={"title": title, "showgrid": False},
        yaxis={"title": "Fraction", "tickformat": ".0%", "rangemode": "tozero"},
        margin={"t": 26},
        showlegend=len(samples) > 1,
    )


def _label_cells(values: np.ndarray, name: str) -> theme.Spec:
    """`customdata` is row × column count + column."""
    digits = 2 if (largest := np.abs(values).max()) < 10 else int(largest < 100)
    texts = np.strings.replace(np.strings.mod(f"%.{digits}f", values.round(digits) + 0.0), "-", "−")
    return {
        "text": (np.strings.replace(texts, "0.", ".") if largest < 10 else texts).tolist(),
        "texttemplate": "%{text}"
        if values.shape[1] <= 2 * MAX_LABELED_ROWS and len(values) <= MAX_LABELED_ROWS
        else "",
        "textfont": {"color": theme.TEXT_COLOR},
        "customdata": np.arange(values.size).reshape(values.shape).tolist(),
        "hovertemplate": f"{name} %{{text}}<br>%{{hovertext}}<extra></extra>",
    }


def _plot_items(
    heatmap: theme.Spec,
    batch: ContrastedBatch,
    ticks: Sequence[str],
    cell: tuple[int, int],
    titles: tuple[str, str],
    by: str,
    has_negatives: bool,
) -> go.Figure:
    """With twice as many columns as rows, the second half compares view 1 with itself."""
    size, column_count = heatmap["z"].shape
    block_count, gap = column_count // size, int(column_count <= 32)
    style = {
        "type": "heatmap",
        "zmin": 0,
        "colorscale": SEQUENTIAL_SCALE,
        "xgap": gap,
        "ygap": gap,
        "showlegend": False,
    }
    rows, columns = np.nonzero(np.tile(batch.same_class_mask & has_negatives, block_count))
    offset, symbol = (0.32, "triangle-ne") if size <= MAX_LABELED_ROWS else (0, "circle")
    false_negatives = {"x": columns + offset, "y": rows - offset, "name": "Negative of the same class"}
    marker = {"symbol": symbol, "color": theme.ORANGE, "size": min(130 / column_count, 8)}
    false_negatives |= {"mode": "markers", "marker": marker, "hoverinfo": "skip"}
    positives = _outline_cells([(index, index) for index in range(size)], theme.BLUE, 1.4) | {"name": "Positive"}
    selected = _outline_cells([cell], theme.TEXT_COLOR, 2.5) | {"showlegend": False}
    x_title = f"{titles[1]}{', then view 1' * (block_count > 1)}, by {by}"
    divider = {"type": "line", "x0": size - 0.5, "x1": size - 0.5, "y0": -0.5, "y1": size - 0.5}
    return theme.create_figure(
        [heatmap | style, positives, false_negatives, selected],
        xaxis={"title": x_title, "range": [-0.6, column_count - 0.4], **_build_axis([*ticks] * block_count)},
        yaxis={"title": f"{titles[0]}, by {by}", "range": [size - 0.4, -0.6], **_build_axis(ticks)},
        shapes=[divider | {"line": {"color": theme.MUTED_COLOR, "width": 1}}] * (block_count - 1),
        margin={"t": 26},
        showlegend=True,
    )


def _build_axis(ticks: Sequence[str]) -> theme.Spec:
    groups = [list(indices) for _, indices in groupby(range(len(ticks)), ticks.__getitem__)]  # one tick for each class
    groups = groups[:: -(-len(groups) // MAX_LABELED_ROWS)]
    texts = [theme.escape_text(ticks[group[0]], 14) for group in groups]
    return {"tickvals": [np.mean(group) for group in groups], "ticktext": texts, "showgrid": False}


def _outline_cells(cells: Sequence[tuple[int, int]], color: str, width: float) -> theme.Spec:
    corners = ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (np.nan, np.nan))
    x, y = zip(*((column + dx, row + dy) for row, column in cells for dx, dy in corners), strict=True)
    return {"x": x, "y": y, "mode": "lines", "line": {"color": color, "width": width}, "hoverinfo": "skip"}
