"""Displays the loss of one batch, term by term."""

from numbers import Real

import ipywidgets as w
import numpy as np
import traitlets as t
from markupsafe import Markup

from graphcl_lab.data.node_items import get_level
from graphcl_lab.figures import similarity
from graphcl_lab.figures.embedding import format_value
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.checkpoint_controls import build_checkpoint_controls
from graphcl_lab.widgets.components import Panel, Plot, build_box, set_visible
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.displayed_model import (
    MODEL_TRAITS,
    SINGLE_GRAPH_NOTE,
    TRAINING_INTERVAL_SECONDS,
    DisplayedModel,
    format_method_label,
)
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.loss_equations import format_number, render_equation, render_nt_xent_term, render_summands
from graphcl_lab.widgets.state import check_integer
from graphcl_lab.workflows.batch_loss import ContrastedBatch, LossTerms, follows_nt_xent, sample_contrasted_batch
from graphcl_lab.workflows.loss_breakdown import (
    STATISTICAL_BREAKDOWNS,
    LossBreakdown,
    break_down_loss,
    get_objective_name,
)

DENOMINATORS = {"Negatives only (GraphCL)": False, "With the positive (SimCLR)": True}
MAX_BATCH_SIZE = 256
MAX_TRAINING_BATCH_SIZES = {"graph": 512, "node": 4096}


class LossExplorer(Instrument):
    """Displays the loss of the chosen method, or of the run that was selected after it.

    `temperature`, `include_positive` and `batch_size` are local to this instrument, and affect no run.
    """

    title = "Loss"
    hint = "One batch through the method's own loss, term by term. In a matrix, click a cell to work it out."
    variable_name = "loss"

    temperature = t.TraitType[float, float](None).tag(setting=True)
    include_positive = t.Bool(None, allow_none=True).tag(setting=True)
    batch_size = t.TraitType[int, int](12).tag(setting=True)
    cell = t.TraitType[tuple[int, int], tuple[int, ...]]((0, 0), help="The selected row and column.").tag(setting=True)
    prefers_run = t.Bool(False, help="Display the run even if another method is chosen.").tag(setting=True)

    @property
    def terms(self) -> LossTerms | LossBreakdown | None:
        """The displayed `.batch` and its `.loss`; for NT-Xent also `.row_losses`, and for the others `.summands`."""
        if self._breakdown or not (batch := self._batch):
            return self._breakdown
        model = batch.step.model
        return LossTerms(batch, self.temperature, bool(self.include_positive), model.symmetric, model.intra_view)

    @t.validate("temperature")
    def _validate_temperature(self, proposal: t.Bunch) -> float:
        if not (isinstance(proposal.value, Real) and 0 < float(proposal.value) < np.inf):
            raise ValueError(f"temperature must be a number above 0; got {proposal.value!r}.")
        return float(proposal.value)

    @t.validate("batch_size")
    def _validate_batch_size(self, proposal: t.Bunch) -> int:
        return check_integer("batch_size", proposal.value, range(2, MAX_BATCH_SIZE + 1))

    @t.validate("cell")
    def _validate_cell(self, proposal: t.Bunch) -> tuple[int, int]:
        """The size of the next matrix is not known yet, so `_render` moves a cell that lies outside it."""
        (row, column), indices = proposal.value, range(2 * MAX_BATCH_SIZE)
        return check_integer("The row", row, indices), check_integer("The column", column, indices)

    def _initialize(self) -> None:
        self._batch: ContrastedBatch | None = None
        self._breakdown: LossBreakdown | None = None
        self._displayed, self._label, self._column_count = DisplayedModel(self.state), "", 1
        self._choice, self._recording = self._get_choice(), self.state.recording
        self._loss_settings: tuple[object, ...] = ()
        self._copy_loss_settings()

    def _build_children(self) -> list[w.DOMWidget]:
        state, controls = self.state, self.controls
        self._figure, self._executor = Plot("similarity-matrix", 500), self.create_executor()
        self._drawings = [Panel("gcl-drawing", "gcl-half", file_stem=name) for name in ("anchor", "other-view")]
        self._formula, self._summary = Panel(), Panel()
        row = Binding(lambda: self.cell[0], lambda value: setattr(self, "cell", (value, self.cell[1])), "cell")
        column = Binding(lambda: self.cell[1], lambda value: setattr(self, "cell", (self.cell[0], value)), "cell")
        self._nt_xent_controls = (
            controls.create_slider("Temperature τ", "temperature", 0.02, 1, 0.01),
            controls.create_menu("Denominator", "include_positive", DENOMINATORS),
        )
        sizes = {str(size): size for size in (4, 8, 12, 16, 32, 64, 128)}
        self._size_menu = controls.create_menu("Batch", "batch_size", sizes)
        fields = controls.create_field("Row", row), controls.create_field("Column", column)
        self._cell_fields, self._pair = build_box("row interactive", *fields), build_box("pair", *self._drawings)
        self.add_listener(self._figure, "click", lambda index: setattr(self, "cell", divmod(index, self._column_count)))
        self.subscribe("graphs", self._reset)
        self.subscribe("recording method loss recipe", self._follow_latest_choice)
        self.subscribe(f"{MODEL_TRAITS} prefers_run", self._copy_loss_settings)
        self.subscribe(f"{MODEL_TRAITS} prefers_run dice", self._update_batch)
        self.subscribe("views", lambda: self._update_batch(delay=0.4))
        self.subscribe("temperature include_positive cell", self._render)
        new_batch = controls.create_button("New batch", lambda: state.update(dice=state.dice + 1))
        toolbar = build_box(
            "row", *self._nt_xent_controls, self._size_menu, new_batch, *build_checkpoint_controls(self)
        )
        figure, details = (
            build_box("stack", self._figure, self._cell_fields),
            (self._summary, self._pair, self._formula),
        )
        return [toolbar, build_box("columns broad", figure, build_box("stack", *details))]

    def _reset(self, note: str = "Sampling a batch…") -> None:
        self._batch = self._breakdown = None
        self._summary.html = m.render_note(note if len(self.state.graphs) > 1 else SINGLE_GRAPH_NOTE)
        self._figure.set_figure(None)
        for panel in (*self._drawings, self._formula):
            panel.html = ""

    def _get_choice(self) -> str:
        return format_method_label(self.state.create_model())

    def _follow_latest_choice(self) -> None:
        choice, recording = self._get_choice(), self.state.recording
        if (choice, recording) != (self._choice, self._recording):
            is_other_method = bool(recording.number) and format_method_label(recording.settings) != choice
            self.prefers_run = is_other_method and recording is not self._recording
            self._choice, self._recording = choice, recording

    def _copy_loss_settings(self) -> None:
        is_run = self._displayed.select(self.prefers_run)[0] is self.state.checkpoint
        model = self.state.recording.settings if is_run else self.state.create_model()
        if (settings := (is_run and model, model.temperature, model.include_positive)) != self._loss_settings:
            self._loss_settings, self.temperature, self.include_positive = settings, *settings[1:]

    def _update_batch(self, delay: float = 0) -> None:
        state = self.state
        if len(state.graphs) < 2:
            return
        views, size, seed, prefers_run = state.views, self.batch_size, state.dice, self.prefers_run
        run_views = state.recording.settings.views

        def sample_batch(task: Task) -> None:
            try:
                with task.lock_for_update():  # not before the delay, since a slider's every step calls this method
                    checkpoint, label = self._displayed.select(prefers_run)
                graphs, model = checkpoint.graphs, checkpoint.model
                name, limit = get_objective_name(model), MAX_TRAINING_BATCH_SIZES[get_level(graphs)]
                count = min(model.batch_size, limit) if name in STATISTICAL_BREAKDOWNS else size
                batch = sample_contrasted_batch(graphs, model, run_views if prefers_run else views, count, seed)
                breakdown = None if name == "nt_xent" and follows_nt_xent(batch) else break_down_loss(batch)
            except Exception:
                with task.lock_for_update():
                    self._reset("")
                raise
            with task.lock_for_update():
                self._batch, self._breakdown, self._label = batch, breakdown, label
                set_visible(self._size_menu, name not in STATISTICAL_BREAKDOWNS)
                self._render()
            task.throttle(TRAINING_INTERVAL_SECONDS * (state.status == "running"))

        self._executor.submit(sample_batch, delay)

    def _render(self) -> None:
        if (terms := self.terms) is None:
            return
        batch, matrix = terms.batch, terms.matrix if isinstance(terms, LossBreakdown) else None
        values = terms.cosines if isinstance(terms, LossTerms) else matrix.values if matrix else None
        if values is not None and (cell := tuple(np.minimum(self.cell, np.subtract(values.shape, 1)))) != self.cell:
            self.cell = cell  # renders again
            return
        has_items = isinstance(terms, LossTerms) or bool(matrix and matrix.terms is not None)
        self._column_count = 1 if values is None else values.shape[1]
        for control in self._nt_xent_controls:
            set_visible(control, isinstance(terms, LossTerms))
        set_visible(self._cell_fields, values is not None)
        set_visible(self._pair, has_items)
        if has_items:
            self._render_pair(batch, has_negatives=not matrix or matrix.has_negatives)
        items = m.format_count(len(batch.rows), get_level(self.state.graphs))
        heading = m.render_heading(format_method_label(batch.step.model), f"{self._label} · {items}")
        summary = self._render_nt_xent(terms) if isinstance(terms, LossTerms) else self._render_breakdown(terms)
        self._summary.html = heading + summary + _render_penalty(batch)

    def _render_nt_xent(self, terms: LossTerms) -> Markup:
        """Update the figure and the formula, and return the summary."""
        batch, (ticks, by) = terms.batch, self._list_ticks(terms.batch)
        self._figure.set_figure(similarity.plot_similarity_matrix(terms, ticks, self.cell, by))
        self._formula.html = render_nt_xent_term(terms, *self.cell)
        metrics = {"loss of the batch": format_number(terms.loss)}
        metrics["mean rank of the positive"] = f"{terms.ranks.mean():.1f}"
        if by == "class":
            fraction = terms.denominator_fractions[np.tile(batch.same_class_mask, 1 + terms.intra_view)].sum()
            metrics["of denominators is same-class"] = f"{fraction / len(ticks):.0%}"
        text = "Each row should pick out its diagonal cell. Lower the temperature, and the hardest negatives take over."
        text += " The loss is the mean of the rows' terms" + ", in both directions" * terms.symmetric
        return m.render_metrics(metrics) + m.render_note(f"{text}.")

    def _render_breakdown(self, breakdown: LossBreakdown) -> Markup:
        """Update the figure and the formula, and return the summary."""
        batch, matrix, figure, self._formula.html = breakdown.batch, breakdown.matrix, None, ""
        if matrix:
            equation, text = matrix.describe_cell(*self.cell)
            self._formula.html = render_equation(equation) + m.render_note(text)
            if matrix.terms is None:
                figure = similarity.plot_column_matrix(matrix, self.cell)
            else:
                ticks, by = self._list_ticks(batch)
                figure = similarity.plot_item_matrix(matrix, batch, ticks, self.cell, by)
        elif breakdown.samples:
            figure = similarity.plot_histograms(breakdown.samples, breakdown.sample_name)
        self._figure.set_figure(figure)
        if breakdown.summands:
            return render_summands(breakdown.summands, breakdown.loss) + m.render_note(breakdown.explanation)
        metrics = {name: value for name, value in batch.step.metrics.items() if name != "loss"}
        metrics = {"loss of the batch": breakdown.loss} | metrics
        total = m.render_metrics({name: format_number(value) for name, value in metrics.items()})
        return total + m.render_note(breakdown.explanation)

    def _list_ticks(self, batch: ContrastedBatch) -> tuple[list[str], str]:
        graphs = self.state.graphs
        labels = graphs.labels if (batch.classes >= 0).any() else None
        ticks = [format_value(value) for value in (graphs.names if labels is None else labels)[batch.rows].ravel()]
        return ticks, "name" if labels is None else "class"

    def _render_pair(self, batch: ContrastedBatch, has_negatives: bool) -> None:
        row, (is_first_view, column) = self.cell[0], divmod(self.cell[1], len(batch.rows))
        role = "Same-class negative" if batch.same_class_mask[row, column] else "Negative"
        role = ("Anchor" if is_first_view else "Positive") if row == column else role if has_negatives else "Other"
        branches = batch.views[0], batch.views[0 if is_first_view else -1]
        for panel, title, views, index in zip(self._drawings, ("Anchor", role), branches, (row, column), strict=True):
            layout, view = self.state.get_layout(int(batch.rows[index]), small=True), views[index]
            heading = m.render_heading(title, layout.graph.names[0])
            panel.html = heading + m.render_drawing(layout, view) + m.render_edit_counts(view) * (len(batch.views) > 1)


def _render_penalty(batch: ContrastedBatch) -> Markup:
    """Describe what the method does besides passing two augmented views to its loss."""
    step = batch.step
    if not batch.projections:
        return Markup()
    text = "The method makes the two views itself, as Views shows."
    penalty = step.metrics["loss"] - float(step.results["loss"][0])
    notes = [text] * (len(batch.views) == 1)
    notes += [f"The method adds a penalty of {format_number(penalty)} to this loss."] * (abs(penalty) >= 0.0005)
    return m.render_note(" ".join(notes)) if notes else Markup()
