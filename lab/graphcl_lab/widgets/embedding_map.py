"""A 2D projection of the embeddings, in which every point links to its graph or node."""

import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import ipywidgets as w
import numpy as np
import traitlets as t

from graphcl_core import Graphs, Nodes
from graphcl_lab.data.node_items import get_level
from graphcl_lab.data.tables.table_writer import write_table
from graphcl_lab.evaluation.projection import LANDMARK_COUNT, MIN_UMAP_POINTS, Projection, compute_projection
from graphcl_lab.evaluation.umap_process import UMAP
from graphcl_lab.figures.caption import set_export_caption
from graphcl_lab.figures.embedding import (
    MAX_DRAWN_POINTS,
    Focus,
    collect_graph_columns,
    find_undrawn_points,
    plot_embedding_map,
)
from graphcl_lab.widgets.checkpoint_controls import build_checkpoint_controls
from graphcl_lab.widgets.components import Panel, Plot, build_box, set_visible
from graphcl_lab.widgets.controls import bind_trait
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.gallery import build_gallery, count_pages, tabulate_selection
from graphcl_lab.widgets.inspector import Inspector
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.markup import render_note, tag
from graphcl_lab.widgets.model_summary import format_model_summary
from graphcl_lab.widgets.run_labels import format_run_label, format_views
from graphcl_lab.widgets.state import RunSource, check_integer
from graphcl_lab.workflows.recording import Checkpoint, Recording

NEIGHBOR_COUNT = 6
SAMPLES_PER_VIEW = 16
MAX_DRAWN_EDGES = 200  # of the chosen node


class MapPane(NamedTuple):
    recording: Recording
    checkpoint: Checkpoint
    projection: Projection

    @property
    def title(self) -> str:
        return f"{self.projection.method.upper()} of {self.recording.format_checkpoint(self.checkpoint)}"

    def project_graphs(self, graphs: Graphs) -> np.ndarray:
        return self.projection.transform_points(self.checkpoint.space, self.checkpoint.model.transform(graphs))


class EmbeddingMap(Instrument):
    """A click sets `index`, a lasso sets `selection`, and the slider sets `epoch`."""

    title = "Map"
    hint = "Do points of one colour gather as training goes on? Hover, click or lasso to see what they are."
    variable_name = "embedding_map"

    method = t.CaselessStrEnum(["umap", "pca"], "umap").tag(setting=True)
    colour = t.TraitType[str, str](None, help="A key of `columns`.").tag(setting=True)
    compare = t.TraitType[Recording | None, RunSource | None](None, help="A second run to display.").tag(setting=True)
    hovered = t.TraitType[int | None, int | None](None).tag(setting=True, transient=True)
    page = t.TraitType[int, int](1, help="The gallery's page of `selection`, from 1.").tag(setting=True)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return collect_graph_columns(self.state.graphs)

    @property
    def projection(self) -> Projection | None:
        """The displayed projection, with `method`, `points` and `faithfulness`."""
        return self._panes[0].projection if self._panes else None

    @property
    def neighbours(self) -> np.ndarray:
        """The indices of the current graph's nearest neighbors in the embedding space."""
        return self.state.checkpoint.space.neighbours(self.state.index, NEIGHBOR_COUNT)[0]

    @property
    def selected(self) -> Graphs | None:
        return self.state.graphs[list(self.state.selection)] if self.state.selection else None

    def save_selection(self, path: str | Path) -> None:
        """Write a table with the name, columns and map coordinates of each selected item."""
        with self.state.lock:
            graphs, selection, projection = self.state.graphs, self.state.selection, self.projection
        write_table(tabulate_selection(graphs, selection, projection), path, graphs.input_paths)

    def replay(self) -> None:
        """Step `epoch` through the run's checkpoints, from the first."""
        state = self.state
        epochs = [int(checkpoint.epoch) for checkpoint in state.recording.frames[:-1]]

        def step_epochs(task: Task) -> None:
            previous_epoch = state.epoch
            for epoch in (*epochs, None):
                with task.lock_for_update():
                    if state.epoch != previous_epoch:  # the user has moved the slider
                        return
                    state.epoch = previous_epoch = epoch
                task.throttle(0.35)
                while self._projection_executor.is_busy:
                    time.sleep(0.02)

        self._replay_executor.restart(step_epochs)

    def wait(self, timeout: float | None = None) -> Self:
        """Also wait for the UMAP process to start."""
        if self.state.blocking and self.method == "umap" and UMAP.wait_until_ready(timeout):
            self._update_projections()
        return super().wait(timeout)

    @t.validate("colour")
    def _validate_color(self, proposal: t.Bunch) -> str:
        if not isinstance(proposal.value, str) or proposal.value not in self.columns:
            raise ValueError(f"colour must be one of {', '.join(self.columns)}; got {proposal.value!r}.")
        return proposal.value

    @t.validate("compare")
    def _validate_compare(self, proposal: t.Bunch) -> Recording | None:
        return None if proposal.value is None else self.state.resolve_recording(proposal.value)

    @t.validate("hovered")
    def _validate_hovered(self, proposal: t.Bunch) -> int | None:
        return None if proposal.value is None else check_integer("hovered", proposal.value, range(len(self.graphs)))

    @t.validate("page")
    def _validate_page(self, proposal: t.Bunch) -> int:
        return check_integer("page", proposal.value, range(1, count_pages(len(self.state.selection)) + 1))

    def _initialize(self) -> None:
        self._paged_selection = self.state.selection

    def _build_children(self) -> list[w.DOMWidget]:
        state, controls = self.state, self.controls
        self._panes: list[MapPane] = []
        self._projection_executor, self._render_executor = self.create_executor(), self.create_executor()
        self._replay_executor = self.create_executor()
        self._plots = [Plot(name, 540, explorable=True) for name in ("map", "second-map")]
        self._captions = [Panel(), Panel()]
        self._boxes = [build_box("stack", *pair) for pair in zip(self._plots, self._captions, strict=True)]
        for side, plot in enumerate(self._plots):
            self.add_listener(plot, "hover", lambda index: setattr(self, "hovered", index if self._panes else None))
            self.add_listener(plot, "click", lambda index: state.update(index=index))
            self.add_listener(plot, "select", partial(self._select_points, side))
        self.subscribe("graphs", self._reset)
        self.subscribe("selection", self._reset_page)
        self.subscribe("recording", self._replay_executor.cancel)
        self.subscribe("recording compare method", self._projection_executor.cancel)
        self.subscribe("recording compare method epoch checkpoint_revision", self._update_projections)
        self.subscribe("colour selection index removed_nodes removed_edges", self._render)
        self.subscribe("views dice", lambda: self._render(delay=0.5))
        self._inspector = inspector = Inspector(self, bind_trait(self, "hovered"))
        gallery = build_gallery(self, bind_trait(self, "page"), bind_trait(self, "colour"), self.save_selection)
        index_field = controls.create_field("Graph", "index")
        self.subscribe("graphs", lambda: setattr(index_field, "description", get_level(state.graphs).capitalize()))
        replay = controls.create_button("Replay", self.replay)
        self.subscribe("recording checkpoint_revision", lambda: set_visible(replay, len(state.recording.frames) > 1))
        toolbar = build_box(
            "row",
            controls.create_menu("Projection", "method", {"UMAP": "umap", "PCA": "pca"}),
            controls.create_menu("Colour by", "colour", lambda: {name: name for name in self.columns}),
            index_field,
            *build_checkpoint_controls(self),
            replay,
            controls.create_menu(
                "Beside it", "compare", self._get_compare_options, "recordings score_revision"
            ).add_class("gcl-wide"),
        )
        maps = build_box("columns fill", *self._boxes)
        return [toolbar, build_box("split", maps, inspector.sidebar), gallery]

    def _select_points(self, side: int, lasso: dict[str, Any] | None) -> None:
        """Select the points in `lasso`, including those that a large map does not draw."""
        indices = [*lasso["indices"], *self.state.selection * lasso["extend"]] if lasso else []
        if lasso and side < len(self._panes) and len(points := self._panes[side].projection.points) > MAX_DRAWN_POINTS:
            polygon = np.column_stack([lasso["polygon"]["x"], lasso["polygon"]["y"]])
            indices.extend(find_undrawn_points(points, self.columns[self.colour], polygon, lasso["hidden"]))
        self.state.update(selection=indices)

    def _get_compare_options(self) -> dict[str, Recording | None]:
        return {"Nothing": None, **{format_run_label(self.state, run): run for run in self.state.recordings}}

    def _reset(self) -> None:
        self._panes, self.hovered = [], None
        if self.compare and self.compare.graphs is not self.state.graphs:
            self.compare = None
        if self.colour not in self.columns:
            self.colour = next(iter(self.columns))
        for plot, caption in zip(self._plots, self._captions, strict=True):
            plot.set_figure(None)
            caption.html = render_note(f"Embedding the {get_level(self.state.graphs)}s…")
        set_visible(self._boxes[1], self.compare)

    def _reset_page(self) -> None:
        if self.state.selection != self._paged_selection:
            self._paged_selection, self.page = self.state.selection, 1

    def _update_projections(self) -> None:
        state = self.state
        if len(state.graphs) < 2:
            self._captions[0].html = render_note("A map needs several graphs.")
            return
        sources = [(run, run.get_checkpoint(state.epoch)) for run in (state.recording, self.compare) if run]
        method = self.method if len(state.graphs) >= MIN_UMAP_POINTS else "pca"
        should_prefetch = state.epoch is not None and not state.blocking and len(state.graphs) <= MAX_DRAWN_POINTS
        is_empty = not self._panes

        def publish_panes(task: Task, method: str) -> None:
            panes: list[MapPane] = []
            for run, checkpoint in sources:
                panes.append(_create_pane(run, checkpoint, method, panes[0].projection if panes else None))
            with task.lock_for_update():
                if panes != self._panes:
                    self._panes = panes
                    self._render()

        def compute_projections(task: Task) -> None:
            if method == "umap" and any(method not in checkpoint.projections for _, checkpoint in sources):
                if is_empty or not UMAP.wait_until_ready():
                    publish_panes(task, "pca")
                    task.throttle(0.3)
                while not UMAP.wait_until_ready(0.1):
                    if state.blocking:
                        return
                    task.raise_if_superseded()
            publish_panes(task, method)
            task.throttle(0.15)
            if should_prefetch:  # the epoch slider is in use, so project the other checkpoints, nearest first
                run, current = sources[0]
                for checkpoint in sorted(run.frames, key=lambda other: abs(other.epoch - current.epoch)):
                    task.raise_if_superseded()
                    _create_pane(run, checkpoint, method, None)

        self._projection_executor.submit(compute_projections)

    def _render(self, delay: float = 0) -> None:
        if not (panes := self._panes):
            return
        state, column, values = self.state, self.colour, self.columns[self.colour]
        index, selection, views, seed = state.index, state.selection, state.views, state.dice
        graphs, is_edited = state.graphs, (state.removed_nodes or state.removed_edges) and not state.is_node_level
        edited = state.apply_edits().graphs if is_edited else None

        def compute_focus(pane: MapPane, neighbors: np.ndarray) -> Focus:
            if isinstance(graphs, Nodes):  # each sample of a view would have to embed the whole graph
                return Focus(index, neighbors, adjacent_indices=_list_adjacent_items(graphs, index))
            copies = graphs[[index] * SAMPLES_PER_VIEW].drop_labels()
            marked = enumerate(views if pane.recording.settings.active_views else ())
            samples = [view(copies, np.random.default_rng([seed, side])).graphs for side, view in marked]
            edited_point = pane.project_graphs(edited) if edited else None
            return Focus(index, neighbors, list(map(pane.project_graphs, samples)), edited_point)

        def render_panes(task: Task) -> None:
            focuses: list[Focus | None] = [None] * len(panes)
            nearest = [pane.checkpoint.space.neighbours(index, NEIGHBOR_COUNT) for pane in panes]
            try:
                focuses = [compute_focus(pane, indices) for pane, (indices, _) in zip(panes, nearest, strict=True)]
            finally:  # render the map even if an augmentation fails
                for side, pane in enumerate(panes):
                    figure = plot_embedding_map(pane.projection, values, column, selection, focuses[side])
                    set_export_caption(
                        figure, f"{graphs.title}: {pane.title}, coloured by {column}", *_describe_pane(pane)
                    )
                    with task.lock_for_update():
                        self._plots[side].set_figure(figure)
                        self._captions[side].html = _render_caption(pane, self.method)
                        set_visible(self._boxes[1], len(panes) > 1)
                self._inspector.render_neighbors(task, graphs.names[index], *nearest[0])

        self._render_executor.submit(render_panes, delay)


def _list_adjacent_items(nodes: Nodes, index: int) -> np.ndarray:
    """Return the indices in `nodes` of the nodes that share an edge with item `index`."""
    (ptr, neighbors), node = nodes.graph.adjacency, nodes.node_ids[index]
    return np.flatnonzero(np.isin(nodes.node_ids, neighbors[ptr[node] : ptr[node + 1]][:MAX_DRAWN_EDGES]))


def _create_pane(run: Recording, checkpoint: Checkpoint, method: str, fallback: Projection | None) -> MapPane:
    """A new projection is cached in `checkpoint`, and aligned with the run's nearest one or else with `fallback`."""
    if method not in checkpoint.projections:
        reference = run.find_nearest_projection(checkpoint.epoch, method) or fallback
        checkpoint.projections[method] = compute_projection(checkpoint.space, method, reference)
    return MapPane(run, checkpoint, checkpoint.projections[method])


def _describe_pane(pane: MapPane) -> list[str]:
    model, count = pane.recording.settings, len(pane.projection.points)
    notes = [f"{format_model_summary(model)}, seed {model.seed}.", format_views(model.active_views)]
    sampling = f" {MAX_DRAWN_POINTS:,} of {count:,} points are drawn." * (count > MAX_DRAWN_POINTS)
    return notes * bool(pane.recording.number) + [f"Faithfulness {pane.projection.faithfulness:.0%}.{sampling}"]


def _render_caption(pane: MapPane, requested_method: str) -> str:
    projection, count, remark = pane.projection, len(pane.projection.points), ""
    noun = get_level(pane.checkpoint.graphs)
    if projection.method != requested_method:
        remark = "UMAP is starting, which takes a few seconds."
        remark = remark if count >= MIN_UMAP_POINTS else f"UMAP needs {MIN_UMAP_POINTS} {noun}s."
    elif projection.method == "umap":
        remark = "Gaps between clusters mean little."
        remark += " Views are placed among their nearest graphs." * (noun == "graph")
        if count > LANDMARK_COUNT:
            remark += f" UMAP laid out {LANDMARK_COUNT:,} {noun}s, and the others are placed among their nearest."
    if count > MAX_DRAWN_POINTS:
        remark += f" A random {MAX_DRAWN_POINTS:,} of the {count:,} {noun}s are drawn; a lasso selects the others too."
    return render_note(
        tag("b", "", f"{pane.title}. Faithfulness {projection.faithfulness:.0%}: "),
        f"that fraction of a {noun}'s ten nearest neighbors stays among its ten nearest here. {remark}",
    )
