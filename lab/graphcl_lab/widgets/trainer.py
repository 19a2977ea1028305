"""Trains an encoder, and plots its loss, rank and probe score against the controls."""

import statistics
from contextlib import suppress
from functools import partial
from typing import Self

import ipywidgets as w
import traitlets as t

from graphcl_core.runtime import get_gpu_advice
from graphcl_lab.evaluation.controls import UNTRAINED
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.given_split import find_given_split
from graphcl_lab.evaluation.targets import InsufficientLabelsError
from graphcl_lab.execution.jobs import score_model
from graphcl_lab.execution.results import SweepResult
from graphcl_lab.figures.caption import set_export_caption
from graphcl_lab.figures.training import plot_training_curves
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets import run_labels as labels
from graphcl_lab.widgets.components import Panel, Plot, build_box, set_visible
from graphcl_lab.widgets.controls import bind_trait
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.python_export import Formatter
from graphcl_lab.widgets.run_downloads import build_run_downloads
from graphcl_lab.widgets.run_table import RunTable
from graphcl_lab.widgets.settings_form import build_settings_form
from graphcl_lab.widgets.slider_priority import wait_for_sliders
from graphcl_lab.widgets.state import get_protocol
from graphcl_lab.widgets.training import ACTIVE_STATUSES
from graphcl_lab.workflows.recording import Recording
from graphcl_lab.workflows.train_run import build_control_sweep, format_run_verdict

MAX_LONG_LABELS = 3  # more would squeeze the curves, and the run table holds the same text
FAST_PROBES = ("linear", "knn")  # the others score only a run's last checkpoint


class Trainer(Instrument):
    """Has a trait for each hyperparameter. `score`, `control_scores` and `verdict` describe `recording`."""

    title = "Training"
    hint = "A falling loss proves little. Watch whether the probe's score climbs above the control lines."
    variable_name = "trainer"

    overlaid = t.TraitType[tuple[Recording, ...], object]((), help="More runs to plot.").tag(setting=True)

    def play(self) -> None:
        """Start or resume training without blocking."""
        self.training.play(partial(self.set_error, "training"))

    def step(self) -> None:
        """Train one more epoch, then pause."""
        if self.state.blocking:
            raise ValueError("Blocking training cannot pause. Set `epochs`, or interrupt the kernel to stop.")
        self.training.play(partial(self.set_error, "training"), one_epoch=True)

    def pause(self) -> None:
        self.training.pause()

    def stop(self) -> None:
        self.training.stop()

    def train(self) -> Self:
        """Play, and block until the run is trained and scored. A failure is displayed and raises RuntimeError."""
        self.play()
        self.state.wait(executors=[self.training.executor, *self.executors])  # not for a sweep
        if self.state.status == "failed":
            raise RuntimeError(self.error)
        return self

    @property
    def score(self) -> float | None:
        return labels.get_final_score(self.state, self.state.recording)

    @property
    def control_scores(self) -> dict[str, float]:
        return self._control_result.controls if self._control_result else {}

    @property
    def verdict(self) -> str | None:
        recording, controls, protocol = self.state.recording, self._control_result, self.state.protocol
        if not (protocol and controls and controls.finished and recording.history) or recording.is_training:
            return self._label_error
        score, initial = recording.frames[-1].scores.get(protocol.key), recording.collect_scores(protocol.key).get(0)
        return format_run_verdict(score, controls, recording.history, initial) if score else None

    @property
    def usage(self) -> DataUsage:
        """The label, inputs and split of `recording` or, before any run, of the next one."""
        state, run, given = self.state, self.state.recording, None
        with suppress(ValueError):  # scoring and training report an invalid split column
            given = find_given_split(state.graphs, state.probe.split)
        is_external = bool(run.number) and not run.was_trained_without(given.holdout if given else None)
        model = run.frames[-1].model if run.history else run.settings if run.number else state.create_model()
        return DataUsage(state.graphs, [model], self.state.protocol, given, is_external)

    def get_script_lines(self, name: str, format_value: Formatter) -> list[str]:
        others = [run for run in self.overlaid if run is not self.state.recording]
        return [f"{name}.overlaid = {format_value(others)}"] if others else []

    @t.validate("overlaid")
    def _validate_overlaid(self, proposal: t.Bunch) -> tuple[Recording, ...]:
        return tuple(dict.fromkeys(map(self.state.resolve_recording, proposal.value)))

    def _build_children(self) -> list[w.DOMWidget]:
        self.exit_stack.callback(self.training.stop)
        self._control_result: SweepResult | None = None
        self._label_error: str | None = None  # why the graphs cannot be scored
        self._known_runs = self.state.recordings
        self._curves, self._status, self._verdict = Plot("training", 420), Panel("gcl-fill"), Panel()
        self._run_settings = Panel("gcl-static-only")
        self._usage_panel = Panel("gcl-usage")
        self._render_executor, self._score_executor = self.create_executor(), self.create_executor()
        self._control_executor, self._usage_executor = self.create_executor(), self.create_executor()
        actions = {"Play": self.play, "Pause": self.pause, "Step": self.step, "Stop": self.stop}
        self._buttons = {name: self.controls.create_button(name, actions[name], name == "Play") for name in actions}
        self.subscribe("recordings", self._overlay_new_runs)
        self.subscribe("probe", lambda: setattr(self, "_label_error", None))
        self.subscribe("recording probe", self._score_controls)
        self.subscribe("recording probe checkpoint_revision status overlaid", self._score_checkpoints)
        self.subscribe("recording probe checkpoint_revision status overlaid epochs", self._render_curves)
        self.subscribe("recording checkpoint_revision status method", self._render_status)
        self.subscribe("recording status", self._render_run_settings)
        self.subscribe("recording probe encoder", self._render_usage)
        warning = Panel(html=m.tag("p", "warning", text) if (text := get_gpu_advice()) else "")
        self.run_table = RunTable(self, bind_trait(self, "overlaid"))
        self.persist("overlaid", lambda: [run.number for run in self.overlaid], self._restore_overlaid)
        buttons = build_box("row centered", *self._buttons.values(), self._status)
        main = build_box(
            "stack fill", buttons, self._usage_panel, self._curves, self._verdict, build_run_downloads(self)
        )
        form = build_box("stack narrow", build_settings_form(self), self._run_settings)
        return [warning, build_box("split", main, form), self.run_table.box]

    def _restore_overlaid(self, numbers: list[int]) -> None:
        self.overlaid = [run for run in self.state.recordings if run.number in numbers]

    def _overlay_new_runs(self) -> None:
        self.overlaid = [run for run in self.state.recordings if run in self.overlaid or run not in self._known_runs]
        self._known_runs = self.state.recordings

    def _get_plotted_runs(self) -> list[Recording]:
        current = self.state.recording
        return [run for run in self.overlaid if run is not current] + [current] * bool(current.number)

    def _score_controls(self) -> None:
        state = self.state
        graphs, probe, run = state.graphs, state.probe, state.recording
        self._control_result = None
        is_small = probe.name in FAST_PROBES and graphs.num_nodes < 300_000  # faster than starting a worker
        options = {"runs": state.store, "workers": 0 if is_small else state.workers}

        def run_sweep(task: Task) -> None:
            try:
                protocol = get_protocol(graphs, probe)
            except InsufficientLabelsError as error:
                with task.lock_for_update():
                    self._label_error = str(error)
                    self._render_curves()
                return
            sweep = build_control_sweep(graphs, run.settings, protocol, **options) if run.number else None
            with task.lock_for_update():
                self.state.protocol, task.on_cancel = protocol, sweep.stop if sweep else task.on_cancel
                self._score_checkpoints()
                self._render_curves()
                self._render_usage()
            for result in sweep.updates() if sweep else ():
                with task.lock_for_update():
                    self._control_result = result
                    if result.finished or not state.blocking:
                        self._render_curves()
                wait_for_sliders()
            if self._control_result and (failures := self._control_result.failures):
                raise ValueError("; ".join(f"{name}: {error}" for name, error in failures.items()))
            with task.lock_for_update():
                self._score_checkpoints()

        self._control_executor.restart(run_sweep)

    def _score_checkpoints(self) -> None:
        """Score the plotted runs' checkpoints, latest first, since training can be faster than scoring."""
        if (protocol := self.state.protocol) is None:
            return
        runs, controls, store = self._get_plotted_runs()[::-1], self._control_result, self.state.store
        checkpoints = [checkpoint for run in runs for checkpoint in run.frames[::-1]]
        if protocol.probe.name not in FAST_PROBES:
            checkpoints = [run.frames[-1] for run in runs if not run.is_training]
        # Evaluated before the task starts: a run that is stored later has newer checkpoints than these.
        stored = runs[0].stored if runs and runs[0].is_stored_for_graphs and not runs[0].is_training else None

        def compute_scores(task: Task) -> None:
            for checkpoint in checkpoints:
                if protocol.key not in checkpoint.scores:
                    wait_for_sliders()
                    task.raise_if_superseded()
                    checkpoint.scores[protocol.key] = score_model(protocol, checkpoint.model, checkpoint.graphs)
                    with task.lock_for_update():
                        if any(checkpoint is run.frames[-1] and not run.is_training for run in runs):
                            self.state.score_revision += 1
                        self._render_curves()
            if stored and controls:  # for `graphcl runs show` and for sweeps
                score = checkpoints[0].scores[protocol.key]
                store.add_score(stored.id, protocol, True, score, controls.plans[0].training_free_controls)

        self._score_executor.submit(compute_scores)

    def _render_curves(self) -> None:
        def render(task: Task) -> None:
            with task.lock_for_update():
                runs, protocol, controls = self._get_plotted_runs(), self.state.protocol, self.control_scores
                planned = [run.settings.epochs for run in runs if run.is_training] if runs else [self.state.epochs]
                epochs, verdict = max(planned, default=1), self.verdict
                untrained = self._get_untrained_scores()
                names = {run: labels.format_run_label(self.state, run) for run in runs if len(runs) <= MAX_LONG_LABELS}
                metrics = self._render_metrics(untrained)
            figure = plot_training_curves(runs, protocol, controls, epochs, untrained, names)
            with task.lock_for_update():
                notes = [f"The score is the {protocol.describe()}."] if protocol else []
                set_export_caption(figure, f"Training on {self.state.graphs.title}", *notes)
                self._curves.set_figure(figure)
                note = "".join(notes)
                note += " The band spans the untrained encoder's seeds." * (len(untrained) > 1)
                note += " A rank of 1 is perfect." * any("rank" in row for run in runs for row in run.history[:1])
                verdict = verdict and m.tag("p", "verdict", replace_flags(verdict))
                self._verdict.html = m.join([metrics, verdict, note and m.render_note(replace_flags(note))])
            task.throttle(0.15)

        self._render_executor.submit(render)

    def _get_untrained_scores(self) -> list[float]:
        controls = self._control_result
        scores = controls.get_untrained_scores() if controls and UNTRAINED in controls.controls else []
        return [score.value for score in scores]

    def _render_metrics(self, untrained: list[float]) -> str:
        """Render the scores at the two ends of the displayed run's curve, and the untrained control's."""
        run, protocol = self.state.recording, self.state.protocol
        if not (protocol and run.history and self.score is not None):
            return ""
        values = {f"{run.title} at epoch {run.frames[-1].epoch:.4g}": self.score}
        if initial := run.frames[0].scores.get(protocol.key):
            values["before training"] = initial.value
        if untrained:
            values[f"untrained, mean of {m.format_count(len(untrained), 'seed')}"] = statistics.fmean(untrained)
        return m.render_metrics({name: labels.format_score(protocol, value) for name, value in values.items()})

    def _render_run_settings(self) -> None:
        """Static HTML shows these instead of the form, which holds the settings of the next run."""
        run = self.state.recording
        settings = labels.describe_recording(run) if run.number else {}
        items = [
            m.tag(
                "div", "setting" + " wide" * (name == "views"), labels.format_setting_name(name), m.tag("b", "", text)
            )
            for name, text in zip(settings, map(labels.format_setting_value, settings.values()), strict=True)
        ]
        self._run_settings.html = m.render_heading(run.title) + m.tag("div", "form", *items)

    def _render_usage(self) -> None:
        def render(task: Task) -> None:
            with task.lock_for_update():
                usage = self.usage
            lines = usage.lines if len(usage.graphs) > 1 else []  # it may build an encoder, so it holds no lock
            html = m.render_note(replace_flags(" · ".join(lines)))
            with task.lock_for_update():
                self._usage_panel.html = html

        self._usage_executor.restart(render)

    def _render_status(self) -> None:
        state, status, run = self.state, self.state.status, self.training.recording
        enabled = {"Play": status != "running", "Pause": status == "running"}
        enabled |= {"Step": enabled["Play"], "Stop": status in ("running", "paused")}
        for name, button in self._buttons.items():
            button.disabled = not enabled[name]
            set_visible(button, name == "Play" or not state.blocking)
        if run is None or (status not in ACTIVE_STATUSES and run is not state.recording):
            model = state.create_model()
            text = f"Ready to train {labels.format_component_label(model.method)}"
            text += " on the two views" if model.active_views else ", which ignores the chosen views"
            text = text if len(state.graphs) > 1 else "Training needs more than one graph"
            self._status.html = m.tag("div", "interactive", m.render_progress(0, text))
            return
        completed, epochs = run.frames[-1].epoch, run.settings.epochs
        text = f" · epoch {completed:.4g} of {epochs}"
        if run.history and status in ACTIVE_STATUSES:
            seconds = (epochs - completed) * statistics.median(epoch["seconds"] for epoch in run.history[-5:])
            text += f" · about {seconds / 60:.0f} min left" if seconds > 90 else f" · about {seconds:.0f} s left"
        text += f" · loss {run.history[-1]['loss']:.3f}" if run.history else ""
        self._status.html = m.render_progress(completed / max(epochs, 1), m.tag("b", "", status.capitalize()), text)
