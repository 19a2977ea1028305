"""Fits a predictor, and displays its prediction for one graph: how sure it is, and why."""

from dataclasses import replace
from functools import lru_cache, partial

import ipywidgets as w
import numpy as np
import traitlets as t
from markupsafe import Markup

from graphcl_core import Estimator, Graphs, View
from graphcl_lab.data.node_items import get_level
from graphcl_lab.figures.graph_layout import GraphLayout, compute_layout
from graphcl_lab.figures.inspection import render_overlay
from graphcl_lab.prediction.attribution import remove_nodes
from graphcl_lab.prediction.tasks import Task as LabelTask
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets import prediction_markup as pm
from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.manual_edits import toggle_element
from graphcl_lab.widgets.method_views import render_scale
from graphcl_lab.widgets.python_export import Formatter
from graphcl_lab.widgets.state import RunSource
from graphcl_lab.workflows.item_prediction import ItemPrediction, ItemPredictor
from graphcl_lab.workflows.method_inspection import Overlay
from graphcl_lab.workflows.predict import PredictionResult, predict
from graphcl_lab.workflows.predictor import Predictor, list_label_names
from graphcl_lab.workflows.recording import Recording

MODELS = {"Best by validation": "auto", "Embeddings only (fast)": "embeddings"}


class PredictionExplorer(Instrument):
    """After `fit()`, displays the prediction for graph `index` or, if `query` is set, for that SMILES.

    `removed_nodes` and `removed_edges` edit graph `index`, and `query_edits` edits the molecule `query`.
    """

    title = "Predict"
    hint = "Fit a predictor, pick a graph, and see what it predicts, how sure it is, and which nodes matter."
    variable_name = "prediction"

    using = t.Unicode("auto", help="The model of the next fit, as for `predict`.").tag(setting=True)
    task = t.Int(0, help="The index of the displayed label column.").tag(setting=True)
    query = t.Unicode(help="A SMILES to display instead of graph `index`.").tag(setting=True)
    query_edits = t.Dict(help='The indices "removed_nodes" and "removed_edges" of `query`.').tag(setting=True)

    _items: ItemPredictor | None = None
    _fitted: tuple[Estimator | Recording, str] | None = None  # the encoder and `using` of `_items`

    @property
    def result(self) -> PredictionResult | None:
        """As from `predict`: the `table` of all graphs, the `score` and the `controls`."""
        return self._items.result if self._items else None

    @property
    def predictor(self) -> Predictor | None:
        return self._items.predictor if self._items else None

    def fit(self, model: RunSource | None = None) -> PredictionExplorer:
        """Fit the predictor in the background, on the encoder `model`.

        The default is the displayed run at its last epoch or, if there is none, a new run with the present settings.
        """
        state = self.state
        with state.lock:
            if model is None:
                model = state.recording if state.recording.number else state.create_model()
            is_unfitted = isinstance(model, Estimator) and not hasattr(model, "method_")
            source = model if isinstance(model, Estimator) and is_unfitted else state.resolve_recording(model)
            if isinstance(source, Recording) and source.is_training:
                raise ValueError(f"{source.title} is still training. Let it finish, or stop it.")
            probe = replace(state.probe, name="linear", label_rate=None)
            fit = partial(predict, state.graphs, probe=probe, using=self.using, runs=state.store, progress=False)
            self._is_fitting, using = True, self.using
            self._status.html = m.render_progress(
                0, "Training an encoder, then validating…" if is_unfitted else "Validating…"
            )
            self._update_controls()

        def fit_predictor(task: Task) -> None:
            items = None
            try:
                if isinstance(source, Recording):
                    result, label = fit(run=source.stored or source.frames[-1].model), source.title
                else:
                    result, label = fit(model=source), "trained with the present settings"
                items = ItemPredictor(result)
            finally:
                with task.lock_for_update():
                    if items:
                        self._items, self._fitted = items, (source, using)
                        self._validation = pm.render_model(items.result, label)
                        self._scores.html = pm.render_scores(items.result)
                        state.store_revision += 1
                    self._is_fitting, self._status.html = False, self._validation
                    self._update_controls()
                    self._render()

        self._fit_executor.restart(fit_predictor)
        return self

    def get_script_lines(self, name: str, format_value: Formatter) -> list[str]:
        lines = super().get_script_lines(name, format_value)
        if not self._fitted:
            return lines
        (source, using), lines = self._fitted, [line for line in lines if not line.startswith(f"{name}.using ")]
        return [f"{name}.using = {using!r}", f"{name}.fit({format_value(source)})", *lines]

    @t.validate("task")
    def _validate_task(self, proposal: t.Bunch) -> int:
        if not 0 <= proposal.value < (count := max(len(list_label_names(self.state.graphs)), 1)):
            raise ValueError(f"task must be an integer from 0 to {count - 1}; got {proposal.value!r}.")
        return int(proposal.value)

    @t.observe("query")
    def _reset_query_edits(self, _change: t.Bunch) -> None:
        self.query_edits = {}

    def _initialize(self) -> None:
        self._graphs, self._index, self._is_fitting = self.state.graphs, self.state.index, False
        self.prediction: ItemPrediction | None = None  # for the unedited graph
        self.edited_prediction: ItemPrediction | None = None
        self.importance: np.ndarray | None = None  # of each drawn node
        self.neighbors: dict[int, float] = {}  # the distances of the nearest labeled graphs, by index

    def _build_children(self) -> list[w.DOMWidget]:
        state, controls, rng = self.state, self.controls, np.random.default_rng()
        self._status, self._answer, self._cards, self._edit_note = Panel(), Panel(), Panel(), Panel()
        self._drawing, self._scores = Panel("gcl-drawing", file_stem="prediction"), Panel()
        self._fit_executor, self._executor = self.create_executor(), self.create_executor()
        self._get_query_layout = lru_cache(maxsize=4)(self._lay_out_query)
        self._fit_button = controls.create_button("Fit predictor", self.fit, primary=True)
        self._download = self.create_download_button(
            "Download predictor",
            lambda: f"{state.graphs.title}-predictor.safetensors",
            lambda path: self.predictor.save(path) if self.predictor else None,
        )
        self._task_menu = controls.create_menu(
            "Task", "task", lambda: {name: index for index, name in enumerate(list_label_names(state.graphs))}
        )
        self._query_field = controls.create_text_field("Or type a SMILES", "query", "CC(=O)Nc1ccc(O)cc1, then Enter")
        self._index_field = controls.create_field("Graph", "index")
        random_button = controls.create_button("Random", lambda: self._select(int(rng.integers(len(state.graphs)))))
        self._undo = controls.create_button("Undo edits", lambda: self._set_edits(removed_nodes=(), removed_edges=()))
        self.add_listener(self._drawing, "pick", self._toggle_element)
        self.add_listener(self._cards, "pick", lambda index: self._select(int(index)))
        self.subscribe("index", self._follow_selection)
        self.subscribe("index removed_nodes removed_edges query query_edits task", self._render)
        self.persist("query", lambda: [self.query, self.query_edits], self._restore_query)
        self.persist("fit", self._describe_fit, self._restore_fit)
        model_menu = controls.create_menu("Model", "using", self._list_models, "store_revision").add_class("gcl-wide")
        toolbar = build_box("row", model_menu, self._fit_button, self._download, self._task_menu)
        selection = build_box("row", self._index_field, random_button, self._query_field.add_class("gcl-query"))
        graph = build_box("stack", selection, self._drawing, self._edit_note, build_box("row", self._undo))
        header = build_box("columns", build_box("stack", toolbar, self._status), self._scores)
        return [header, build_box("columns ruled", graph, build_box("stack", self._answer, self._cards))]

    def _list_models(self) -> dict[str, str]:
        """The candidates depend on the data, so a fit reveals them. A constant is only a control."""
        names = self.result.candidates.keys() - {*MODELS.values(), "majority", "mean"} if self.result else set()
        return MODELS | {name: name for name in sorted(names)}

    def _restore_query(self, values: list) -> None:
        self.query, self.query_edits = values

    def _describe_fit(self) -> dict[str, str] | None:
        run = self.result and self.result.embedded.run
        return {"run": run.id, "using": self._fitted[1]} if run and self._fitted else None

    def _restore_fit(self, description: dict[str, str] | None) -> None:
        """The encoder is in the run store, and a fit is deterministic."""
        if description:
            self.using = description["using"]
            self.fit(description["run"])

    def _follow_selection(self) -> None:
        graphs, index = self.state.graphs, self.state.index
        if graphs is not self._graphs or index != self._index:
            self.query = ""
        if graphs is not self._graphs:
            self._items, self._fitted, self._is_fitting, self.task = None, None, False, 0
            self.using = self.using if self.using in MODELS.values() else "auto"
            self._get_query_layout.cache_clear()
        self._graphs, self._index = graphs, index
        if not self._items and not self._is_fitting:
            self._scores.html = ""
            self._status.html = self._validation = m.render_note(
                "These graphs have no labels to learn from. Choose a label under Reader options."
                if graphs.labels is None
                else "The predictor uses the displayed run's encoder, or trains one. It is scored on held-out labels."
            )
        self._update_controls()

    def _update_controls(self) -> None:
        graphs = self.state.graphs
        self._fit_button.disabled = self._is_fitting or graphs.labels is None
        self._index_field.description = get_level(graphs).capitalize()
        set_visible(self._download, self._items)
        set_visible(self._task_menu, len(list_label_names(graphs)) > 1)
        set_visible(self._query_field, graphs.has_molecules)

    def _select(self, index: int) -> None:
        with self.state.callbacks.hold():
            self.query, self.state.index = "", index

    def _lay_out_query(self, smiles: str) -> GraphLayout:
        graphs = self.state.graphs
        if not graphs.has_molecules or self.state.is_node_level:
            raise ValueError("query is a SMILES, and the displayed items are not molecules. Set index instead.")
        names = list(graphs.node_features.arrays), list(graphs.edge_features.arrays)
        return compute_layout(Graphs.of([smiles.strip()], *names, reading=graphs.info.get("reading")))

    def _get_layout(self) -> GraphLayout:
        return self._get_query_layout(self.query) if self.query else self.state.get_layout(self.state.index)

    def _get_edits(self) -> dict[str, tuple[int, ...]]:
        names = ("removed_nodes", "removed_edges")
        return {name: self.query_edits.get(name, ()) if self.query else getattr(self.state, name) for name in names}

    def _set_edits(self, **edits: tuple[int, ...]) -> None:
        if self.query:
            self.query_edits = {name: indices for name, indices in (self.query_edits | edits).items() if indices}
        else:
            self.state.update(**edits)

    def _toggle_element(self, element: str) -> None:
        changes, note = toggle_element(self._get_layout(), self._get_edits(), element)
        self._set_edits(**changes)
        if note:
            self._edit_note.html = m.render_note(note)

    def _render(self) -> None:
        self._executor.cancel()
        self.prediction = self.edited_prediction = self.importance = None
        try:
            layout, edits = self._get_layout(), self._get_edits()
        except ValueError:
            self._drawing.html = self._answer.html = self._cards.html = self._edit_note.html = ""
            raise
        view = View.edit(layout.graph, drop_nodes=edits["removed_nodes"], drop_edges=edits["removed_edges"])
        set_visible(self._undo, is_edited := any(edits.values()))
        self._edit_note.html = m.render_tip("Click a node or an edge to remove it, and watch the prediction move.")
        if not (items := self._items):
            self._drawing.html, self._cards.html, self.neighbors = _render_graph(layout, view), "", {}
            self._answer.html = m.tag("div", "empty", "Fit the predictor to see its answer here.")
            return
        index, label_task = None if self.query else self.state.index, items.predictor.tasks[self.task]
        self._executor.submit(partial(self._compute_answer, items, layout, view, index, label_task, is_edited))

    def _compute_answer(
        self,
        items: ItemPredictor,
        layout: GraphLayout,
        view: View,
        index: int | None,
        label_task: LabelTask,
        is_edited: bool,
        task: Task,
    ) -> None:
        """The importance takes hundreds of predictions, so everything else is displayed before it."""
        subject, get_layout = layout.neighborhood or layout.graph, self.state.get_layout
        item, labels = layout.graph if index is None else items.graphs[index], items.get_labels(label_task)
        final, edited = items.predict(item, label_task), None
        prediction = final if index is None else items.look_up(index, label_task)
        answer = m.render_heading("Prediction", "for the unedited graph" * is_edited)
        answer += pm.render_prediction(prediction, label_task, None if index is None else labels[index])
        if index is not None and items.was_trained_on(index):
            answer += m.render_note(
                "Its label was trained on, so this prediction is by a model that left it out. The node colors and "
                "your edits use the final model."
            )
        elif not is_edited:
            answer += pm.render_probabilities(final)
        if is_edited:
            item = layout.neighborhood.apply_to_item(view) if layout.neighborhood else _apply_edits(view)
            edited = items.predict(item, label_task)
            answer += m.tag("div", "change", pm.render_change(edited, final, label_task))
        neighbors = items.find_neighbors(item if is_edited or index is None else index, label_task, index)
        cards = [
            m.render_card(get_layout(row, small=True), row, f"distance {value:.2f}") for row, value in neighbors.items()
        ]
        title = m.render_heading("Nearest labeled neighbors", "in the embedding" + ", after your edit" * is_edited)
        with task.lock_for_update():
            self.prediction, self.edited_prediction, self.neighbors = prediction, edited, neighbors
            self._answer.html, self._cards.html = answer, title + m.tag("div", "cards", *cards)
            if not items.has_importance(subject, label_task):
                self._drawing.html = _render_graph(layout, view) + m.render_note("Finding the nodes that matter…")
        importance = items.compute_importance(subject, label_task)
        with task.lock_for_update():
            self.importance = importance.values
            self._drawing.html = _render_graph(layout, view, importance.values, importance.target)
            self._drawing.html += m.tag("p", "note caption", importance.method)


def _apply_edits(view: View) -> Graphs:
    """As for the importance, a removed superpixel also leaves the image."""
    return replace(view.graphs, extras=remove_nodes(view.original, ~view.kept_nodes).extras)


def _render_graph(layout: GraphLayout, view: View, importance: np.ndarray | None = None, target: str = "") -> Markup:
    heading = m.render_heading(layout.graph.names[0], m.format_graph_metadata(layout.graph))
    if importance is None:
        return heading + m.render_drawing(layout, view, pickable=True)
    limit = float(np.nanmax(np.abs(importance), initial=0)) or 1.0
    overlay = Overlay(f"Effect on {target}", np.where(view.kept_nodes, importance, np.nan), (-limit, limit))
    return (
        heading
        + m.render_drawing(layout, view, pickable=True, underlay=render_overlay(layout, overlay))
        + render_scale(overlay)
    )
