"""Runs sweeps over augmentations, and displays their gains over the controls."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import ipywidgets as w
import traitlets as t
from markupsafe import Markup

from graphcl_core import Augmentation, Estimator
from graphcl_core.registry import METHODS
from graphcl_lab.evaluation.controls import HEADINGS
from graphcl_lab.execution.results import SweepResult, describe_controls
from graphcl_lab.execution.scheduler import Sweep
from graphcl_lab.figures.caption import set_export_caption
from graphcl_lab.figures.sweeps import format_sweep_text, plot_gain_curves, plot_pair_heatmap
from graphcl_lab.figures.theme import format_label
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, Plot, build_box, set_visible
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.widgets.model_choice import get_trait_values
from graphcl_lab.widgets.model_summary import format_model_summary
from graphcl_lab.widgets.python_export import Formatter
from graphcl_lab.widgets.run_labels import format_component_label
from graphcl_lab.widgets.state import get_protocol
from graphcl_lab.widgets.sweep_instrument import Planner, Settings, SweepInstrument
from graphcl_lab.workflows.level import DEFAULT_NODE_METHOD, prepare_training
from graphcl_lab.workflows.recording import UnavailableError
from graphcl_lab.workflows.settings import build_model
from graphcl_lab.workflows.sweep import plan_sweep

type Pair = tuple[str, str]  # the names of two augmentations

PLACEHOLDERS = {
    "strength": "Run the strengths to see how much of each augmentation helps, opposite an unchanged view.",
    "pattern": "Run the patterns to see whether it matters which nodes go, and how a subgraph grows.",
}


class PairHeatmap(SweepInstrument):
    """Runs the studies "pairs", "strength" and "pattern" with the small model and the trainer's changed settings."""

    title = "Pairs"
    hint = "Which pair of augmentations beats the controls? Trust bold cells; pale ones are within noise."
    variable_name = "heatmap"
    studies = {"pairs": "pairs", "strength": "strengths", "pattern": "patterns"}  # noqa: RUF012

    strength = t.TraitType[float, float](0.2).tag(setting=True)
    reference = t.Enum(list(HEADINGS), None, allow_none=True, help="None is the stronger control.").tag(setting=True)
    cell = t.TraitType[Pair | None, Pair | None](None, help="The opened pair.").tag(setting=True, transient=True)

    @property
    def result(self) -> SweepResult | None:
        """The result of the study "pairs"."""
        return self.results.get("pairs")

    @property
    def results(self) -> dict[str, SweepResult]:
        """The results so far, by study. Gains are relative to `reference`, if these graphs have that control."""
        with self.state.lock:
            return {
                study: result.against(
                    self.reference if self.reference in result.get_control_scores(result.plans[0]) else None
                )
                for study, result in self._results.items()
            }

    def start(self, study: str = "pairs", model: Estimator | None = None) -> None:
        """Start `study` with the current settings or with `model`, without blocking. Stored runs are reused."""
        with self.state.lock:
            self._start_study(study, self._get_current_settings(model and prepare_training(self.graphs, model)[1]))

    def resume(self, study: str = "pairs") -> None:
        """Continue `study` with the settings that it was started with, without blocking."""
        with self.state.lock:
            self._start_study(study, self._get_settings(study))

    def sweep(self, study: str = "pairs", model: Estimator | None = None) -> SweepResult:
        """Run `study`, and return its result."""
        self.start(study, model)
        self._wait_for_result(study)
        return self.results[study]

    def open_run(self, row: int, study: str = "pairs") -> None:
        """Display a run of `row` of the study's table in the linked instruments, or say that it has not run."""
        with self.state.callbacks.hold():
            result = self._results[study]
            is_opened = self._open_row(study, row, format_sweep_text(result, result.format_cell_label(row)))
            if study == "pairs" and not is_opened:
                self.cell = None

    def get_script_lines(self, name: str, format_value: Formatter) -> list[str]:
        lines, strength = super().get_script_lines(name, format_value), self.strength
        for study in filter(self._was_requested, self.studies):
            settings = self._get_settings(study)
            lines += [f"{name}.strength = {settings['strength']!r}"] * (settings["strength"] != strength)
            lines.append(f"print({name}.sweep({study!r}, {format_value(_build_base_model(settings))}))")
            strength = settings["strength"]
        # Setting `cell` overwrites the views, so it is omitted if they have changed since.
        if self.cell and self._was_requested("pairs") and self.state.views == self.state.recording.settings.views:
            lines.append(f"{name}.cell = {self.cell!r}")
        return lines + [f"{name}.strength = {self.strength!r}"] * (strength != self.strength)

    @t.validate("strength")
    def _validate_strength(self, proposal: t.Bunch) -> float:
        return Augmentation(proposal.value).strength

    @t.validate("cell")
    def _validate_cell(self, proposal: t.Bunch) -> Pair | None:
        if proposal.value is None:
            return None
        names = [view.name if isinstance(view, Augmentation) else view for view in proposal.value]
        if (row := self._find_row(names)) is None:
            raise ValueError(f"The heatmap has no cell {proposal.value!r}. Name two, as in ('node_drop', 'subgraph').")
        return self._get_pairs()[row]

    def _build_children(self) -> list[w.DOMWidget]:
        controls = self.controls
        self._rendered_inputs: dict[str, tuple] = {}
        self._plots = {key: Plot(key, 440 if key == "pairs" else 240, hide_if_empty=True) for key in self.studies}
        self._captions = {study: Panel() for study in self.studies}
        self._downloads = {
            study: self.create_download_button(
                f"Download the {noun}", partial(self._format_file_name, study), partial(self._save_table, study)
            )
            for study, noun in self.studies.items()
        }
        self._method_button = controls.create_button(
            "", lambda: self.state.update(method=self._get_view_method()), True
        )
        menus, buttons = self._build_sweep_controls("augmentations", "strength")
        self.add_listener(self._plots["pairs"], "click", self._select_cell)
        for study in PLACEHOLDERS:
            self.add_listener(self._plots[study], "click", partial(self.open_run, study=study))
        self.subscribe("cell", self._open_cell)
        self.subscribe("recording _result_revision", self._clear_stale_cell)
        self.subscribe("reference cell", self._render)
        cell_menu = controls.create_menu("Open a pair", "cell", self._get_cell_options, "_result_revision")
        toolbar = build_box(
            "row",
            *menus,
            controls.create_field("Strength", "strength", float).add_class("gcl-interactive"),
            controls.create_menu("Reference", "reference", self._get_reference_options, "_result_revision"),
            cell_menu.add_class("gcl-wide").add_class("gcl-interactive"),
        )
        heatmap, *curves = (
            build_box("stack", self._plots[study], self._captions[study], self._downloads[study])
            for study in self.studies
        )
        plot, caption, download = heatmap.children
        heatmap.children = (plot, self._notice, caption, build_box("row offer", self._method_button), download)
        self._curves = build_box("stack", *curves)
        return [toolbar, buttons, build_box("columns broad", heatmap, self._curves)]

    def _get_current_settings(self, model: Estimator | None = None) -> Settings:
        settings = get_trait_values(model or self.state.create_model(recipe=self._get_recipe()))
        return {name: value for name, value in settings.items() if name != "views"} | {"strength": self.strength}

    def _get_view_method(self) -> str:
        return DEFAULT_NODE_METHOD if self.state.is_node_level else "graphcl"

    def _create_planner(self, study: str, settings: Settings) -> Planner:
        state, graphs, probe = self.state, self.state.graphs, self.state.probe
        options: Settings = {"augmentations": state.augmentations, "seeds": self.seeds, "workers": state.workers}

        def plan_study() -> Sweep:
            model = _build_base_model(settings)
            if not model.active_views:
                name = format_component_label(model.method)
                raise UnavailableError(f"{name} does not train on views that you choose, so it has no pairs to sweep.")
            arguments: Settings = options | {"probe": get_protocol(graphs, probe), "strength": settings["strength"]}
            return plan_sweep(graphs, study, model=model, runs=state.store, **arguments)

        return plan_study

    def _format_file_name(self, study: str) -> str:
        return f"{self.state.graphs.title}-{self.studies[study]}.csv"

    def _save_table(self, study: str, path: Path) -> None:
        self.results[study].to_csv(path)

    def _get_pairs(self) -> list[Pair]:
        result = self._results.get("pairs")
        return [(plan.axes["first"], plan.axes["second"]) for plan in result.plans] if result else []

    def _find_row(self, names: Sequence[str] | None) -> int | None:
        return next((row for row, pair in enumerate(self._get_pairs()) if sorted(pair) == sorted(names or ())), None)

    def _get_cell_options(self) -> dict[str, Pair | None]:
        return {"None": None, **{" + ".join(map(format_label, pair)): pair for pair in self._get_pairs()}}

    def _get_reference_options(self) -> dict[str, str | None]:
        result = self._results.get("pairs")
        names = [*result.get_control_scores(result.plans[0])] if result else []
        return {"Stronger control": None, **{HEADINGS[name]: name for name in [*names, self.reference] if name}}

    def _select_cell(self, row: int) -> None:
        self.cell = None  # so that a second click on the same cell reopens it
        self.cell = self._get_pairs()[row]

    def _open_cell(self) -> None:
        if (row := self._find_row(self.cell)) is not None:
            self.open_run(row)

    def _clear_stale_cell(self) -> None:
        stored, row = self.state.recording.stored, self._find_row(self.cell)
        if row is None or not (stored and stored.id in self._results["pairs"].plans[row].keys):
            self.cell = None

    def _render_results(self, task: Task) -> None:
        with task.lock_for_update():
            lacks_views = not _build_base_model(self._get_settings("pairs")).active_views
            self._method_button.description = f"Switch to {format_component_label(METHODS[self._get_view_method()])}"
            set_visible(self._method_button, lacks_views)
            set_visible(self._curves, not self._unavailable_reason or self._results)
        for study in self.studies:
            self._render_study(task, study)

    def _render_study(self, task: Task, study: str) -> None:
        with task.lock_for_update():
            result, row, reason = self.results.get(study), self._find_row(self.cell), self._unavailable_reason
            is_requested, data_title = self._was_requested(study), self.state.graphs.title
            inputs = (self._results.get(study), self.reference, row, reason, is_requested)
        if inputs == self._rendered_inputs.get(study):
            return
        figure, caption = None, m.tag("p", "empty interactive", PLACEHOLDERS.get(study))
        if study == "pairs":
            figure = plot_pair_heatmap(result, row) if result else None
            caption = _render_summary(result) if result else m.tag("p", "empty", reason or "Planning…")
        elif result and is_requested and result.table["gain"].notna().any():
            figure, verdict = plot_gain_curves(result), _format_verdict(result)
            caption = m.render_note(f"{verdict} Hollow marks are within noise. {_describe_sweep(result)}")
        if result:
            failures = [format_sweep_text(result, f"{name} failed. {error}") for name, error in result.failures.items()]
            caption += m.join(map(m.render_error, failures[:3]))
        if result and figure:
            notes = (_describe_sweep(result), f"{describe_controls(result.controls, result.task)}.")
            set_export_caption(figure, f"{data_title}: sweep of the {self.studies[study]}", *notes)
        with task.lock_for_update():
            self._plots[study].set_figure(figure)
            self._captions[study].html, self._rendered_inputs[study] = caption, inputs
            set_visible(self._downloads[study], figure and result and result.best is not None)


def _build_base_model(settings: Settings) -> Estimator:
    return build_model(**{name: value for name, value in settings.items() if name != "strength"})


def _format_verdict(result: SweepResult) -> str:
    return format_sweep_text(result, replace_flags(result.verdict))


def _describe_sweep(result: SweepResult) -> str:
    seeds, model = m.format_count(len(result.plans[0].keys), "seed"), format_model_summary(result.plans[0].model)
    strengths = {view.strength for plan in result.plans for view in plan.model.active_views} - {0}
    strength = f" The strength is {strengths.pop():g}." if len(strengths) == 1 else ""
    return f"Each score is the {result.task.describe()}. Model: {model}; {seeds}.{strength}"


def _render_summary(result: SweepResult) -> Markup:
    controls = {HEADINGS[name]: result.task.format_score(value) for name, value in result.controls.items()}
    verdict = "Run the pairs to fill the grid." if result.best is None and not result.failures else None
    return m.join(
        [
            m.tag("p", "verdict", verdict or _format_verdict(result)),
            m.render_metrics(controls),
            m.render_note(_describe_sweep(result)),
            m.render_note(replace_flags(" · ".join(result.summary))),
            m.render_tip("Click a cell to load its views, curves and map."),
        ]
    )
