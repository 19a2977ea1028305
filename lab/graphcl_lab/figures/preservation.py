"""Label preservation as a function of augmentation strength."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from graphcl_core import Augmentation
from graphcl_lab.figures import theme


def plot_preservation_curves(views: Mapping[str, Augmentation], tables: Sequence[pd.DataFrame]) -> go.Figure:
    """`tables` come from `label_preservation`, one for each of `views`. A marker shows each view's `strength`."""
    traces = []
    for index, ((label, view), table) in enumerate(zip(views.items(), tables, strict=True)):
        style, name = index % len(theme.SERIES_COLORS), theme.escape_text(label, 23)
        line = {"color": theme.SERIES_COLORS[style], "dash": ("solid", "dash")[index % 2], "width": 2}
        curve = {"x": table["strength"], "y": table["preserved"], "name": name, "mode": "lines", "line": line}
        point = {"x": [view.strength], "y": [np.interp(view.strength, table["strength"], table["preserved"])]}
        marker = {"color": line["color"], "size": 11 - 2 * (index % 2), "symbol": theme.SYMBOLS[style]}
        traces.append(curve | {"hovertemplate": "%{y:.0f}% at %{x}<extra></extra>"})
        traces.append(point | {"mode": "markers", "marker": marker, "showlegend": False, "hoverinfo": "skip"})
    xaxis, yaxis = {"title": "Strength", "range": [-0.03, 1.03]}, {"title": "Same prediction (%)", "range": [0, 106]}
    return theme.create_figure(traces, xaxis=xaxis, yaxis=yaxis, margin={"t": 24})
