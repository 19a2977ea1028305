"""The base class of the instruments that run sweeps: a queue of studies, and a preview of their stored results."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import ipywidgets as w
import traitlets as t

from graphcl_lab.evaluation.targets import InsufficientLabelsError
from graphcl_lab.execution.results import SweepResult
from graphcl_lab.execution.scheduler import Sweep
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.state import HYPERPARAMETERS, check_integer
from graphcl_lab.workflows.recording import Recording, UnavailableError
from graphcl_lab.workflows.train_run import TrainResult

type Settings = dict[str, Any]  # what a study keeps from its start, whatever the controls are set to later
type Planner = Callable[[], Sweep]

MAX_SEEDS = 100
MAX_LISTED_CHANGES = 3
PROBES = {"Linear": "linear", "10 neighbors": "knn", "SVM": "svm", "Fine-tune": "finetune"}
LABEL_RATES = {"Auto": None, "1%": 0.01, "5%": 0.05, "10%": 0.1, "25%": 0.25, "50%": 0.5, "All": 1}


class SweepInstrument(Instrument):
    """A study that has not been started displays what the run store holds for the current settings."""

    studies: ClassVar[dict[str, str]]  # the noun of each study's button; the first study is the main one
    min_seeds: ClassVar[int] = 1

    seeds = t.TraitType[int, int](3).tag(setting=True)
    follow_recipe = t.Bool(False, help="Use the default recipe of the data, not the small model.").tag(setting=True)
    _result_revision = t.Int()
    _opened_recording: Recording | None

    @property
    def running(self) -> tuple[str, ...]:
        """The running study, followed by the queued ones."""
        return tuple(self._queue)

    def stop(self) -> None:
        """Stop all studies. Their finished runs are stored."""
        with self.state.lock:
            self._sweep_executor.cancel()
            self._queue.clear()
            self._render()
            self.state.store_revision += 1

    @t.validate("seeds")
    def _validate_seeds(self, proposal: t.Bunch) -> int:
        return check_integer("seeds", proposal.value, range(self.min_seeds, MAX_SEEDS + 1))

    # The interface for subclasses.

    def _get_current_settings(self) -> Settings:
        raise NotImplementedError

    def _create_planner(self, study: str, settings: Settings) -> Planner:
        """Return a function that a background task calls, without the lock, to plan `study`."""
        raise NotImplementedError

    def _render_results(self, task: Task) -> None:
        raise NotImplementedError

    def _get_recipe(self) -> str:
        return "basic" if self.state.recipe == "default" and not self.follow_recipe else self.state.recipe

    def _get_settings(self, study: str) -> Settings:
        return self._started.get(study) or self._get_current_settings()

    def _start_study(self, study: str, settings: Settings) -> None:
        if study not in self.studies:
            raise ValueError(f"study must be one of {', '.join(self.studies)}; got {study!r}.")
        with self.state.lock:
            if not self._queue.get(study) or settings != self._started[study]:
                self._started[study], self._queue[study], self._notice.html = settings, True, ""
                self._render()
                if study == self.running[0]:
                    self._restart_queue()

    def _wait_for_result(self, study: str) -> None:
        self.state.wait(executors=self.executors)  # not for another instrument's training
        if study not in self._results or self.error:
            raise ValueError(self.error or self._unavailable_reason)

    def _open_row(self, study: str, row: int, label: str) -> bool:
        """Display the first scored run of `row` in the linked instruments. If it has none, say so and return False."""
        result, state = self._results[study], self.state
        model, keys = result.plans[row].model, result.plans[row].keys
        if (offset := next((index for index, key in enumerate(keys) if result.get_scores([key])), None)) is None:
            status = "failed" if any(key in result.job_results for key in keys) else "has not run yet"
            self._notice.html = m.tag("p", "warning", f"{label} {status}, so there is no run to open.", role="status")
            return False
        run = result.run(row, offset)
        fitted = run.model(state.device, model.encoder if callable(model.encoder) else None, model.method)
        fitted.set_params(**model.get_params(deep=False) | {"seed": model.seed + offset})
        state.open_model(TrainResult(run, fitted, run.embeddings, result.verdict))
        self._opened_recording = state.recording
        self._notice.html = m.render_note(f"Opened {label}, seed {fitted.seed}, as {state.recording.title}.")
        return True

    def _invalidate_results(self) -> None:
        """Plan every study again. A running one continues, and reuses its stored runs."""
        self._reload_results(self.studies)
        self._restart_queue()

    def _render(self) -> None:
        self._render_progress()
        self._render_executor.submit(self._render_throttled)
        self._result_revision += 1

    def _initialize(self) -> None:
        self._results: dict[str, SweepResult] = {}
        self._started: dict[str, Settings] = {}
        self._queue: dict[str, bool] = {}  # by study: True to train, False to score only the stored runs
        self._stale_studies: set[str] = set()
        self._unavailable_reason: str | None = None  # why no study can be planned
        self._opened_recording = None
        self._graphs, self._probe = self.state.graphs, self.state.probe

    def _build_sweep_controls(self, plan_traits: str, setting_traits: str = "") -> tuple[list[w.DOMWidget], w.Box]:
        """Return the toolbar's controls, and the buttons with the progress bar.

        `plan_traits` apply to a started study at once, and `setting_traits` only to the next one.
        """
        state, controls = self.state, self.controls
        self._sweep_executor, self._preview_executor = self.create_executor(), self.create_executor()
        self._render_executor = self.create_executor()
        self._progress, self._changes, self._notice = (
            Panel("gcl-fill"),
            Panel("gcl-interactive"),
            Panel("gcl-interactive"),
        )
        self._buttons = {
            study: controls.create_button("", partial(self._handle_button, study), primary=not index)
            for index, study in enumerate(self.studies)
        }
        self._stop_button = controls.create_button("Stop", self.stop)
        self._restart_button = controls.create_button("New sweep", self._restart_outdated_studies)
        setting_traits = " ".join([*HYPERPARAMETERS, "custom_settings", "follow_recipe", setting_traits])
        self.subscribe("graphs", self._reset)
        self.subscribe("probe", self._rescore_results)
        self.subscribe("recording", self._clear_stale_notice)
        self.subscribe(f"seeds {plan_traits}", self._invalidate_results)
        self.subscribe(setting_traits, lambda: self._reload_results(self.studies.keys() - self._started.keys()))
        self.subscribe("store_revision", lambda: self._reload_results(filter(self._has_no_failures, self.studies)))
        self.persist("studies", self._describe_studies, self._restore_studies)

        def bind_probe_field(field: str) -> Binding:
            return Binding(
                lambda: getattr(state.probe, field),
                lambda value: state.update(probe=replace(state.probe, **{field: value})),
                "probe",
            )

        def list_probes() -> dict[str, str]:
            return {label: name for label, name in PROBES.items() if name != "finetune" or not state.is_node_level}

        model_menu = controls.create_menu("Model", "follow_recipe", {"Small": False, "As in Training": True})
        self.subscribe("recipe method", lambda: set_visible(model_menu, self._has_slower_recipe()))
        toolbar = [
            controls.create_menu("Probe", bind_probe_field("name"), list_probes),
            controls.create_menu("Label rate", bind_probe_field("label_rate"), LABEL_RATES),
            controls.create_field("Seeds", "seeds"),
            model_menu.add_class("gcl-interactive"),
        ]
        buttons = [*self._buttons.values(), self._restart_button, self._stop_button]
        return toolbar, build_box("stack", build_box("row centered", *buttons, self._progress), self._changes)

    # The queue.

    def _reset(self) -> None:
        if self._graphs is not self.state.graphs:
            self._initialize()
            self._notice.html = ""
            self._render()

    def _clear_stale_notice(self) -> None:
        if self.state.recording is not self._opened_recording:
            self._notice.html = ""

    def _has_slower_recipe(self) -> bool:
        basic, current = self.state.create_model(recipe="basic"), self.state.create_model()
        return self.state.recipe == "default" and basic.get_active_settings() != current.get_active_settings()

    def _has_no_failures(self, study: str) -> bool:
        """The store does not record failures, so reading it again would hide them."""
        return study not in self._results or not any(job.error for job in self._results[study].job_results.values())

    def _is_resumable(self, study: str) -> bool:
        is_finished = study in self._results and self._results[study].finished
        return study in self._started and not self._queue.get(study) and not is_finished

    def _list_outdated_studies(self) -> list[str]:
        """Return the stopped studies whose settings differ from the current ones."""
        stopped = filter(self._is_resumable, self.studies)
        return [study for study in stopped if self._started[study] != self._get_current_settings()]

    def _handle_button(self, study: str) -> None:
        self._start_study(study, self._started[study] if self._is_resumable(study) else self._get_current_settings())

    def _restart_outdated_studies(self) -> None:
        for study in self._list_outdated_studies():
            self._start_study(study, self._get_current_settings())

    def _was_requested(self, study: str) -> bool:
        """Whether it was started here or is complete in the store. Studies share runs, so a partial one is ignored."""
        return study in self._started or (study in self._results and self._results[study].finished)

    def _rescore_results(self) -> None:
        if self._probe != self.state.probe:
            self._probe = self.state.probe
            studies = [study for index, study in enumerate(self.studies) if not index or self._was_requested(study)]
            self._queue |= {study: False for study in studies if study not in self._queue}
            self._invalidate_results()

    def _describe_studies(self) -> dict[str, object]:
        """A user's class is not JSON. The runs of such a study stay in the store."""
        return {
            study: {"settings": settings, "is_running": self._queue.get(study, False)}
            for study, settings in self._started.items()
            if all(isinstance(value, str | int | float | None) for value in settings.values())
        }

    def _restore_studies(self, studies: dict[str, Any]) -> None:
        self._started = {study: item["settings"] for study, item in studies.items()}
        self._queue = {study: item["is_running"] for study, item in studies.items()}
        self._invalidate_results()

    def _reload_results(self, studies: Iterable[str]) -> None:
        self._stale_studies.update(studies)
        stale = [study for study in self.studies if study in self._stale_studies]

        def read_store(task: Task) -> None:
            for study in stale:
                with task.lock_for_update():
                    plan = self._create_planner(study, self._get_settings(study))
                result = reason = None
                try:
                    result = next(plan().updates())  # the first update precedes any training
                except (InsufficientLabelsError, UnavailableError) as error:
                    reason = replace_flags(str(error))
                except ValueError:
                    if study == next(iter(self.studies)):  # another may have no parameter to vary
                        raise
                finally:
                    with task.lock_for_update():
                        if self.running[:1] != (study,):
                            self._publish_result(study, result, reason)

        self._render_progress()
        self._preview_executor.restart(read_store, delay=0.3)

    def _publish_result(self, study: str, result: SweepResult | None, unavailable_reason: str | None = None) -> None:
        self._stale_studies.discard(study)
        self._results.pop(study, None)
        self._results |= {study: result} if result else {}
        if study == next(iter(self.studies)):
            self._unavailable_reason = unavailable_reason
        self._render()

    def _restart_queue(self) -> None:
        self._sweep_executor.cancel()
        self._run_next_study()

    def _run_next_study(self) -> None:
        if not self._queue:
            return
        study, train = next(iter(self._queue.items()))
        plan = self._create_planner(study, self._get_settings(study))

        def run_sweep(task: Task) -> None:
            sweep = None
            try:
                # The preview displays why a study cannot be scored.
                with suppress(*() if train else (ValueError,)):
                    sweep = plan()
                    with task.lock_for_update():
                        task.on_cancel = sweep.stop
                    with closing(sweep.updates(train=train)) as updates:  # type: ignore[type-var]
                        for result in updates:
                            with task.lock_for_update():
                                self._publish_result(study, result)
            finally:
                with task.lock_for_update():
                    del self._queue[study]
                    if train and sweep is None:
                        del self._started[study]
                        self._stale_studies.add(study)
                    self._render()
                    self.state.store_revision += 1
                    self._run_next_study()

        self._sweep_executor.submit(run_sweep)

    def _render_throttled(self, task: Task) -> None:
        self._render_results(task)
        task.throttle(0.4 if self._queue else 0)

    def _render_progress(self) -> None:
        for study, button in self._buttons.items():
            button.description = f"{'Resume' if self._is_resumable(study) else 'Run'} the {self.studies[study]}"
            button.disabled = self._queue.get(study, False) or self._unavailable_reason is not None
        self._stop_button.disabled = not self._queue
        set_visible(self._restart_button, self._list_outdated_studies())
        self._changes.html = m.join(map(self._render_changes, self._started))
        study = next(iter(self._queue or self.studies))
        if not (result := self._results.get(study)):
            self._progress.html = m.render_progress(0, "Starting…") if self._queue else ""
            return
        if self._queue:
            status = f"Running the {self.studies[study]}" if self._queue[study] else "Scoring the stored runs"
        else:
            status = "Finished" if result.finished else "Stopped" if study in self._started else "Ready"
        text = f" · {result.done} of {result.total} runs and controls"
        self._progress.html = m.render_progress(result.done / result.total, m.tag("b", "", status), text)

    def _render_changes(self, study: str) -> str:
        started, current = self._started[study], self._get_current_settings()
        changes = [
            f"{name.replace('_', ' ')} {_format_setting(started, name)} (now {_format_setting(current, name)})"
            for name in sorted(
                started | current, key=lambda name: (name != "method", name not in started.keys() & current.keys())
            )
            if started.get(name) != current.get(name)
        ]
        text = ", ".join(changes[:MAX_LISTED_CHANGES] + ["…"] * (len(changes) > MAX_LISTED_CHANGES))
        return m.render_note(f"The sweep of the {self.studies[study]} keeps its settings: {text}.") if changes else ""


def _format_setting(settings: Settings, name: str) -> str:
    return str(getattr(value := settings.get(name, "default"), "__name__", value))
