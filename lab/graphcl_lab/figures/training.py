"""The metrics that a method records and the probe's score on one epoch axis, with the controls as horizontal lines."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from graphcl_lab.evaluation.controls import HEADINGS, UNTRAINED
from graphcl_lab.evaluation.protocol import METRIC_TITLES, EvaluationProtocol
from graphcl_lab.figures import theme
from graphcl_lab.workflows.recording import Recording

METRIC_LABELS = {"rank": "Positive's<br>rank", "dropped": "Edges<br>dropped", "probability": "Probability"}
SCORE_HEIGHT, METRIC_HEIGHT, GAP_HEIGHT, MARGIN_HEIGHT = 190, 84, 20, 72  # pixels
MAX_MARKER_COUNT = 45


def format_metric_title(protocol: EvaluationProtocol) -> str:
    return METRIC_TITLES[protocol.metric] + ("" if protocol.metric == "r2" else " (%)")


def get_run_color(recording: Recording) -> str:
    return theme.SERIES_COLORS[(recording.number - 1) % len(theme.SERIES_COLORS)]


def _group_metrics(history: Sequence[Mapping[str, float]]) -> dict[str, list[str]]:
    """Return the recorded metrics by panel. Those that start with "probability_" share one."""
    groups: dict[str, list[str]] = {"loss": ["loss"]}
    for name in history[0] if history else ():
        if name not in ("epoch", "seconds", "loss"):
            groups.setdefault("probability" if name.startswith("probability_") else name, []).append(name)
    return groups


def _get_objective(recording: Recording) -> tuple[object, object]:
    return recording.settings.method, recording.settings.get_active_settings().get("loss")


def _build_curve(recording: Recording, points: Mapping[float, float], axis: str, is_emphasized: bool) -> theme.Spec:
    # A stored run has only its first and last weights, so its two scores are not interpolated.
    is_endpoints_only = axis == "y" and len(points) == 2 and max(points) > 1
    mode = "markers" if is_endpoints_only else "lines" if len(points) > MAX_MARKER_COUNT else "lines+markers"
    symbol = theme.SYMBOLS[(recording.number - 1) % len(theme.SYMBOLS)]
    return {
        **{"x": list(points), "y": list(points.values()), "yaxis": axis, "mode": mode, "hovertemplate": "%{y:.3g}"},
        "line": {"color": get_run_color(recording), "width": 2.2 if is_emphasized else 1.4},
        "marker": {"size": 9 if is_endpoints_only else 5, "symbol": symbol},
        **{"name": recording.title, "legendgroup": recording.title, "showlegend": False},
        "opacity": 1 if is_emphasized else 0.6,
    }


def _build_metric_curves(recording: Recording, names: list[str], axis: str, is_emphasized: bool) -> list[theme.Spec]:
    """The curves of a shared panel are colored by metric, so only those of the emphasized run are drawn."""
    curves = []
    for index, name in enumerate(names if is_emphasized or len(names) == 1 else ()):
        points = {row["epoch"]: row[name] for row in recording.history if name in row}
        curves.append(curve := _build_curve(recording, points, axis, is_emphasized))
        if len(names) > 1:
            label, color = theme.format_label(name.partition("_")[2]), theme.CATEGORY_COLORS[index % 10]
            curve |= {"name": label, "legendgroup": label, "showlegend": True, "line": {"color": color, "width": 1.6}}
    return curves


def plot_training_curves(
    recordings: Sequence[Recording],
    protocol: EvaluationProtocol | None,
    controls: Mapping[str, float],
    epochs: int,
    untrained_scores: Sequence[float] = (),
    labels: Mapping[Recording, str] | None = None,
) -> go.Figure:
    """The last of `recordings` is emphasized. If `protocol` is None, the score panel is omitted.

    A run of another method or loss shows only its score, since its other metrics are not comparable.
    A band spans `untrained_scores`, one for each seed. `labels` replace the runs' titles in the legend.
    """
    groups, traces, scores = _group_metrics(recordings[-1].history if recordings else []), [], list[float]()
    metric_axes = {group: f"y{index}" for index, group in enumerate(groups, 2)}
    for recording in recordings:
        is_emphasized, curves = recording is recordings[-1], []
        if not protocol or _get_objective(recording) == _get_objective(recordings[-1]):
            for group, names in groups.items():
                curves += _build_metric_curves(recording, names, metric_axes[group], is_emphasized)
        if protocol:
            points = recording.collect_scores(protocol.key)
            curves.append(_build_curve(recording, points, "y", is_emphasized))
            scores += points.values()
        label = theme.escape_text((labels or {}).get(recording, recording.title))
        traces += [curves[0] | {"showlegend": len(recordings) > 1, "name": label}, *curves[1:]]
    last_epoch = max([epochs, 1, *(recording.frames[-1].epoch for recording in recordings)])
    titles = {axis: METRIC_LABELS.get(group) or theme.format_label(group) for group, axis in metric_axes.items()}
    heights = dict.fromkeys(titles, METRIC_HEIGHT * (2 if len(titles) == 1 else 1))
    if protocol:
        titles["y"], heights["y"] = f"Probe {format_metric_title(protocol)}", SCORE_HEIGHT
    total_height, offset = sum(heights.values()) + GAP_HEIGHT * (len(heights) - 1), 0
    axes: dict[str, theme.Spec] = {}
    for axis, height in reversed(heights.items()):
        domain = [offset / total_height, (offset + height) / total_height]
        ticks = {"nticks": 6 if axis == "y" else 4, "showticklabels": bool(recordings)}
        axes[axis.replace("y", "yaxis")] = {"domain": domain, "title": titles[axis], **ticks}
        offset += height + GAP_HEIGHT
    traces += [{"x": [], "y": [], "yaxis": axis, "showlegend": False} for axis in heights]  # keeps empty axes visible
    placeholder = {"text": "Press Play, and watch the encoder learn.", "xref": "paper", "yref": "paper"}
    style = {"font": {"color": theme.MUTED_COLOR, "size": 13}, "bgcolor": theme.BACKGROUND_COLOR, "borderpad": 6}
    annotations = [] if recordings else [placeholder | {"x": 0.5, "y": 0.5, **style}]
    shapes: list[theme.Spec] = []
    if protocol and controls:
        # A control far below the others would compress the curve, so it gets only a label at the bottom of the axis.
        cutoff = min([max(controls.values()), *scores]) - (0.2 if protocol.metric == "r2" else 20)
        visible = [value for value in (*controls.values(), *untrained_scores, *scores) if value >= cutoff]
        span = max(np.ptp(visible), 0.02 if protocol.metric == "r2" else 2)
        bottom = min(visible) - span * (0.08 + 0.12 * sum(value < cutoff for value in controls.values()))
        axes["yaxis"]["range"] = [bottom, top := min(visible) + 1.12 * span]
        shapes, control_labels = _build_control_lines(controls, protocol, bottom, 0.085 * (top - bottom))
        annotations += control_labels
        if len(untrained_scores) > 1:
            band = {"xref": "paper", "x0": 0, "x1": 1, "y0": min(untrained_scores), "y1": max(untrained_scores)}
            style = {"fillcolor": theme.DISABLED_COLOR, "opacity": 0.2, "line": {"width": 0}, "layer": "below"}
            shapes.append({"type": "rect", **band, **style})
    xaxis = {"title": "Epoch", "range": [-0.015 * last_epoch, 1.015 * last_epoch], "anchor": [*heights][-1]}
    return theme.create_figure(
        traces,
        xaxis=xaxis | ({"dtick": 1} if last_epoch < 10 else {}),
        **axes,
        shapes=shapes,
        annotations=annotations,
        legend={"tracegroupgap": 0},
        hovermode="x unified",
        hoversubplots="axis",
        height=total_height + MARGIN_HEIGHT,
        margin={"l": 70, "r": 150 if protocol else 8, "t": 26},
        meta={"narrow": {"margin": {"l": 44, "r": 4, "t": 26}, "annotations": list(map(_move_inside, annotations))}},
    )


def _move_inside(annotation: theme.Spec) -> theme.Spec:
    """A narrow figure has no margin for the labels of the controls."""
    inside = {"xanchor": "right", "xshift": 0, "bgcolor": theme.BACKGROUND_COLOR, "opacity": 0.85}
    return annotation | inside if "xanchor" in annotation else annotation


def _build_control_lines(
    controls: Mapping[str, float], protocol: EvaluationProtocol, bottom: float, spacing: float
) -> tuple[list[theme.Spec], list[theme.Spec]]:
    """Return a line for each control, and its label in the margin. Labels are at least `spacing` apart."""
    lines, labels, label_y = [], [], -float("inf")
    for name, value in sorted(controls.items(), key=lambda item: item[1]):
        color, dash = (theme.TEXT_COLOR, "dash") if name == UNTRAINED else (theme.MUTED_COLOR, "dot")
        endpoints = {"xref": "paper", "x0": 0, "x1": 1, "y0": value, "y1": value}
        lines.append({"type": "line", **endpoints, "line": {"color": color, "width": 1.2, "dash": dash}})
        text = f"{'↓ ' if value < bottom else ''}{protocol.format_score(value)} {HEADINGS[name]}"
        value = max(value, bottom + 0.3 * spacing)
        label_y = max(value, label_y + spacing)
        anchor = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 4, "yref": "y", "y": value}
        shift = 15 * (label_y - value) / spacing  # in pixels, since a label outside the axis range is not drawn
        labels.append({"text": text, **anchor, "yshift": shift, "font": {"size": 11, "color": color}})
    return lines, labels
