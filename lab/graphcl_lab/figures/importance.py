"""Renders the importance of nodes in SVG: a disc on each node, blue where it raises the output and orange otherwise."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from graphcl_core import Graphs, View
from graphcl_core.runtime import write_text
from graphcl_lab.figures import theme
from graphcl_lab.figures.drawing import render_svg
from graphcl_lab.figures.graph_layout import FULL_LIMITS, HEIGHT, WIDTH, GraphLayout, compute_layout

if TYPE_CHECKING:
    from graphcl_lab.workflows.explain import Explanation

HEADER_HEIGHT, PANEL_HEIGHT, PANEL_GAP = 46, 340, 16
COLUMN_COUNT, LEGEND_STEP_COUNT, SWATCH_WIDTH = 3, 5, 16
MIN_LABEL_SPACING = 9  # node categories are illegible in a denser drawing
DARK_NOTEBOOK = ':is([data-jp-theme-light="false"], .vscode-dark, [theme="dark"])'


def render_importance(explanation: Explanation) -> str:
    """Return one graph's SVG with its legend. The color scale ends at the graph's largest absolute importance."""
    limit = float(np.abs(explanation.importance).max()) or 1.0
    graph, importance = _crop_graph(explanation.graph, explanation.importance)
    layout, name = compute_layout(graph), _shorten(graph.names[0], 46)
    x, y = (WIDTH - layout.size[0]) / 2, HEADER_HEIGHT + (HEIGHT - layout.size[1]) / 2
    part = f" · {graph.num_nodes} of {explanation.graph.num_nodes:,} nodes" * (graph is not explanation.graph)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {PANEL_HEIGHT}" font-family="{theme.FONT}" '
        f'role="img" aria-label="{escape(f"Node importance in {name}")}">'
        + _render_text(name, WIDTH / 2, 16, 13, theme.TEXT_COLOR, 600)
        + _render_text(f"{_shorten(explanation.target, 40)}: {explanation.output:.3g}{part}", WIDTH / 2, 32)
        + _render_text("outside the predictor's domain", WIDTH / 2, 45, 10, theme.ORANGE) * (not explanation.in_domain)
        + f'<g transform="translate({x:g} {y:g})" stroke-linecap="round">{_render_graph(layout, importance, limit)}</g>'
        + f"{_render_legend(limit)}</svg>"
    )


def render_html(explanations: Sequence[Explanation], caption: str) -> str:
    """Return a responsive grid of drawings, which follows the color scheme of its page."""
    rules = "".join(
        f'.gcl-importance [{attribute}="{light}"]{{{attribute}:light-dark({light},{dark})}}'
        for light, dark in theme.DARK_COLOR_MAP.items()
        for attribute in ("fill", "stroke")
    )
    background, color = ("light-dark({},{})".format(*theme.PALETTE[name]) for name in ("background", "muted"))
    style = (
        f"{rules}{DARK_NOTEBOOK} .gcl-importance{{color-scheme:dark}}"
        f".gcl-importance{{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,320px),1fr));gap:16px;"
        f"padding:12px;background:{background};color:{color};font:13px/1.5 {theme.FONT}}}"
        ".gcl-importance>p{grid-column:1/-1;margin:0;max-width:110ch}.gcl-importance>svg{width:100%}"
    )
    panels = "".join(map(render_importance, explanations))
    return f'<style>{style}</style><div class="gcl-importance"><p>{escape(caption)}</p>{panels}</div>'


def render_grid(explanations: Sequence[Explanation], caption: str) -> tuple[str, int, int]:
    """Return one SVG of all drawings, and its width and height."""
    column_count, row_count = min(len(explanations), COLUMN_COUNT), -(-len(explanations) // COLUMN_COUNT)
    width, top = column_count * (WIDTH + PANEL_GAP) + PANEL_GAP, row_count * (PANEL_HEIGHT + PANEL_GAP) + 2 * PANEL_GAP
    elements = [f'<rect width="100%" height="100%" fill="{theme.BACKGROUND_COLOR}"/>']
    for index, panel in enumerate(map(render_importance, explanations)):
        row, column = divmod(index, column_count)
        x, y = PANEL_GAP + column * (WIDTH + PANEL_GAP), PANEL_GAP + row * (PANEL_HEIGHT + PANEL_GAP)
        elements.append(panel.replace("<svg ", f'<svg x="{x}" y="{y}" width="{WIDTH}" height="{PANEL_HEIGHT}" ', 1))
    lines = wrap(caption, 60 * column_count)
    elements += [_render_text(line, width / 2, top + 15 * index) for index, line in enumerate(lines)]
    height = top + 15 * len(lines)
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{theme.FONT}">{"".join(elements)}</svg>'
    return svg, width, height


def write_figure(explanations: Sequence[Explanation], caption: str, path: Path, input_paths: Iterable[str]) -> None:
    """Write HTML or SVG; or PNG or PDF, through a local browser."""
    if path.suffix.lower() == ".html":
        head = '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        body = f'<body style="margin:0;background:light-dark({",".join(theme.PALETTE["background"])})">'
        page = f"{head}<title>GraphCL Lab</title>{body}{render_html(explanations, caption)}"
        return write_text(page, path, input_paths)
    svg, width, height = render_grid(explanations, caption)
    if path.suffix.lower() == ".svg":
        return write_text(svg, path, input_paths)
    from graphcl_lab.figures.export import write_image

    image = {"source": f"data:image/svg+xml,{quote(svg)}", "x": 0, "y": 1, "sizex": 1, "sizey": 1}
    layout = {"xaxis": {"visible": False}, "yaxis": {"visible": False}, "margin": dict.fromkeys("lrtb", 0)}
    write_image(
        theme.create_figure([], images=[image], width=2 * width, height=2 * height, **layout), path, input_paths
    )
    return None


def _crop_graph(graph: Graphs, importance: np.ndarray) -> tuple[Graphs, np.ndarray]:
    """Reduce a graph that is too large to draw to the nodes nearest to its most important one."""
    if graph.num_nodes <= FULL_LIMITS[0]:
        return graph, importance
    adjacency = csr_array((np.ones(graph.num_edges), graph.edges.T), (graph.num_nodes,) * 2)
    hops = dijkstra(adjacency, directed=False, indices=np.abs(importance).argmax(), unweighted=True)
    view = View.edit(graph, drop_nodes=np.lexsort((-np.abs(importance), hops))[FULL_LIMITS[0] :])
    extras = {name: values for name, values in graph.extras.items() if name != "smiles"}
    return replace(view.graphs, extras=extras), importance[view.kept_nodes]


def _list_category_labels(layout: GraphLayout) -> list[str]:
    """Return the values of the first categorical feature, if they fit into the discs."""
    columns = layout.graph.node_features
    names = [name for name in columns.categories if max(map(len, map(str, columns.categories[name])), default=3) <= 2]
    if not names or layout.spacing < MIN_LABEL_SPACING or layout.graph.directed:
        return []
    return ["" if value is None else str(value) for value in columns[names[0]]]


def _render_graph(layout: GraphLayout, importance: np.ndarray, limit: float) -> str:
    """A disc covers its node, or lies beneath it where it would hide an arrowhead or the vertex of a carbon."""
    labels = layout.atom_labels or _list_category_labels(layout)
    is_outlined = not layout.atom_labels and not layout.graph.directed
    radius = np.clip(0.3 * layout.spacing, 4.5, 10) if is_outlined else np.clip(0.42 * layout.spacing, 4.5, 14)
    size = np.clip(0.46 * layout.spacing, 6, 12 if is_outlined else 15)
    outline = f'stroke="{theme.MUTED_COLOR}" stroke-width="0.8"' * is_outlined
    below, above, texts = [], [], []
    for node in layout.nodes[np.argsort(np.abs(importance[layout.nodes]))].tolist():  # the most important on top
        (x, y), label = layout.xy[node], labels[node] if labels else ""
        circle, fill = f'circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"', _format_fill(importance[node] / limit)
        title = escape(f"Node {_shorten(layout.graph.node_names[node], 60)}: {importance[node]:+.3g}")
        disc = f'<{circle} {fill} {outline} pointer-events="all"><title>{title}</title></circle>'
        if label or is_outlined:
            above.append(f'<{circle} fill="{theme.BACKGROUND_COLOR}"/>{disc}')
        else:
            below.append(disc)
        if label:  # in one color, since the scale uses those of nitrogen and oxygen
            font_size = size * min(1, 1.7 / len(label) ** 0.8)
            texts.append(_render_text(label, x, y + 0.35 * font_size, font_size, theme.TEXT_COLOR, 600))
    hidden_labels = [""] * len(importance) * (not layout.graph.directed)
    base = replace(layout, atom_labels=hidden_labels, fill_colors=[theme.MUTED_COLOR] * len(importance))
    drawing = render_svg(base, underlay="".join(below)).partition(">")[2].removesuffix("</svg>")
    drawing = drawing.replace("<image ", '<image filter="grayscale(1)" opacity="0.5" ', 1)  # its blue is not a value
    return f'<g pointer-events="none">{drawing}{"".join(above + texts)}</g>'


def _format_fill(fraction: float) -> str:
    color = theme.GAIN_COLOR if fraction > 0 else theme.LOSS_COLOR
    return f'fill="{color}" fill-opacity="{min(abs(fraction), 1):.2f}"'


def _render_legend(limit: float) -> str:
    steps, y = range(-LEGEND_STEP_COUNT, LEGEND_STEP_COUNT + 1), PANEL_HEIGHT - 28
    half_width, center = len(steps) * SWATCH_WIDTH / 2, WIDTH / 2
    swatches = [
        f'<rect x="{center + (step - 0.5) * SWATCH_WIDTH:g}" y="{y}" width="{SWATCH_WIDTH}" height="10" '
        f'{_format_fill(step / LEGEND_STEP_COUNT)} stroke="{theme.BORDER_COLOR}" stroke-width="0.5"/>'
        for step in steps
    ]
    ticks = {-1: f"−{limit:.2g}", 0: "0", 1: f"+{limit:.2g}"}
    texts = [
        _render_text(text, center + side * LEGEND_STEP_COUNT * SWATCH_WIDTH, y + 23) for side, text in ticks.items()
    ]
    texts += [
        _render_text(text, center + side * (half_width + 26), y + 9)
        for side, text in {-1: "lowers", 1: "raises"}.items()
    ]
    return f'<g class="legend">{"".join(swatches + texts)}</g>'


def _render_text(
    text: str, x: float, y: float, size: float = 11, color: str = theme.MUTED_COLOR, weight: int = 400
) -> str:
    font = f'font-size="{size:.1f}" font-weight="{weight}" fill="{color}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="middle" {font}>{escape(text)}</text>'


def _shorten(value: object, max_length: int) -> str:
    """XML does not allow control characters."""
    text = "".join(filter(str.isprintable, str(value)[: max_length + 1]))
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
