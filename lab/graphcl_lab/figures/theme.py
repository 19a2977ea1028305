"""The palette and plotly template of all figures. A dark page maps their light colors by `DARK_COLOR_MAP`."""

import html
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

type Spec = dict[str, Any]  # plotly's JSON for a trace, an axis, an annotation or a shape
PALETTE = {  # CSS variable: light, dark
    "text": ("#1b2430", "#e7eaf0"),
    "muted": ("#5b6675", "#a3adbb"),
    "disabled": ("#aeb7c4", "#667183"),
    "line": ("#e1e5eb", "#333b48"),
    "surface": ("#f4f6f9", "#222833"),
    "background": ("#ffffff", "#181c23"),
    "blue": ("#1b69bd", "#6cb0f5"),
    "orange": ("#c4500a", "#ff9d57"),
    "violet": ("#832db6", "#c792ea"),
    "teal": ("#0b7a75", "#5fd0c8"),
    "gain": ("#63aaea", "#2368ad"),  # these two are backgrounds for text
    "loss": ("#f2a05b", "#a34e0f"),
}
DARK_COLOR_MAP = dict(PALETTE.values())
TEXT_COLOR, MUTED_COLOR, DISABLED_COLOR, BORDER_COLOR, SURFACE_COLOR, BACKGROUND_COLOR = list(DARK_COLOR_MAP)[:6]
BLUE, ORANGE, VIOLET, TEAL, GAIN_COLOR, LOSS_COLOR = list(DARK_COLOR_MAP)[6:]
# Petroff's ten colors (arXiv:2107.02270), which remain distinguishable with color vision deficiency.
CATEGORY_COLORS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", VIOLET),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
SERIES_COLORS = (BLUE, ORANGE, VIOLET, TEAL, "#a96b59", "#717581", "#b9ac70", "#ffa90e")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon", "hexagram", "star")
FONT = "Inter, system-ui, -apple-system, Segoe UI, Helvetica, Arial, sans-serif"
MUTED_FONT = {"size": 11, "color": MUTED_COLOR}
TRANSPARENT = "rgba(0,0,0,0)"
INSIGNIFICANT_OPACITY = 0.22  # of a gain that is not statistically significant
ZERO_LINE = {"zeroline": True, "zerolinecolor": MUTED_COLOR, "rangemode": "tozero"}  # for an axis of gains
# By default, plotly.js shows a button that uploads the chart and its data to a cloud service.
PLOT_CONFIG = {"showSendToCloud": False, "displaylogo": False}

_AXIS = {
    "gridcolor": BORDER_COLOR,
    "linecolor": BORDER_COLOR,
    "zeroline": False,
    "ticks": "",
    "automargin": True,
    "fixedrange": True,
    "title": {"font": {"size": 12, "color": MUTED_COLOR}, "standoff": 8},
    "tickfont": MUTED_FONT,
}
_TEMPLATE_LAYOUT = go.Layout(
    font={"family": FONT, "size": 12, "color": TEXT_COLOR},
    paper_bgcolor=TRANSPARENT,
    plot_bgcolor=TRANSPARENT,
    margin={"l": 8, "r": 8, "t": 8, "b": 8},
    xaxis=_AXIS,
    yaxis=_AXIS,
    colorway=SERIES_COLORS,
    hovermode="closest",
    hoverlabel={
        "bgcolor": BACKGROUND_COLOR,
        "bordercolor": DISABLED_COLOR,
        "font": {"color": TEXT_COLOR, "family": FONT},
    },
    legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 11}},
    title={"font": {"size": 13}, "x": 0, "xref": "container", "y": 1, "yanchor": "top", "pad": {"t": 6, "l": 2}},
    annotationdefaults={"showarrow": False},
    modebar={"bgcolor": TRANSPARENT, "color": MUTED_COLOR, "activecolor": BLUE, "orientation": "v"},
    newselection={"line": {"color": TEXT_COLOR}},
)
_TEMPLATE = go.layout.Template(layout=_TEMPLATE_LAYOUT)


def create_figure(traces: Sequence[Spec], **layout: Any) -> go.Figure:
    # Remove the upload button in the layout too, since a notebook or `write_html` does not apply PLOT_CONFIG.
    modebar = layout.pop("modebar", {}) | {"remove": ["sendChartToCloud"]}
    return go.Figure(list(traces), {"template": _TEMPLATE, "modebar": modebar, **layout})


def escape_text(value: object, max_length: int = 60) -> str:
    """Truncate `value` to `max_length` characters, and escape what plotly would parse as markup."""
    text = str(value)
    return html.escape(text if len(text) <= max_length else f"{text[: max_length - 1]}…", quote=False)


def format_label(name: str) -> str:
    """Format an identifier for display: "node_drop" becomes "Node drop"."""
    return f"{name[:1].upper()}{name[1:]}".replace("_", " ") if name.isidentifier() else name


def build_colorbar(title: str, **options: object) -> Spec:
    label = {"text": title, "side": "right", "font": MUTED_FONT}
    return {"title": label, "thickness": 10, "outlinewidth": 0, "tickfont": MUTED_FONT, **options}


def build_gain_heatmap(limit: float) -> Spec:
    """Return a heatmap trace without data, with a diverging color scale from −`limit` to `limit`."""
    scale = {
        "zmin": -limit,
        "zmax": limit,
        "colorscale": [[0, LOSS_COLOR], [0.5, SURFACE_COLOR], [1, GAIN_COLOR]],
        "showscale": False,
    }
    return {"type": "heatmap", "xgap": 3, "ygap": 3, "hoverinfo": "skip", **scale}
