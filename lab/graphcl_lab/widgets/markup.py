"""Builds HTML fragments. Content is escaped unless it is `Markup`, which only these functions create."""

from collections.abc import Iterable

from markupsafe import Markup, escape

from graphcl_core import Graphs, View
from graphcl_lab.figures.drawing import render_svg
from graphcl_lab.figures.embedding import format_value
from graphcl_lab.figures.feature_edits import find_feature_edits
from graphcl_lab.figures.graph_layout import GraphLayout


def tag(name: str, classes: str, *content: str | None, **attributes: object) -> Markup:
    """Build an element. Each class gets the prefix "gcl-", and `data_pick=3` becomes `data-pick="3"`."""
    attributes["class"] = " ".join(f"gcl-{word}" for word in classes.split()) or None
    items = [f' {key.replace("_", "-")}="{escape(value)}"' for key, value in attributes.items() if value is not None]
    return Markup(f"<{name}{''.join(items)}>{join(content)}</{name}>")


def join(content: Iterable[str | None]) -> Markup:
    return Markup().join(item for item in content if item)


def render_note(*content: str | None) -> Markup:
    return tag("p", "note", *content)


def render_error(message: str) -> Markup:
    return tag("p", "error", message, role="alert")


def render_tip(text: str) -> Markup:
    """Render a note about mouse interaction, which static HTML hides."""
    return tag("p", "note interactive", text)


def render_heading(title: str, aside: str = "") -> Markup:
    return tag("h4", "", title, aside and tag("span", "aside", aside))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def render_metrics(metrics: dict[str, str]) -> Markup:
    return tag("div", "metrics", *(tag("span", "", tag("b", "", value), name) for name, value in metrics.items()))


def render_progress(fraction: float, *text: str) -> Markup:
    bar = tag("div", "bar", tag("div", "", style=f"width:{100 * fraction:.1f}%"))
    return tag("div", "progress", tag("span", "", *text), bar, role="status")


def render_edit_counts(view: View) -> Markup:
    """Render the view's edit counts, which are also the legend of its drawing."""
    entries = []
    for name, count in view.counts.items():
        verb, _, noun = name.removesuffix("s").partition("_")  # as in "removed_nodes"
        if count:
            entries.append(tag("span", f"key {name}", f"{format_count(count, noun)} {verb}"))
    if edits := find_feature_edits(view):
        if count := int(edits.is_moved.sum()):
            entries.append(tag("span", "key moved_nodes", f"{format_count(count, 'node')} moved"))
        if len(gains := edits.gains[edits.is_changed]):
            gain = f" (×{gains.mean():.2f})" * bool(abs(gains.mean() - 1) >= 0.005)
            text = f"Features changed on {format_count(len(gains), 'node')}{gain}"
            entries.append(tag("span", "key changed_nodes", text))
    return tag("div", "keys", *entries or [tag("span", "", "Unchanged")])


def format_graph_label(graph: Graphs) -> str:
    if graph.labels is None:
        return ""
    values = [format_value(value) or "?" for value in graph.labels.ravel()[:5]]
    prefix = "" if isinstance(graph.labels.flat[0], str) else "label "  # a number alone would be ambiguous
    return "no label" if values == ["?"] else f"{prefix}{', '.join(values[:4])}{', …' * (len(values) > 4)}"


def format_graph_metadata(graph: Graphs) -> str:
    sizes = [format_count(graph.num_nodes, "node"), format_count(graph.num_edges, "edge")]
    return " · ".join(filter(None, [format_graph_label(graph), *sizes]))


def render_drawing(
    layout: GraphLayout, view: View | None = None, *, small: bool = False, pickable: bool = False, underlay: str = ""
) -> Markup:
    return Markup(render_svg(layout, view, small=small, pickable=pickable, underlay=underlay))


def render_card(layout: GraphLayout, index: int, detail: str = "") -> Markup:
    """Render a thumbnail with the graph's name and label. A click on it sends `index`."""
    name, lines = layout.graph.names[0], (format_graph_label(layout.graph), detail)
    caption = tag("figcaption", "", tag("b", "", name), *(tag("span", "", line) for line in lines))
    return tag("figure", "card", render_drawing(layout, small=True), caption, data_pick=index, title=name)
