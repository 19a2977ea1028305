"""Writes figures as HTML, or as SVG or PDF through a local browser."""

import html
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import plotly.graph_objects as go
from choreographer.browsers import Chromium

from graphcl_core.runtime import open_output, write_text
from graphcl_lab.figures.theme import PLOT_CONFIG


class _OfflineChromium(Chromium):
    """Resolves no host name, since the browser's own services would otherwise contact its vendor."""

    def get_cli(self) -> Sequence[str]:
        flags = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ^NOTFOUND"]
        return [*super().get_cli(), *flags]


def check_browser() -> None:
    """Raise ValueError if there is no browser to render SVG and PDF."""
    if not ((path := Chromium.find_browser(skip_local=False)) and Path(path).is_file()):
        raise ValueError(
            "SVG and PDF figures are rendered by Chrome, Chromium or Edge, and none was found. Install one, or set "
            "BROWSER_PATH to its executable; or write an .html figure, whose camera button saves SVG."
        )


def write_html(figure: go.Figure, subplots: Mapping[str, go.Figure], path: Path, input_paths: Iterable[str]) -> None:
    config = PLOT_CONFIG | {"toImageButtonOptions": {"format": "svg"}}
    parts = [figure.to_html(config=config, full_html=False)]
    for title, subplot in subplots.items():
        parts += [f'<h2 style="font:600 16px sans-serif;margin:32px 8px 0">{html.escape(title)}</h2>']
        parts += [subplot.to_html(config=config, full_html=False, include_plotlyjs=False)]
    write_text(f'<!doctype html><meta charset="utf-8"><title>GraphCL Lab</title>{"".join(parts)}', path, input_paths)


def write_image(figure: go.Figure, path: Path, input_paths: Iterable[str]) -> None:
    """Write SVG or PDF, as the suffix of `path` specifies."""
    import kaleido

    options = {"format": path.suffix.lower()[1:], "width": figure.layout.width, "height": figure.layout.height}
    try:  # MathJax would be requested from a CDN
        content = kaleido.calc_fig_sync(figure, options, kopts={"mathjax": False, "browser_cls": _OfflineChromium})
    except (RuntimeError, TimeoutError, kaleido.errors.KaleidoError) as error:
        raise ValueError(f"The browser could not render {path} ({error}). Write an .html figure instead.") from None
    with open_output(path, input_paths) as temporary_path:
        temporary_path.write_bytes(content)
