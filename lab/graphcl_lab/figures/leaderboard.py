"""The leaderboard of a comparison: one panel for each data set."""

import textwrap

import plotly.graph_objects as go

from graphcl_lab.evaluation.controls import HEADINGS, UNTRAINED
from graphcl_lab.figures import theme
from graphcl_lab.figures.sweeps import build_error_bars
from graphcl_lab.workflows.comparison import Comparison

ROW_HEIGHT, PANEL_SPACING = 22, 84  # pixels
CONSTANT_CONTROLS = ("majority", "mean")  # they would compress the axis
MARKERS = {
    "Trained": {"color": theme.BLUE, "size": 9},
    "Untrained": {"color": theme.ORANGE, "symbol": "circle-open", "size": 9, "line": {"width": 1.6}},
    "Without an encoder": {"color": theme.MUTED_COLOR, "symbol": "diamond", "size": 8},
}
LEGEND = "A bar is the 95% interval of the gain: it excludes the untrained marker where the gain is significant (*)."


def plot_leaderboard(comparison: Comparison) -> go.Figure:
    panels = {
        data: {name: value for name, value in result.baselines.items() if name not in CONSTANT_CONTROLS}
        for data, result in comparison.sweeps.items()
    }
    heights = {data: ROW_HEIGHT * (len(comparison.sweeps[data].plans) + len(panels[data])) for data in panels}
    total_height = sum(heights.values()) + PANEL_SPACING * len(panels)
    axes: dict[str, theme.Spec] = {}
    traces, titles, offset = [], [], 0
    for index, (data, controls) in enumerate(panels.items(), 1):
        table = comparison.get_leaderboard(data)
        labels = [
            f"{row['rank']}. {row['method']}{' *' * row['gain_significant']}" if row["seeds"] else row["method"]
            for row in table.to_dict("records")
        ]
        labels += [HEADINGS[name] for name in controls]
        scores = (table["score"].tolist(), table[UNTRAINED].tolist(), list(controls.values()))
        for (name, marker), x, start in zip(MARKERS.items(), scores, (0, 0, len(table)), strict=True):
            trace = {"x": x, "y": list(range(start, start + len(x))), "xaxis": f"x{index}", "yaxis": f"y{index}"}
            trace |= {"name": name, "legendgroup": name, "showlegend": index == 1, "mode": "markers", "marker": marker}
            if name == "Trained":
                interval = (table["gain"], table["gain_low"], table["gain_high"])
                trace["error_x"] = build_error_bars(*interval, thickness=1.2, color=theme.BLUE)
            traces.append(trace | {"hovertemplate": f"{name}: %{{x:.3~f}}<extra></extra>"})
        top = 1 - (offset + 0.35 * PANEL_SPACING) / total_height
        offset += heights[data] + PANEL_SPACING
        protocol = [
            theme.escape_text(line, 100) for line in textwrap.wrap(comparison.sweeps[data].task.describe(), 100)
        ]
        axes[f"xaxis{index}"] = {"title": "<br>".join(protocol), "anchor": f"y{index}"}
        axes[f"yaxis{index}"] = {
            "tickvals": list(range(len(labels))),
            "ticktext": [theme.escape_text(label) for label in labels],
            "range": [len(labels) - 0.5, -0.5],
            "domain": [top - heights[data] / total_height, top],
            "anchor": f"x{index}",
            "gridcolor": theme.SURFACE_COLOR,
        }
        anchor = {"x": 0, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
        titles.append(anchor | {"text": f"<b>{theme.escape_text(data)}</b>"})
    return theme.create_figure(traces, **axes, annotations=titles, height=total_height, showlegend=True)
