"""The part of Views for a method that makes its own views, or needs none."""

import ipywidgets as w
import plotly.graph_objects as go
from markupsafe import Markup

from graphcl_lab.figures.graph_layout import GraphLayout
from graphcl_lab.figures.inspection import plot_fractions, plot_tables, render_method_drawing
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.checkpoint_controls import build_checkpoint_controls
from graphcl_lab.widgets.components import Panel, Plot, build_box
from graphcl_lab.widgets.displayed_model import SINGLE_GRAPH_NOTE, TRAINING_INTERVAL_SECONDS, format_method_label
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.workflows.method_inspection import Drawing, Inspection, Overlay, inspect_method
from graphcl_lab.workflows.recording import Checkpoint


class MethodViews:
    """Renders into the owner's `panels`, and into `box` below them."""

    def __init__(self, owner: Instrument, panels: list[Panel]) -> None:
        self.state, self._panels, self._executor = owner.state, panels, owner.create_executor()
        self.inspection: Inspection | None = None
        self._summary, self._figure_title = Panel(), Panel()
        self._figure = Plot("method", 300, hide_if_empty=True)
        side = build_box("stack side", self._summary, build_box("row", *build_checkpoint_controls(owner)))
        self.box: w.Box = build_box(
            "split ruled method", side, build_box("stack fill", self._figure_title, self._figure)
        )

    def clear(self) -> None:
        self._executor.cancel()
        self._clear_details()

    def _clear_details(self) -> None:
        self.inspection, self._summary.html, self._figure_title.html = None, "", ""
        self._figure.set_figure(None)

    def _show_note(self, text: str) -> None:
        self._clear_details()
        self._panels[0].html, self._panels[1].html = m.render_note(text), ""

    def update(self, checkpoint: Checkpoint, label: str) -> None:
        state = self.state
        index, seed, get_layout = state.index, state.dice, state.get_layout
        history = state.recording.history if checkpoint is state.checkpoint else []
        if len(state.graphs) < 2:
            self._show_note(SINGLE_GRAPH_NOTE)
            return

        def inspect(task: Task) -> None:
            try:
                inspection = inspect_method(checkpoint.graphs, index, model := checkpoint.model, seed)
            except Exception:
                with task.lock_for_update():
                    self._show_note("")
                raise
            drawings = [
                _render_drawing(get_layout(index if item.index is None else item.index), item)
                for item in inspection.drawings
            ]
            figure: go.Figure | None = plot_tables(inspection.tables) if inspection.tables else None
            if inspection.history and history:
                figure = plot_fractions(history, inspection.history, checkpoint.epoch)
            description = (model.method.__doc__ or "").strip().partition("\n\n")[0]
            with task.lock_for_update():
                self.inspection = inspection
                self._panels[0].html, self._panels[1].html = [*drawings, ""][:2]
                self._summary.html = m.render_heading(format_method_label(model)) + m.render_note(description)
                self._summary.html += m.render_note(m.tag("b", "", f"Shown: {label}"))
                self._figure.set_figure(figure)
                self._figure_title.html = m.render_heading(inspection.figure_title) if figure else ""
                if inspection.history and not figure:
                    note = m.render_note("Train, and it appears here epoch by epoch.")
                    self._figure_title.html = m.render_heading(inspection.figure_title) + note
            task.throttle(TRAINING_INTERVAL_SECONDS * (state.status == "running"))

        self._executor.submit(inspect)


def _render_drawing(layout: GraphLayout, drawing: Drawing) -> Markup:
    title = m.render_heading(drawing.title, "" if drawing.index is None else layout.graph.names[0])
    legend = render_scale(drawing.overlay) if drawing.overlay else m.render_edit_counts(drawing.view)
    return title + Markup(render_method_drawing(layout, drawing)) + legend + m.tag("p", "note caption", drawing.caption)


def render_scale(overlay: Overlay) -> Markup:
    low, high = (f"{limit:.3g}".replace("-", "−") for limit in overlay.limits)
    bar = m.tag("i", "scale" + " sequential" * overlay.is_sequential)
    return m.tag("div", "keys", m.tag("span", "", overlay.name), m.tag("span", "", low, bar, high))
