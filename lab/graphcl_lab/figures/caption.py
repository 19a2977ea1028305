"""The caption that the page adds to a figure when it is saved, since the text around the figure is not saved."""

import textwrap

import plotly.graph_objects as go

LINE_WIDTH = 110  # characters


def set_export_caption(figure: go.Figure, title: str, *notes: str) -> None:
    """`title` and `notes` are plain text."""
    lines = [textwrap.shorten(title, LINE_WIDTH, placeholder="…")]
    lines += [line for note in notes for line in textwrap.wrap(note, LINE_WIDTH)]
    figure.layout.meta = (figure.layout.meta or {}) | {"export_caption": lines}
