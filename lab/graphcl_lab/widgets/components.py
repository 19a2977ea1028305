"""The front-end components that instruments are built from, and their style sheet."""

import gzip
from collections.abc import Callable
from functools import cache
from pathlib import Path

import anywidget
import plotly.graph_objects as go
import traitlets as t
from ipywidgets import Box, DOMWidget
from plotly.offline import get_plotlyjs

from graphcl_lab.figures import theme

ASSET_DIRECTORY = Path(__file__).with_name("assets")
STYLE_SHEETS = ("layout.css", "controls.css", "content.css")  # the other CSS assets follow these
HIDDEN_CLASS = "gcl-hidden"
DARK_SELECTOR = ':is([data-jp-theme-light="false"], .vscode-dark, [theme="dark"]) .gcl:not(.gcl-static), .gcl-dark .gcl'


def read_assets(*names: str) -> str:
    return "\n".join((ASSET_DIRECTORY / name).read_text(encoding="utf-8") for name in names)


def build_style_sheet() -> str:
    """Return the palette as CSS variables, the rules that apply it to SVG drawings, and the CSS assets."""
    light, dark = ("".join(f"--gcl-{name}:{pair[mode]};" for name, pair in theme.PALETTE.items()) for mode in (0, 1))
    svg_rules = "".join(
        f'.gcl-panel [{attribute}="{pair[0]}"]{{{attribute}:var(--gcl-{name})}}'
        for name, pair in theme.PALETTE.items()
        for attribute in ("fill", "stroke")
    )
    variables = f".gcl{{{light}--gcl-font:{theme.FONT};color-scheme:light}}{DARK_SELECTOR}{{{dark}color-scheme:dark}}"
    panel_sheets = sorted({path.name for path in ASSET_DIRECTORY.glob("*.css")} - {*STYLE_SHEETS})
    return variables + svg_rules + read_assets(*STYLE_SHEETS, *panel_sheets)


@cache
def _compress_plotlyjs() -> bytes:
    return gzip.compress(get_plotlyjs().encode(), compresslevel=1)


class Component(anywidget.AnyWidget):
    """A subclass's `_esm` ends with `export default`, and gets the `initialize` hook of component.js."""

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("_esm"), str):  # anywidget derives a class for each instance, with a trait
            cls._esm = cls._esm.replace("export default", "const definition =") + read_assets("component.js")
        super().__init_subclass__()

    def __init__(self, **traits: object) -> None:
        super().__init__(**traits)
        mutable_keys = [key for key in self.keys if not key.startswith("_") and not hasattr(DOMWidget, key)]
        self.on_event("initialized", lambda _: self.send_state(mutable_keys) if mutable_keys else None)

    def on_event(self, event: str, callback: Callable[[object], object]) -> None:
        """Call `callback` with the value of each front-end message of type `event`."""
        self.on_msg(lambda _, message, __: callback(message.get("value")) if message.get("event") == event else None)


class Panel(Component):
    """Displays trusted HTML. A click on an element with `data-pick` sends the event "pick"."""

    _esm = read_assets("download.js", "panel.js")
    html = t.Unicode().tag(sync=True)
    file_stem = t.Unicode(help="If set, the drawing has buttons that save it under this name.").tag(sync=True)

    def __init__(self, *classes: str, **traits: str) -> None:
        super().__init__(_dom_classes=("gcl-panel", *classes), **traits)


class Plot(Component):
    """Displays a plotly figure, and sends the events "click", "hover" and "select" with the points' `customdata`.

    Plotly's own widget embeds plotly.js in every instance; here each page or frame requests it once.
    """

    _esm = read_assets("download.js", "plot.js")
    spec = t.Unicode().tag(sync=True)
    file_stem = t.Unicode().tag(sync=True)
    height = t.Int().tag(sync=True)
    explorable = t.Bool(help="Enables lasso, zoom and hover events.").tag(sync=True)
    hide_if_empty = t.Bool().tag(sync=True)
    dark_colors = t.Dict(theme.DARK_COLOR_MAP).tag(sync=True)

    def __init__(self, file_stem: str, height: int, **traits: bool) -> None:
        super().__init__(file_stem=file_stem, height=height, _dom_classes=("gcl-plot",), **traits)
        self.on_event("plotly", lambda _: self.send({"event": "plotly"}, [_compress_plotlyjs()]))

    def set_figure(self, figure: go.Figure | None) -> None:
        self.spec = figure.to_json() if figure else ""


class DownloadButton(Component):
    """Sends the event "download", and saves the file of the reply."""

    _esm = read_assets("download.js", "download_button.js")
    label = t.Unicode().tag(sync=True)


class ExportToolbar(Component):
    """The buttons "Copy as Python" and "Save as HTML". It also loads the style sheet, and watches the connection."""

    _esm = read_assets("download.js", "connection.js", "export_toolbar.js")
    _css = build_style_sheet()


def build_box(classes: str, *children: DOMWidget) -> Box:
    return Box(children, _dom_classes=tuple(f"gcl-{name}" for name in classes.split()))


def set_visible(widget: DOMWidget, visible: object) -> None:
    """Show or hide a box or a control. A `Component` ignores class changes, and hides itself when it is empty."""
    if bool(visible) == (HIDDEN_CLASS in widget._dom_classes):
        (widget.remove_class if visible else widget.add_class)(HIDDEN_CLASS)
