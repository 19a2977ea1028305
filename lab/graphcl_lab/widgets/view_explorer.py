"""Displays a graph beside two augmented views of it."""

from collections.abc import Sequence

import ipywidgets as w
import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from graphcl_core import Augmentation, Method, View
from graphcl_lab.data.node_items import get_level
from graphcl_lab.evaluation.targets import InsufficientLabelsError
from graphcl_lab.figures.preservation import plot_preservation_curves
from graphcl_lab.figures.theme import format_label
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, Plot, build_box, set_visible
from graphcl_lab.widgets.displayed_model import MODEL_TRAITS, DisplayedModel
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.manual_edits import toggle_element
from graphcl_lab.widgets.method_views import MethodViews
from graphcl_lab.widgets.run_labels import format_view_summary
from graphcl_lab.widgets.view_controls import (
    ViewControls,
    compose_parts,
    list_inapplicable_views,
    list_parts,
)
from graphcl_lab.workflows.diagnostics import label_preservation
from graphcl_lab.workflows.method_inspection import Inspection

SAMPLE_COUNT = 6
STRENGTHS = (0, 0.1, 0.2, 0.3, 0.5, 0.7, 1)
DEBOUNCE_SECONDS = 0.25


class ViewExplorer(Instrument):
    """Displays graph `index` and its two `views`, seeded by `dice`. `removed_nodes` and `removed_edges` edit it.

    At node level it displays the node's neighborhood. For a method without `views`, it displays what that does instead.
    """

    title = "Views"
    hint = "What the method trains on. Two views count as the same graph: raise a strength until you would not agree."
    variable_name = "explorer"

    @property
    def shown(self) -> list[View]:
        """The displayed views."""
        if not self._view_count:
            return [drawing.view for drawing in self.inspection.drawings] if self.inspection else []
        return self.state.get_layout(self.state.index).sample_views(self._list_views(), self.state.dice)

    @property
    def inspection(self) -> Inspection | None:
        """For a method without `views`, the displayed `drawings`, with their `overlay.values`, and `tables`."""
        return self._method_views.inspection if self._method_views else None

    def _build_children(self) -> list[w.DOMWidget]:
        state, controls, rng = self.state, self.controls, np.random.default_rng()
        self.shift: float | None = None  # the distance between the embeddings of the edited and the original graph
        self._original = Panel("gcl-drawing", file_stem="original")
        self._views = [Panel("gcl-drawing", file_stem=f"view-{number}") for number in (1, 2)]
        self._edits, self._gallery, self._curve_caption = Panel(), Panel("gcl-fill"), Panel()
        self._curves = Plot("label-preservation", 230, hide_if_empty=True)
        self._table_cache: dict[tuple[type, str], pd.DataFrame] = {}
        self._edit_executor, self._gallery_executor = self.create_executor(), self.create_executor()
        self._curve_executor, self._method_executor = self.create_executor(), self.create_executor()
        self._displayed, self._view_count = DisplayedModel(state), state.create_model().method.view_count
        self._method: Method | None = None  # set if the chosen method changes the views
        self._drawn: dict[int, tuple[object, ...]] = {}  # what each of the two panels displays
        self._method_views: MethodViews | None = None  # built when a method first needs it
        self._undo = controls.create_button("Undo edits", lambda: state.update(removed_nodes=(), removed_edges=()))
        self._index_field = controls.create_field("Graph", "index")
        self._random_button = controls.create_button("", lambda: state.update(index=rng.integers(len(state.graphs))))
        roll_button = controls.create_button("Roll the dice", lambda: state.update(dice=state.dice + 1), primary=True)
        self._inapplicable_views = list_inapplicable_views(state.graphs)
        self.subscribe("graphs", self._discard_inapplicable_views)
        title = Panel(html=m.render_heading("Does the label survive?"))
        self._preservation = build_box("stack side", title, self._curves, self._curve_caption)
        self._samples = build_box("split ruled", self._gallery, self._preservation)
        self._details = build_box("stack", self._samples)
        self.add_listener(self._original, "pick", self._toggle_element)
        self.add_listener(self._gallery, "pick", lambda seed: state.update(dice=int(seed)))
        self.subscribe("graphs", self._reset)
        self.subscribe("index removed_nodes removed_edges", self._render_original)
        self.subscribe(f"index dice {MODEL_TRAITS}", self._follow_method)
        self.subscribe("index views dice method", self._render_views)
        self.subscribe("index removed_nodes removed_edges recording epoch checkpoint_revision", self._measure_edit)
        self.subscribe("index views dice method", self._render_gallery)
        self.subscribe("views method", self._measure_preservation)
        # These subscribe last, so that a slider's drawing is sent before the other controls are refreshed.
        self._view_controls = [ViewControls(self, side).box for side in range(2)]
        toolbar = build_box("row", self._index_field, self._random_button, roll_button)
        original = build_box("stack", self._original, toolbar, self._edits, build_box("row", self._undo))
        views = [build_box("stack", *pair) for pair in zip(self._views, self._view_controls, strict=True)]
        return [build_box("columns", original, *views), self._details]

    def _reset(self) -> None:
        graphs = self.state.graphs
        self._table_cache, self._gallery.html, self._curve_caption.html = {}, "", m.render_note("Measuring…")
        self._method, self._views[0].html, self._views[1].html = None, "", ""
        self._curves.set_figure(None)
        if self._method_views:
            self._method_views.clear()
        self._index_field.description = get_level(graphs).capitalize()
        self._random_button.description = f"Random {get_level(graphs)}"
        set_visible(self._preservation, len(graphs.whole) > 1)

    def _discard_inapplicable_views(self) -> None:
        """After a switch to unweighted graphs, for example, weight noise would fail in every instrument."""
        state, previous = self.state, self._inapplicable_views
        self._inapplicable_views = list_inapplicable_views(state.graphs)
        if not (names := self._inapplicable_views - previous):
            return
        state.augmentations = [item for item in state.augmentations if not names & {p.name for p in list_parts(item)}]
        if names & {part.name for view in state.views for part in list_parts(view)}:
            state.views = [compose_parts([p for p in list_parts(view) if p.name not in names]) for view in state.views]

    def _follow_method(self) -> None:
        state, method = self.state, self.state.create_model().method
        self._view_count = method.view_count
        for side, box in enumerate(self._view_controls):
            set_visible(box, side < method.view_count)
        if not method.view_count and not self._method_views:
            self._method_views = MethodViews(self, self._views)
            self._details.children += (self._method_views.box,)
        set_visible(self._samples, method.view_count)
        if self._method_views:
            set_visible(self._method_views.box, not method.view_count)
            if not method.view_count:
                return self._method_views.update(*self._displayed.select())
            self._method_views.clear()
        if method.configure_views is Method.configure_views or len(state.graphs) < 2:
            self._method = None
            return self._method_executor.cancel()
        checkpoint = self._displayed.get_untrained()

        def build_method(task: Task) -> None:
            built = checkpoint.model.method_
            with task.lock_for_update():
                previous, self._method = self._list_views(), built
                if self._list_views() != previous:
                    self._render_views()
                    self._render_gallery()

        self._method_executor.submit(build_method)

    def _list_views(self) -> list[Augmentation]:
        """The views as the chosen method trains on them: GRACE, for example, adds its `centrality`."""
        views = self.state.views[: self._view_count]
        return list(self._method.configure_views(views) if self._method else views)[:2]

    def _toggle_element(self, element: str) -> None:
        state = self.state
        edits = {"removed_nodes": state.removed_nodes, "removed_edges": state.removed_edges}
        changes, note = toggle_element(state.get_layout(state.index), edits, element)
        state.update(**changes)
        if note:
            self._edits.html = m.render_note(note)

    def _render_original(self) -> None:
        layout = self.state.get_layout(self.state.index)
        name, metadata = layout.graph.names[0], m.format_graph_metadata(layout.graph)
        title = m.render_heading("Original", f"two hops around node {name}" if layout.neighborhood else name)
        drawing = m.render_drawing(layout, self.state.apply_edits(), pickable=True)
        self._original.html = title + drawing + m.tag("div", "keys", metadata)

    def _render_views(self) -> None:
        """A slider changes one view, so the other is not drawn again."""
        if not self._view_count:
            self._drawn = {}
            return
        layout, seed, views = self.state.get_layout(self.state.index), self.state.dice, self._list_views()
        drawn, self._drawn, contents = self._drawn, {}, ["", ""]
        try:
            for side, augmentation in enumerate(views):
                if drawn.get(side, ())[:3] == (key := (layout, seed, id(augmentation))):
                    contents[side] = self._views[side].html
                else:
                    view = layout.sample_view(augmentation, seed, side)
                    title = m.render_heading(f"View {side + 1}", format_view_summary(augmentation))
                    contents[side] = title + m.render_drawing(layout, view) + m.render_edit_counts(view)
                self._drawn[side] = (*key, augmentation)  # the reference keeps its id unique
        finally:  # if an augmentation fails, clear the stale drawings
            self._views[0].html, self._views[1].html = contents

    def _measure_edit(self) -> None:
        state = self.state
        set_visible(self._undo, is_edited := state.removed_nodes or state.removed_edges)
        if not is_edited or len(state.graphs) < 2:  # a single graph has no others to measure a distance by
            self._edit_executor.cancel()
            tip = m.render_tip("Click a node or an edge to remove it by hand.")
            self.shift, self._edits.html = None, m.render_edit_counts(state.apply_edits()) if is_edited else tip
            return
        checkpoint, index, edited = state.checkpoint, state.index, state.apply_edits()
        checkpoint_label, neighborhood = (
            state.recording.format_checkpoint(checkpoint),
            state.get_layout(index).neighborhood,
        )

        def compute_shift(task: Task) -> None:
            model, space = checkpoint.model, checkpoint.space
            embedding = model.transform(neighborhood.apply_to_item(edited) if neighborhood else edited.graphs)
            distances = space.compute_distances(space.standardize_embeddings(embedding)[0])
            before, after = normalize(model.project(np.vstack([space.embeddings[index], embedding])))
            text = (
                f", where the nearest other {get_level(checkpoint.graphs)} is {space.neighbours(index, 1)[1][0]:.2f} "
                f"away. Its original now ranks {1 + (distances < distances[index]).sum():,} among its neighbors. "
                f"Cosine after the head: {before @ after:.2f} ({checkpoint_label})."
            )
            with task.lock_for_update():
                self.shift = float(distances[index])
                headline = m.tag("b", "", f"The embedding moves {self.shift:.2f}")
                self._edits.html = m.render_edit_counts(edited) + m.render_note(headline, text)

        self._edit_executor.submit(compute_shift)

    def _render_gallery(self) -> None:
        if not self._view_count:
            return self._gallery_executor.cancel()
        index, views, current_seed = self.state.index, self._list_views(), self.state.dice
        get_layout, first_seed = self.state.get_layout, current_seed - current_seed % SAMPLE_COUNT

        def render_samples(task: Task) -> None:
            layout, cards = get_layout(index, small=True), []
            for seed in range(first_seed, first_seed + SAMPLE_COUNT):
                task.raise_if_superseded()
                drawings = [m.render_drawing(layout, view, small=True) for view in layout.sample_views(views, seed)]
                classes, caption = "card" + " current" * (seed == current_seed), m.tag("figcaption", "", f"Dice {seed}")
                cards.append(m.tag("figure", classes, *drawings, caption, data_pick=seed))
            with task.lock_for_update():
                title = m.render_heading("Other rolls", "training draws a new pair in every epoch")
                self._gallery.html = title + m.tag("div", "samples", *cards)

        self._gallery_executor.restart(render_samples, DEBOUNCE_SECONDS)

    def _measure_preservation(self) -> None:
        graphs, views, cache = self.state.graphs, self.state.views, self._table_cache
        if not self._view_count or len(graphs.whole) < 2:
            return self._curve_executor.cancel()

        def render_curves(task: Task) -> None:
            figure, text, parts = None, "", _label_parts(views)
            try:
                missing = {key: part for part in parts.values() if (key := _get_table_key(part)) not in cache}
                if missing:
                    table = label_preservation(graphs, [part.with_strength(0) for part in missing.values()], STRENGTHS)
                    cache.update(
                        zip(missing, (rows for _, rows in table.groupby("augmentation", sort=False)), strict=True)
                    )
                tables = [cache[_get_table_key(part)] for part in parts.values()]
                figure, accuracy = plot_preservation_curves(parts, tables), tables[0]["clean_accuracy"].iloc[0]
                subject = "each step alone" if any(len(list_parts(view)) > 1 for view in views) else "a view"
                text = f"How often a classifier keeps its answer on {subject}. "
                text += f"It is right on {accuracy:.0f}% of clean graphs."
            except InsufficientLabelsError as error:
                text = replace_flags(str(error))
            finally:
                with task.lock_for_update():
                    self._curves.set_figure(figure)
                    self._curve_caption.html = m.render_note(text)

        self._curve_executor.restart(render_curves, 2 * DEBOUNCE_SECONDS)


def _get_table_key(view: Augmentation) -> tuple[type, str]:
    return type(view), repr(view.with_strength(0))


def _label_parts(views: Sequence[Augmentation]) -> dict[str, Augmentation]:
    """A composed view has no single strength, so each of its steps gets a curve. Equal steps share one."""
    sides = list(map(list_parts, views))
    if len(sides[0]) > 1 and sides[0] == sides[1]:
        return {format_label(part.name): part for part in sides[0]}
    return {f"{side}: {format_label(part.name)}": part for side, parts in enumerate(sides, 1) for part in parts}
