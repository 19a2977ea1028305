"""The state that linked instruments share: graphs, views, selection, hyperparameters and runs."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import traitlets as t
from sklearn.base import clone
from traitlets import TraitType

from graphcl_core import Augmentation, Estimator, GraphCL, Graphs, Identity, View
from graphcl_core.data import Nodes
from graphcl_core.registry import LOSSES
from graphcl_core.settings import list_all_hyperparameters
from graphcl_lab.data import load
from graphcl_lab.data.node_items import get_level
from graphcl_lab.evaluation.given_split import SAMPLED_SPLITS, find_holdout, list_columns
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.figures.graph_layout import create_layout_cache
from graphcl_lab.storage.run_store import Run, RunStore
from graphcl_lab.widgets.callback_queue import CallbackQueue
from graphcl_lab.widgets.executor import LatestTaskExecutor
from graphcl_lab.widgets.model_choice import (
    COMPONENT_NAMES,
    MACHINE_SETTINGS,
    derive_given_settings,
    get_trait_values,
    is_resolved,
    resolve_model,
    switch_graphs,
    switch_recipe,
)
from graphcl_lab.workflows.level import load_items
from graphcl_lab.workflows.recording import Checkpoint, Recording
from graphcl_lab.workflows.settings import parse_view
from graphcl_lab.workflows.sweep import DEFAULT_AUGMENTATIONS
from graphcl_lab.workflows.train_run import TrainResult

type RunSource = Estimator | Recording | TrainResult | Run | str | Path  # a string or path is a stored run's id
type Restorer = tuple[Callable[[], object], Callable[[Any], object]]  # gets and restores a JSON value
type Augmentations = tuple[Augmentation, ...]

DEFAULTS = {name: item.default for name, item in list_all_hyperparameters(include_supervised=False).items()}
DEFAULTS |= GraphCL().get_params(deep=False) | {"method": "graphcl", "recipe": "default"}
HYPERPARAMETERS = tuple(name for name in DEFAULTS if name != "views")
PRESET_TYPES = (Identity, *map(type, DEFAULT_AUGMENTATIONS))
RESETTING_TRAITS = ("index", "recording", "recipe", "method", "loss", "encoder")
MAX_RECORDINGS = 8
ITEM_KINDS = ("molecules", "superpixels")  # a single graph of these kinds is drawn, and does not become `Nodes`
SESSION_DIRECTORY = ".sessions"  # in the run store

get_protocol = lru_cache(maxsize=2)(
    EvaluationProtocol.from_graphs
)  # splits can take seconds, and all instruments share them


class State(t.HasTraits):
    """Each trait that is not tagged `internal` is also an attribute and an argument of every instrument."""

    graphs = TraitType[Graphs, object](help="Accepts anything that `load` does. A single graph becomes `Nodes`.")
    views = TraitType[Augmentations, object](DEFAULTS["views"])
    augmentations = TraitType[Augmentations, object](DEFAULT_AUGMENTATIONS, help="Includes any custom one of `views`.")
    dice = TraitType[int, int](0, help="The seed of the displayed views and batch.")
    index = TraitType[int, int](0, help="The index of the current graph.")
    removed_nodes = TraitType[tuple[int, ...], object]((), help="Node indices in the current graph.")
    removed_edges = TraitType[tuple[int, ...], object]((), help="Row indices in the current graph's `edges`.")
    selection = TraitType[tuple[int, ...], object]((), help="The indices of the graphs in the lasso.")
    probe = TraitType[Probe, Probe | str](Probe())
    workers = TraitType[int | None, int | None](None, help="The number of a sweep's processes.")
    recordings = TraitType[tuple[Recording, ...], tuple[Recording, ...]]((), help="The runs in memory.")
    recording = TraitType[Recording, RunSource](help="The displayed run.")
    epoch = TraitType[int | None, int | None](None, help="The displayed epoch; None is the latest.")
    status = t.Enum(["idle", "running", "paused", "stopping", "stopped", "finished", "failed"], "idle")

    checkpoint_revision = t.Int(help="Incremented when training adds a checkpoint.").tag(internal=True)
    store_revision = t.Int(help="Incremented when training or a sweep has written to the store.").tag(internal=True)
    score_revision = t.Int(help="Incremented when the final score of a run is known.").tag(internal=True)
    protocol = TraitType[EvaluationProtocol | None, EvaluationProtocol | None](
        None, help="That of `probe` on `graphs`, once a trainer has built it."
    ).tag(internal=True)
    loading_source = t.Unicode(help="The name or path that the data picker is loading.").tag(internal=True)

    # The next run's hyperparameters, one trait each. Those that this package reads are annotated.
    vars().update({name: TraitType(DEFAULTS[name]) for name in HYPERPARAMETERS})
    custom_settings = t.Dict(help="The hyperparameters that only a user's class declares.").tag(internal=True)
    recipe: str
    method: str | Callable
    encoder: str | Callable
    epochs: int
    device: str

    def __init__(
        self, graphs: object, runs: str | Path | RunStore | None = None, blocking: bool = False, level: str = "auto"
    ) -> None:
        super().__init__()
        self.store, self.blocking, self.callbacks = RunStore(runs), blocking, CallbackQueue()
        self.lock = self.callbacks.lock
        self.executors: list[LatestTaskExecutor] = []
        self.given_settings: dict[str, Any] = {}  # these override the recipe
        self.instrument_count = self._run_count = 0
        self.restorers: dict[str, Restorer] = {}  # see `Instrument.persist`
        self._is_copying_settings = False
        self._recipe_view_names: set[str] = set()
        self.load_graphs(graphs, level)

    @property
    def checkpoint(self) -> Checkpoint:
        return self.recording.get_checkpoint(self.epoch)

    @property
    def is_node_level(self) -> bool:
        """Whether `graphs` is `Nodes`: `index`, `selection` and the rows of the embeddings then refer to nodes."""
        return isinstance(self.graphs, Nodes)

    def load_graphs(self, source: object, level: str) -> None:
        """At `level` "graph", a single graph does not become `Nodes`, so that a model of graph level can embed it."""
        self._requested_level = level
        try:
            self.graphs = source
        finally:
            self._requested_level = "auto"

    def create_model(self, **overrides: object) -> Estimator:
        """Return the next run's unfitted model. `overrides`, such as `recipe` or `method`, replace given settings."""
        return resolve_model(self.graphs, self.given_settings | overrides) if overrides else clone(self._model)

    def create_upload_directory(self) -> Path:
        """Return a new private directory that outlives the kernel, so that a reloaded page can read its files."""
        self.store.prepare_directory()
        (parent := self.store.root / SESSION_DIRECTORY).mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="upload-", dir=parent))

    def get_graph(self, index: int) -> Graphs:
        """Return the graph that is drawn for `index`. At node level, that is the node's neighborhood."""
        return self.get_layout(index).graph if self.is_node_level else self.graphs[index]

    def apply_edits(self) -> View:
        """Return the current graph without `removed_nodes` and `removed_edges`."""
        return View.edit(self.get_graph(self.index), drop_nodes=self.removed_nodes, drop_edges=self.removed_edges)

    def update(self, **changes: object) -> None:
        """Set several traits, and render once. Traits that reset others are set first."""
        order = {name: index for index, name in enumerate(("graphs", *RESETTING_TRAITS))}
        with self.callbacks.hold():
            for name in sorted(changes, key=lambda name: order.get(name, len(order))):
                if self.has_trait(name):
                    setattr(self, name, changes[name])
                else:
                    self.create_model().set_params(**{name: changes[name]}).check_settings(self.graphs)
                    self.replace_settings(self.given_settings | {name: changes[name]})

    def replace_settings(self, given: dict[str, Any]) -> None:
        """Make `given` the only settings that override the recipe."""
        with self.callbacks.hold():
            self._model, self.given_settings = resolve_model(self.graphs, given), given
            self._copy_settings_to_traits()

    def open_model(self, model: RunSource) -> None:
        """Copy the views and hyperparameters of `model`, and display it if it is trained."""
        with self.callbacks.hold():
            if isinstance(model, Estimator) and not hasattr(model, "method_"):
                unfitted = clone(model).set_params(level="node" if self.is_node_level else model.level)
                if len(self.graphs) > 1:
                    unfitted.check_settings(self.graphs)
                settings = get_trait_values(unfitted)
            else:
                self.recording = model
                settings = get_trait_values(self.recording.settings)
                settings |= {name: getattr(self, name) for name in MACHINE_SETTINGS}
            if not all(map(is_resolved, settings.get("views", ()))):
                del settings["views"]
            if isinstance(loss := settings.get("loss"), str) and loss not in LOSSES:  # a stored run has only its name
                del settings["loss"]
            kept = {name: value for name, value in self.given_settings.items() if settings.get(name) == value}
            self.replace_settings(kept | derive_given_settings(self.graphs, settings))

    def resolve_recording(self, model: RunSource, number: int | None = None) -> Recording:
        """Return the recording of `model`. A new one is appended to `recordings`, as run `number` or the next."""
        if isinstance(model, Recording):
            if model.graphs is not self.graphs:
                raise ValueError(f"{model.title} belongs to other graphs. Pass its model instead.")
            return model
        stored = self.store[model] if isinstance(model, str | Path) else model if isinstance(model, Run) else None
        if isinstance(model, TrainResult):
            stored, model = model.run, model.model
        if existing := [item for item in self.recordings if stored and item.stored and item.stored.id == stored.id]:
            return existing[0]
        if stored and not isinstance(model, Estimator):
            model = stored.model(self.device, self.encoder, self._model.method)
            model.set_params(views=tuple(_resolve_view(view, self.augmentations) for view in model.views))
        if not isinstance(model, Estimator):
            raise ValueError(f"Expected a GraphCL model, a run or a run's id; got {model!r}.")
        if model.active_level != (level := get_level(self.graphs)):
            raise ValueError(
                f"This model embeds {model.active_level}s, and the displayed items are {level}s. "
                "Pass the data and the model to a new instrument."
            )
        holdout = None if hasattr(model, "method_") else find_holdout(self.graphs, self.probe.split)
        number = number or self._run_count + 1
        recording = Recording(self.graphs, model, stored, number, holdout)
        is_full = len(self.recordings) >= MAX_RECORDINGS
        evicted = [run for run in self.recordings if is_full and not run.is_training and run is not self.recording][:1]
        self._run_count = max(self._run_count, number)
        self.recordings = (*(run for run in self.recordings if run not in evicted), recording)
        return recording

    def delete_run(self, run: Recording | Run) -> None:
        """Remove `run` from the store and from `recordings`."""
        stored = run.stored if isinstance(run, Recording) else run
        with self.callbacks.hold():
            if stored and (self.store.root / stored.id).exists():
                self.store.delete(stored.id)
            same = [item for item in self.recordings if stored and item.stored and item.stored.id == stored.id]
            self.recordings = tuple(item for item in self.recordings if item not in (run, *same))
            if self.recording in (run, *same):
                self.recording = self.recordings[-1] if self.recordings else self._create_untrained_recording()
            self.store_revision += 1

    def wait(self, timeout: float | None = None, executors: Sequence[LatestTaskExecutor] | None = None) -> None:
        """Block until `executors`, by default all, are idle or paused."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            with self.lock:
                if not any(executor.is_busy for executor in executors or self.executors):
                    return
            if time.monotonic() > deadline:
                raise TimeoutError(f"The instruments' background tasks did not finish within {timeout} seconds.")
            time.sleep(0.02)

    def notify_change(self, change: t.Bunch) -> None:
        with self.callbacks.hold():  # so that nothing renders before the dependent traits are reset
            super().notify_change(change)

    @t.observe("graphs")
    def _reset_session(self, change: t.Bunch) -> None:
        for executor in self.executors:
            executor.cancel()
        self.get_layout, self._run_count = create_layout_cache(self.graphs), 0
        self.update(index=0, selection=(), recordings=(), loading_source="")
        if self.probe.split not in ("auto", *SAMPLED_SPLITS, *list_columns(self.graphs)):
            self.probe = replace(self.probe, split="auto")
        self.replace_settings(self.given_settings and switch_graphs(self.given_settings, change.old, self.graphs))
        self.recording = self._create_untrained_recording()

    def _create_untrained_recording(self) -> Recording:
        return Recording(self.graphs, resolve_model(self.graphs, {"recipe": self.recipe, "epochs": 0, "device": "cpu"}))

    @t.observe("recipe")
    def _replace_untrained_recording(self, _change: t.Bunch) -> None:
        if not self.recording.number:
            self.recording = self._create_untrained_recording()

    @t.observe("graphs", "index")
    def _reset_edits(self, _change: t.Bunch) -> None:
        self.removed_nodes = self.removed_edges = ()

    @t.observe("graphs", "probe")
    def _reset_protocol(self, _change: t.Bunch) -> None:
        self.protocol = None

    @t.observe("recording")
    def _reset_epoch(self, _change: t.Bunch) -> None:
        self.epoch = None

    @t.observe("views")
    def _add_custom_augmentations(self, _change: t.Bunch) -> None:
        """A recipe's own views, such as a composition, do not become axes of the heatmap."""
        if "views" not in self.given_settings:
            self._recipe_view_names |= {view.name for view in self.views}
        by_name = {view.name: view for view in self.augmentations}
        for view in self.views:
            if view.name in self._recipe_view_names and _is_built_in(view):
                continue
            known = by_name.get(view.name)
            if type(view) not in PRESET_TYPES and (not known or known.with_strength(0) != view.with_strength(0)):
                by_name[view.name] = view
                self.augmentations = tuple(by_name.values())

    @t.validate("graphs", "probe", "recording")
    def _convert_value(self, proposal: t.Bunch) -> object:
        converters: dict[str, Callable] = {
            "graphs": self._load_items,
            "probe": Probe.coerce,
            "recording": self.resolve_recording,
        }
        return converters[proposal.trait.name](proposal.value)

    def _load_items(self, source: object) -> Graphs:
        graphs = load(source)
        is_one_item = len(graphs) == 1 and (graphs.info.get("kind") in ITEM_KINDS or graphs.num_nodes < 2)
        if self._requested_level == "graph" or (self._requested_level == "auto" and is_one_item):
            return graphs
        return load_items(graphs, self._requested_level)

    @t.validate("augmentations")
    def _parse_augmentations(self, proposal: t.Bunch) -> Augmentations:
        return tuple(map(parse_view, proposal.value))

    @t.validate("views")
    def _validate_views(self, proposal: t.Bunch) -> Augmentations:
        """The sliders set this, so it only updates the model that is already resolved."""
        if not (isinstance(proposal.value, list | tuple) and len(proposal.value) == 2):
            raise ValueError(f"views must be two augmentations; got {proposal.value!r}.")
        views = tuple(map(parse_view, proposal.value))
        if not self._is_copying_settings:
            self.given_settings = self.given_settings | {"views": views}
            if self._model.active_views:
                self._model.views = views
        return views

    @t.validate(*HYPERPARAMETERS)
    def _validate_hyperparameter(self, proposal: t.Bunch) -> object:
        """A valid value is recorded here, since no observer runs if it equals the recipe's."""
        name, value = proposal.trait.name, proposal.value
        if self._is_copying_settings:
            return value
        if name == "level":
            if value not in ("auto", get_level(self.graphs)):
                raise ValueError(f"The level follows the data. Pass the data and level={value!r} to a new instrument.")
            return self._model.level
        if name not in ("recipe", "device", *COMPONENT_NAMES):
            value = (list_all_hyperparameters() | self._model.hyperparameters)[name].validate(name, value)
        given = self.given_settings | {name: value}
        given = switch_recipe(self.graphs, self.given_settings, value) if name == "recipe" else given
        model = resolve_model(self.graphs, given)
        if len(self.graphs) > 1:  # a single graph can only be embedded, by a trained model
            model.check_settings(self.graphs)
        self._model, self.given_settings = model, given
        return get_trait_values(model).get(name, value)

    @t.observe(*HYPERPARAMETERS)
    def _copy_settings_to_traits(self, _change: t.Bunch | None = None) -> None:
        if self._is_copying_settings:
            return
        values = DEFAULTS | {"views": self.views} | self.given_settings | get_trait_values(self._model)
        self._is_copying_settings = True
        try:
            for name in DEFAULTS:
                setattr(self, name, values.pop(name))
            self.custom_settings = values
        finally:
            self._is_copying_settings = False

    @t.validate("index", "dice", "epoch")
    def _validate_integer(self, proposal: t.Bunch) -> int | None:
        if (name := proposal.trait.name) == "epoch" and proposal.value is None:
            return None
        return check_integer(name, proposal.value, range(len(self.graphs) if name == "index" else 2**31))

    @t.validate("selection", "removed_nodes", "removed_edges")
    def _normalize_indices(self, proposal: t.Bunch) -> tuple[int, ...]:
        """Convert indices or a boolean mask to a sorted tuple of indices."""
        name, graphs = proposal.trait.name, self.graphs
        if not (indices := np.atleast_1d([] if proposal.value is None else proposal.value)).size:
            return ()
        if name == "selection":
            count = len(graphs)
        else:
            graph = self.get_graph(self.index)
            count = graph.num_nodes if name == "removed_nodes" else graph.num_edges
        try:
            return tuple(np.unique(np.arange(count)[indices]).tolist())
        except IndexError:
            raise ValueError(f"{name} takes indices from 0 to {count - 1}, or a mask of {count} values.") from None


def check_integer(name: str, value: object, allowed: range) -> int:
    if not (isinstance(value, Integral) and int(value) in allowed):
        raise ValueError(f"{name} must be an integer from {allowed.start} to {allowed.stop - 1}; got {value!r}.")
    return int(value)


def _is_built_in(view: Augmentation) -> bool:
    return view.is_built_in and all(map(_is_built_in, getattr(view, "parts", ())))


def _resolve_view(view: Augmentation, augmentations: Augmentations) -> Augmentation:
    """A stored run keeps only the repr of a custom augmentation. Return the one of `augmentations` that matches."""
    candidates = (item.with_strength(view.strength) for item in augmentations)
    return next((candidate for candidate in candidates if repr(candidate) == repr(view)), view)
