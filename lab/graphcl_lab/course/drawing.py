"""Static drawings of graphs and views, for a notebook cell."""

from collections.abc import Iterable, Mapping

from IPython.display import HTML

from graphcl_core import Graphs, View
from graphcl_lab.figures.graph_layout import compute_layout, compute_weight_scale
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import build_style_sheet

MAX_DRAWN_GRAPHS = 24
GRID_STYLE = "display:grid;grid-template-columns:repeat(auto-fit,minmax(190px,1fr));gap:12px"


def draw(graphs: Graphs | View | Mapping[str, object] | Iterable[object]) -> HTML:
    """Draw graphs (the first 24) or a view of one graph; or a dict of single graphs and views, by title."""
    if isinstance(graphs, Mapping):
        titled_items = list(graphs.items())
    elif isinstance(graphs, View):
        titled_items = [("View", graphs)]
    else:
        titled_items = [(graph.names[0], graph) for graph in Graphs.of(graphs)[:MAX_DRAWN_GRAPHS]]
    originals = [item.original if isinstance(item, View) else Graphs.of(item) for _, item in titled_items]
    scales = [compute_weight_scale(graph) for graph in originals if graph.edge_weights is not None]
    panels = []
    for (title, item), graph in zip(titled_items, originals, strict=True):
        view = item if isinstance(item, View) else None
        if len(graph) != 1:
            raise ValueError(f"{title!r} holds {len(graph)} graphs. Draw one at a time, as in graphs[0].")
        caption = m.render_edit_counts(view) if view else m.tag("div", "keys", m.format_graph_metadata(graph))
        panels.append(
            m.tag(
                "div",
                "panel half",
                m.render_heading(str(title)),
                m.render_drawing(compute_layout(graph, weight_scale=max(scales, default=None)), view),
                caption,
            )
        )
    grid = m.tag("div", "", *panels, style=GRID_STYLE)
    return HTML(f'<style>{build_style_sheet()}</style><div class="gcl gcl-static">{grid}</div>')
