"""The base class of the instruments: shared state, error display, background tasks and export."""

import re
import tempfile
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import ipywidgets as w
import numpy as np
import traitlets as t
from traitlets.utils.sentinel import Sentinel

from graphcl_core import Estimator
from graphcl_core.runtime import write_text
from graphcl_lab.storage.run_store import RunStore
from graphcl_lab.widgets import html_export
from graphcl_lab.widgets.components import Component, DownloadButton, ExportToolbar, Panel, build_box
from graphcl_lab.widgets.controls import ControlFactory
from graphcl_lab.widgets.executor import LatestTaskExecutor, Task
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.widgets.markup import join, render_error, tag
from graphcl_lab.widgets.notebook_cells import CellRecord, Origin, enter_cell
from graphcl_lab.widgets.python_export import Formatter, generate_script
from graphcl_lab.widgets.state import Restorer, RunSource, State
from graphcl_lab.widgets.training import TrainingController
from graphcl_lab.workflows.recording import Recording
from graphcl_lab.workflows.trained_models import is_trained, load_for_model, open_model

SHARED_TRAITS = State.class_trait_names(internal=None)
MUTABLE_KEYS = ("children", "_dom_classes", "_options_labels", "index", "max", "value", "disabled", "description")


def format_error(error: Exception) -> str:
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", str(error)):
        is_gpu = "CUDA" in str(error) or type(error).__name__ == "OutOfMemoryError"
        return (
            f"Out of {'GPU ' * is_gpu}memory. Halve the batch size, or choose a smaller width or fewer layers, and try "
            "again. Closing other notebooks frees memory too, and the CPU usually has more than a GPU."
        )
    is_expected = isinstance(error, ValueError | OSError | t.TraitError)
    return replace_flags(str(error)) if is_expected else f"{type(error).__name__}: {error}"


class Instrument(w.Box):
    """Args:
    graphs: Anything that `load` accepts; or another instrument, whose state this one then shares.
    model: The initial `GraphCL`, stored run or run id.
    runs: The run store.
    blocking: Run tasks in the calling thread, for hosts where a background thread cannot update widgets.
    settings: Initial values for traits of `State` or of this instrument.
    """

    title: ClassVar[str]
    hint: ClassVar[str]  # the subtitle
    variable_name: ClassVar[str]  # in exported Python, and in its CSS class
    state: State
    training: TrainingController

    def __init__(
        self,
        graphs: object = "digits",
        model: RunSource | None = None,
        *,
        runs: str | Path | RunStore | None = None,
        blocking: bool = False,
        **settings: object,
    ) -> None:
        self._errors: dict[Hashable, str] = {}
        self.executors: list[LatestTaskExecutor] = []
        self.exit_stack = ExitStack()  # unwound by `close`
        local = {name: settings.pop(name) for name in self.class_trait_names(setting=True) if name in settings}
        has_custom_class = any(callable(settings.get(name)) for name in ("method", "loss", "encoder"))
        if (unknown := settings.keys() - SHARED_TRAITS) and not has_custom_class:
            raise ValueError(f"{type(self).__name__} has no setting {unknown.pop()!r}.")
        cell = enter_cell()
        if isinstance(graphs, Instrument):
            if runs or blocking > graphs.state.blocking:
                raise ValueError("Linked instruments share `runs` and `blocking`. Pass them to the first one.")
            self.state, self.training = graphs.state, graphs.training
        else:
            level = str(settings.pop("level", "auto"))
            if not isinstance(model, Recording | None) and is_trained(model):
                fitted = open_model(model, runs, {"device": "cpu"} | _select_custom_classes(settings))[0]
                graphs = load_for_model(fitted, graphs, {}) if isinstance(graphs, str | Path) else graphs
                level = fitted.active_level
            elif isinstance(model, Estimator) and model.level != "auto":
                level = model.level
            adopted = self._adopt_state(cell, graphs, runs, blocking, level, settings)
            self.training = adopted or TrainingController(State(graphs, runs, blocking, level))
            self.state = self.training.state
            cell.origins.append(Origin(type(self), self.training, tuple(settings)))
        with self.state.callbacks.hold():
            if model is not None:
                self.state.open_model(model)
            self.state.update(**settings)
        super().__init__(_dom_classes=("gcl", f"gcl-{self.variable_name}"))
        self.controls, self._error_panel = ControlFactory(self), Panel("gcl-errors")
        with self.state.callbacks.hold():
            self.persist("settings", self._describe_settings, self._restore_settings)
            self._initialize()
            for name, value in local.items():
                setattr(self, name, value)
            self.subscribe("graphs", self._clear_errors)
            self.children = (self._build_header(), self._error_panel, *self._build_children())
            self.state.instrument_count += 1
        cell.instruments.append(self)

    @property
    def model(self) -> Estimator:
        """The displayed run's model at the displayed epoch. Accepts a model, a stored run or its id."""
        return self.state.checkpoint.model

    @model.setter
    def model(self, model: RunSource) -> None:
        self.state.open_model(model)

    @property
    def embeddings(self) -> np.ndarray:
        return self.state.checkpoint.space.embeddings

    @property
    def restorers(self) -> dict[str, Restorer]:
        return self.state.restorers

    @property
    def error(self) -> str | None:
        """The displayed error messages, one per line, or None."""
        return "\n".join(dict.fromkeys(self._errors.values())) or None

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the tasks of this and all linked instruments have finished or are paused."""
        self.state.wait(timeout)
        return self

    def to_python(self) -> str:
        """Return a script that reproduces the current state."""
        with self.state.lock:
            return generate_script(self.training, type(self).__name__, self.variable_name, self.get_script_lines)

    def to_html(self, include_plotlyjs: bool = True) -> str:
        """Return an HTML fragment that needs no kernel or network. A page needs plotly.js only once."""
        with self.state.lock:
            return html_export.render_fragment(self, include_plotlyjs)

    def save_html(self, path: str | Path) -> None:
        """Write a self-contained HTML file."""
        write_text(self._render_page(), path, self.state.graphs.input_paths)

    def close(self) -> None:
        """Cancel this instrument's tasks and remove it from the page."""
        if getattr(self, "comm", None) is None:
            return
        with self.state.lock:
            self.exit_stack.close()
            self.state.instrument_count -= 1
            if not self.state.instrument_count:
                self.training.cancel()
            for widget in list(_iter_descendants(self)):
                widget.close()
            super().close()

    def observe(self, handler: Callable, names: Sentinel | Collection = t.All, type: Sentinel | str = "change") -> None:
        """Like `HasTraits.observe`; `names` may include traits of the shared state."""
        for name in t.traitlets.parse_notifier_name(names):
            t.HasTraits.observe(self._get_trait_owner(name), handler, name, type)

    def notify_change(self, change: t.Bunch) -> None:
        with self.state.callbacks.hold():
            super().notify_change(change)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.state.graphs.title!r})"

    # The interface for subclasses and their helpers.

    def subscribe(self, names: str, callback: Callable[[], object]) -> None:
        """Call `callback` initially, and once for each update of `graphs` or of the space-separated traits `names`."""
        observer = self.state.callbacks.create_observer(partial(self.run_action, callback, source=callback))
        for name in {"graphs", *names.split()}:
            self.observe(observer, name)
            self.exit_stack.callback(self._get_trait_owner(name).unobserve, observer, name)
        observer()

    def create_executor(self) -> LatestTaskExecutor:
        """Return an executor whose tasks are cancelled when `graphs` changes or this instrument closes."""
        on_done = partial(self.set_error, object())  # a unique error source
        self.state.executors.append(executor := LatestTaskExecutor(self.state.lock, on_done, self.state.blocking))
        self.executors.append(executor)
        self.exit_stack.callback(self.state.executors.remove, executor)
        self.exit_stack.callback(executor.cancel)
        return executor

    def persist(self, key: str, get_value: Callable[[], object], restore: Callable[[Any], object]) -> None:
        """Keep `get_value()`, a JSON value, across a reload of the page, and then pass it to `restore`.

        `restore` is called under the lock, after the data, settings and runs are back.
        """
        self.restorers[name := f"{self.variable_name}.{key}"] = get_value, restore
        self.exit_stack.callback(self.restorers.pop, name, None)

    def create_download_button(
        self, label: str, get_file_name: Callable[[], str], write: Callable[[Path], object]
    ) -> w.Box:
        """Return a button that downloads the file that `write(path)` creates. It runs in the background, unlocked."""
        button, executor = DownloadButton(label=label), self.create_executor()

        def send_file(name: str, _task: Task) -> None:
            content = []
            try:
                with tempfile.TemporaryDirectory() as directory:
                    write(path := Path(directory, name))
                    content = [path.read_bytes()]
            finally:  # the reply ends the button's busy state
                button.send({"event": "file", "name": name}, content)

        def start_download(_value: object) -> None:
            executor.submit(partial(send_file, re.sub(r"[^\w.+]+", "-", get_file_name()).strip("-.")))

        self.add_listener(button, "download", start_download)
        return build_box("download interactive", button)

    def add_listener(self, component: Component, event: str, handler: Callable) -> None:
        component.on_event(event, lambda value: self.run_action(partial(handler, value)))

    def run_action(self, action: Callable[[], object], source: Hashable = "action") -> bool:
        """Return whether `action` succeeded. Its exception is displayed, since the user would not see a traceback."""
        with self.state.lock:
            try:
                self.set_error(source, None)
                action()
                return True
            except Exception as error:
                self.set_error(source, error)
                return False

    def set_error(self, source: Hashable, error: Exception | None) -> None:
        """Display `error` until the next call for the same `source`."""
        if error is not None:
            self._errors[source] = format_error(error)
        elif self._errors.pop(source, None) is None:
            return
        self._error_panel.html = join(map(render_error, dict.fromkeys(self._errors.values())))

    def get_script_lines(self, name: str, format_value: Formatter) -> list[str]:
        """Return the statements of exported Python that follow the assignment of this instrument to `name`."""
        keys = self.trait_names(setting=True, transient=None)
        changed = [key for key in keys if getattr(self, key) != self.trait_defaults(key)]
        return [f"{name}.{key} = {format_value(getattr(self, key))}" for key in changed]

    def _initialize(self) -> None:
        """Set attributes and state-dependent trait defaults, before the constructor's settings are applied."""

    def _build_children(self) -> list[w.DOMWidget]:
        raise NotImplementedError

    def _build_header(self, *extras: w.DOMWidget) -> w.Box:
        toolbar = ExportToolbar(_dom_classes=("gcl-export-toolbar",))
        html_reply = {"event": "html", "name": f"graphcl-{self.variable_name}.html"}
        self.add_listener(toolbar, "python", lambda _: toolbar.send({"event": "python", "text": self.to_python()}))
        self.add_listener(toolbar, "html", lambda _: toolbar.send(html_reply, [self._render_page().encode()]))
        self.add_listener(toolbar, "mounted", lambda _: self._resend_state())
        title = Panel("gcl-title", html=tag("h3", "", self.title) + tag("p", "", self.hint))
        return build_box("header", title, *extras, toolbar)

    def _adopt_state(
        self,
        cell: CellRecord,
        graphs: object,
        runs: str | Path | RunStore | None,
        blocking: bool,
        level: str,
        settings: Collection[str],
    ) -> TrainingController | None:
        """If the cell is run again, take over its earlier state, so that other cells' instruments stay linked."""
        if (origin := cell.find_orphan(type(self))) is None:
            return None
        state = origin.training.state
        if (state.store.root, state.blocking) != (RunStore(runs).root, blocking):
            return None
        with state.callbacks.hold():
            state.load_graphs(graphs, level)
            reset = {"views", *origin.setting_names} - {*settings}
            state.replace_settings({name: value for name, value in state.given_settings.items() if name not in reset})
        cell.orphans.remove(origin)
        return origin.training

    def _describe_settings(self) -> dict[str, object]:
        values = {name: getattr(self, name) for name in self.trait_names(setting=True, transient=None)}
        return {name: value for name, value in values.items() if _is_json_value(value)}

    def _restore_settings(self, values: dict[str, object]) -> None:
        for name, value in values.items():
            setattr(self, name, tuple(value) if isinstance(value, list) else value)

    def _get_trait_owner(self, name: str) -> t.HasTraits:
        return self.state if not self.has_trait(name) and name in State.class_trait_names() else self

    def _resend_state(self) -> None:
        """A loading page misses the updates that are sent between its state snapshot and its first render."""
        for widget in _iter_descendants(self):
            if not isinstance(widget, Component) and (keys := [key for key in MUTABLE_KEYS if key in widget.keys]):
                widget.send_state(keys)

    def _render_page(self) -> str:
        return html_export.render_page(f"{self.title}: {self.state.graphs.title}", self.to_html(), self.to_python())

    def _clear_errors(self) -> None:
        self._errors, self._error_panel.html = {}, ""


def _is_json_value(value: object) -> bool:
    return all(map(_is_json_value, value)) if isinstance(value, tuple) else isinstance(value, str | int | float | None)


def _select_custom_classes(settings: dict[str, object]) -> dict[str, object]:
    return {name: settings[name] for name in ("encoder", "method") if callable(settings.get(name))}


def _iter_descendants(widget: w.DOMWidget) -> Iterator[w.Widget]:
    """Yield the widgets inside `widget`, except those inside a nested instrument, which manages its own."""
    for child in getattr(widget, "children", ()):
        yield child
        if not isinstance(child, Instrument):
            yield from _iter_descendants(child)
    yield from (getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name))


def _delegate_to_state(name: str) -> property:
    return property(lambda self: getattr(self.state, name), lambda self, value: self.state.update(**{name: value}))


for _name in SHARED_TRAITS:
    setattr(Instrument, _name, _delegate_to_state(_name))
