"""Renders an instrument as static HTML: the same boxes, drawings and plots, with each control replaced by its value."""

import uuid

import ipywidgets as w
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from graphcl_lab.widgets.components import HIDDEN_CLASS, Panel, Plot, build_style_sheet, read_assets
from graphcl_lab.widgets.markup import join, tag


def render_fragment(widget: w.DOMWidget, include_plotlyjs: bool = True) -> str:
    plots: dict[str, str] = {}
    body = _render_widget(widget, plots)
    # Shadowing `define` keeps plotly.js from registering with the require.js of an exported notebook.
    library = f"(function (define) {{{get_plotlyjs()}\n}})();" if include_plotlyjs and plots else ""
    specs = ",".join(f'"{name}":{spec}' for name, spec in plots.items()).replace("<", "\\u003c")
    script = f"(function (plots) {{{read_assets('static.js')}}})({{{specs}}});"
    return f"<style>{build_style_sheet()}</style>{body}<script>{library}\n{script}</script>"


def render_preview(widget: w.DOMWidget) -> str:
    """Return a fragment without plots or scripts, which a page displays until its widgets have loaded."""
    return f"<style>{build_style_sheet()}</style>{_render_widget(widget, {})}"


def render_page(title: str, content: str, script: str) -> str:
    return str(Markup(read_assets("page.html")).format(title=title, content=Markup(content), script=script))


def _render_widget(widget: w.DOMWidget, plots: dict[str, str]) -> Markup:
    """Return the HTML of `widget`, and add the JSON of its figures to `plots` by element id."""
    classes = list(widget._dom_classes)
    if HIDDEN_CLASS in classes or "gcl-interactive" in classes:
        return Markup()
    if isinstance(widget, w.Box):
        content = join([_render_widget(child, plots) for child in widget.children])
    elif isinstance(widget, Panel):
        content = Markup(widget.html)
    elif isinstance(widget, Plot) and widget.spec:
        plots[element_id := f"gcl-{uuid.uuid4().hex}"] = widget.spec
        content = tag("div", "", id=element_id, style=f"height:{widget.height}px")
    elif isinstance(widget, w.Dropdown | w.IntSlider | w.FloatSlider | w.IntText | w.FloatText):
        value = widget.value if isinstance(widget, w.Dropdown) else f"{widget.value:.10g}"
        return tag("div", "setting", widget.description, tag("b", "", value))
    else:
        return Markup()
    classes += ["gcl-static"] * ("gcl" in classes)
    return content and Markup('<div class="{}">{}</div>').format(" ".join(classes), content)
