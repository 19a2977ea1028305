"""Trains several methods on the same splits and seeds, and ranks them beside the controls."""

from functools import partial
from pathlib import Path

import ipywidgets as w
import traitlets as t

from graphcl_core import Method
from graphcl_core.registry import METHODS, list_hyperparameters
from graphcl_core.runtime import write_text
from graphcl_core.settings import RuntimeConfig
from graphcl_core.trainer import TrainingConfig
from graphcl_lab.data.node_items import get_level
from graphcl_lab.execution.scheduler import Sweep
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.leaderboard_table import render_caption, render_leaderboard
from graphcl_lab.widgets.python_export import Formatter
from graphcl_lab.widgets.run_labels import format_component_label
from graphcl_lab.widgets.state import get_protocol
from graphcl_lab.widgets.sweep_instrument import Planner, Settings, SweepInstrument
from graphcl_lab.workflows.compare import ALL, plan_comparison
from graphcl_lab.workflows.comparison import Comparison
from graphcl_lab.workflows.recording import UnavailableError
from graphcl_lab.workflows.sweep import list_methods

STUDY = "comparison"
DEFAULT_METHODS = {"graph": ("graphcl", "infograph", "graphmae"), "node": ("grace", "dgi", "cca_ssg")}


class Leaderboard(SweepInstrument):
    """Runs `compare` on `methods`. They share the encoder and training settings that were changed in the trainer."""

    title = "Compare"
    hint = "Which method learns most here, and does any beat the controls? All get the same splits and seeds."
    variable_name = "leaderboard"
    studies = {STUDY: "comparison"}  # noqa: RUF012
    min_seeds = 2

    methods = t.TraitType[tuple[str, ...], object]((), help='Names or classes, or "all".').tag(setting=True)

    @property
    def result(self) -> Comparison | None:
        """The result so far."""
        with self.state.lock:
            return Comparison({self.state.graphs.title: self._results[STUDY]}) if self._results else None

    def start(self) -> None:
        """Start the comparison with the current settings, without blocking. Stored runs are reused."""
        with self.state.lock:
            self._start_study(STUDY, self._get_current_settings())

    def resume(self) -> None:
        """Continue the comparison with the settings that it was started with, without blocking."""
        with self.state.lock:
            self._start_study(STUDY, self._get_settings(STUDY))

    def compare(self, **settings: object) -> Comparison:
        """Run the comparison, and return its result. `settings` replace the trainer's as those that methods share."""
        with self.state.lock:
            self._start_study(STUDY, settings or self._get_current_settings())
        self._wait_for_result(STUDY)
        assert self.result
        return self.result

    def open_run(self, method: str) -> None:
        """Display a run of `method` in the linked instruments, or say that it has not run."""
        with self.state.callbacks.hold():
            plans = self._results[STUDY].plans if self._results else []
            if method not in (names := [plan.axes["method"] for plan in plans]):
                raise ValueError(f"The leaderboard has no row {method!r}. Its rows are: {', '.join(names) or 'none'}.")
            row = names.index(method)
            self._open_row(STUDY, row, format_component_label(plans[row].model.method))

    def get_script_lines(self, name: str, format_value: Formatter) -> list[str]:
        lines = super().get_script_lines(name, format_value)
        arguments = ", ".join(f"{key}={format_value(value)}" for key, value in self._get_settings(STUDY).items())
        return lines + [f"print({name}.compare({arguments}))"] * self._was_requested(STUDY)

    @t.validate("methods")
    def _validate_methods(self, proposal: t.Bunch) -> tuple[str, ...]:
        """Return the names in the order of the checkboxes, so that the order of ticking changes nothing."""
        available, value = self._list_methods(), proposal.value
        items = available if value == ALL else [value] if isinstance(value, str | type) else value
        names = [(METHODS.find_name(item) or item) if isinstance(item, type) else item for item in items]
        if unknown := [name for name in names if name not in available]:
            raise ValueError(
                f"For this data, methods must be among {', '.join(available)}; got {unknown[0]!r}. "
                "A class of your own must be registered."
            )
        return tuple(name for name in available if name in names)

    def _initialize(self) -> None:
        super()._initialize()
        level, available = get_level(self.state.graphs), self._list_methods()
        is_applicable = self.methods and all(name in available for name in self.methods)
        self.methods = self.methods if is_applicable else DEFAULT_METHODS[level]

    def _build_children(self) -> list[w.DOMWidget]:
        self._table, self._caption = Panel("gcl-ranking"), Panel()
        self._checkboxes: dict[str, w.Checkbox] = {}
        self._checkbox_row = build_box("row checkboxes interactive")
        self._downloads = build_box(
            "row",
            self.create_download_button("Download CSV", partial(self._format_file_name, "csv"), self._save_table),
            self.create_download_button("Download LaTeX", partial(self._format_file_name, "tex"), self._save_latex),
        )
        menus, buttons = self._build_sweep_controls("methods")
        self.add_listener(self._table, "pick", self.open_run)
        self.subscribe("method", self._render_checkboxes)
        self.subscribe("recording", self._render)
        results = build_box("stack", self._table, self._notice, self._caption, self._downloads)
        return [self._checkbox_row, build_box("row", *menus), buttons, results]

    def _list_methods(self) -> dict[str, type[Method]]:
        has_molecules = self.state.graphs.has_molecules
        methods = list_methods(get_level(self.state.graphs))
        return {name: item for name, item in methods.items() if has_molecules or not item.requires_molecules}

    def _render_checkboxes(self) -> None:
        methods = self._list_methods()
        for name in methods.keys() - self._checkboxes.keys():
            self._checkboxes[name] = self._create_checkbox(name, methods[name])
        self._checkbox_row.children = [self._checkboxes[name] for name in methods]

    def _create_checkbox(self, name: str, method: type[Method]) -> w.Checkbox:
        def set_ticked(is_ticked: bool) -> None:
            self.methods = {*self.methods, name} if is_ticked else {*self.methods} - {name}

        binding = Binding(lambda: name in self.methods, set_ticked, "methods")
        checkbox = self.controls.create_checkbox(format_component_label(method), binding)
        checkbox.tooltip = (method.__doc__ or "").strip().partition("\n")[0]
        for widget in (checkbox, checkbox.style):  # `close` misses the checkboxes that other data has replaced
            self.exit_stack.callback(widget.close)
        return checkbox

    def _get_current_settings(self) -> Settings:
        components = (self.state.create_model().encoder_class, TrainingConfig, RuntimeConfig)
        shared = {"encoder"}.union(*map(list_hyperparameters, components)) - {"level"}
        given = {name: value for name, value in self.state.given_settings.items() if name in shared}
        return {"recipe": self._get_recipe(), **given}

    def _create_planner(self, study: str, settings: Settings) -> Planner:
        state, graphs, probe, methods = self.state, self.state.graphs, self.state.probe, self.methods
        options: Settings = {"seeds": self.seeds, "runs": state.store, "workers": state.workers}

        def plan_study() -> Sweep:
            if not methods:
                raise UnavailableError("Tick the methods to compare.")
            return plan_comparison(graphs, methods, probe=get_protocol(graphs, probe), **options | settings)

        return plan_study

    def _format_file_name(self, suffix: str) -> str:
        return f"{self.state.graphs.title}-comparison.{suffix}"

    def _save_table(self, path: Path) -> None:
        if result := self.result:
            result.to_csv(path)

    def _save_latex(self, path: Path) -> None:
        if result := self.result:
            write_text(result.to_latex(), path, result.input_paths)

    def _render_results(self, task: Task) -> None:
        with task.lock_for_update():
            result, reason, stored = self.result, self._unavailable_reason, self.state.recording.stored
            is_running = bool(self._queue)
        if result:
            html = render_leaderboard(result, stored.id if stored else None, is_running)
            caption = render_caption(result)
        else:
            html, caption = m.tag("p", "empty", reason or "Planning…"), m.join([])
        with task.lock_for_update():
            self._table.html, self._caption.html = html, caption
            set_visible(self._downloads, result and result.table["score"].notna().any())
