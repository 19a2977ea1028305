"""Trains one model, stores the run, and scores it and its controls."""

import statistics
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphcl_core import Estimator, Graphs, Remote
from graphcl_core.runtime import resolve_device
from graphcl_lab.data.progress import ProgressBar
from graphcl_lab.evaluation.controls import UNTRAINED
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.given_split import Holdout, exclude_holdout, find_given_split
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.probes import score_features
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.evaluation.statistics import compute_single_run_difference
from graphcl_lab.evaluation.targets import InsufficientLabelsError
from graphcl_lab.execution.executors import count_default_workers
from graphcl_lab.execution.jobs import FRESH_NORM, score_model
from graphcl_lab.execution.process import has_forkserver
from graphcl_lab.execution.results import (
    Printable,
    SweepResult,
    TrialConfig,
    describe_controls,
    describe_labels,
    describe_stronger_controls,
)
from graphcl_lab.execution.scheduler import Sweep
from graphcl_lab.storage.cache_keys import compute_method_digest, compute_run_id
from graphcl_lab.storage.run_files import pack_run
from graphcl_lab.storage.run_store import Run, RunStore
from graphcl_lab.workflows.level import load_items, prepare_training
from graphcl_lab.workflows.settings import describe_recipe
from graphcl_lab.workflows.type_aliases import DataSource, StoreLocation

MAX_BACKGROUND_WORKERS = 3  # with this many, the controls take about as long as the training
MAX_COPIED_EDGES = 5_000_000  # above this, the copy of the graphs in each worker takes gigabytes
MAX_IN_PROCESS_NODES = 300_000  # below this, starting workers takes longer than scoring the controls


@dataclass(frozen=True, eq=False, repr=False)
class TrainResult(Printable):
    """Without usable labels, `task` and `score` are None and `verdict` gives the reason."""

    run: Run
    model: Estimator
    embeddings: np.ndarray
    verdict: str
    task: EvaluationProtocol | None = None
    score: float | None = None
    controls: dict[str, float] = field(default_factory=dict)
    usage: DataUsage | None = None
    task_scores: dict[str, dict[str, float]] = field(default_factory=dict)  # for labels of different kinds
    recipe: str | None = None

    def to_dict(self) -> dict[str, object]:
        history = self.model.history_
        return {
            **(self.usage.to_dict() if self.usage else {}),
            "run": self.run.id,
            "method": self.run.record["method"],
            "recipe": self.recipe,
            "backend": self.run.record.get("backend"),
            "folder": str(self.run.directory),
            "metric": self.task and self.task.metric,
            "protocol": self.task and self.task.description,
            "training_labels": self.task and self.task.train_label_counts,
            "score": self.score,
            **({"task_scores": self.task_scores} if self.task_scores else {}),
            "controls": self.controls,
            "verdict": self.verdict,
            "device": self.run.record["settings"]["device"],
            "loss": history[-1]["loss"] if history else None,
            "seconds_per_epoch": statistics.median(epoch["seconds"] for epoch in history) if history else None,
        }

    def __repr__(self) -> str:
        lines = [*(self.usage.lines if self.usage else ()), f"Run {self.run.id}, stored in {self.run.directory}"]
        if self.recipe:
            lines.append(f"Method {self.run.record['method']}; recipe: {self.recipe}")
        if history := self.model.history_:
            first, last = history[0], history[-1]
            lines.append(f"Loss {first['loss']:.3f} to {last['loss']:.3f} in {last['epoch']:g} epochs")
        if self.task and self.score is not None:
            lines.append(f"Score: {self.task.format_score(self.score)}, {self.task.describe()}")
            for name, scores in self.task_scores.items():
                lines += [f"  {name}: {metric} {value:.3g}" for metric, value in scores.items()]
            lines += [describe_labels(self.task), describe_controls(self.controls, self.task)]
        return "\n".join([*lines, self.verdict])


def fit_and_store(
    graphs: Graphs,
    model: Estimator,
    runs: StoreLocation = None,
    *,
    holdout: Holdout | None = None,
    reuse: bool = True,
    remote: Remote | None = None,
    on_epoch: Callable[[Estimator], None] | None = None,
) -> tuple[Run, Estimator]:
    """Fit `model` on `graphs` without `holdout`, and store the run with an embedding of every graph.

    The run is also stored if `remote` stops it early. With `reuse`, a stored run is loaded instead.
    """
    model.check_settings(graphs)
    store, method_digest = RunStore(runs), compute_method_digest(graphs, model, holdout=holdout)
    if reuse and (run := store.find_run(compute_run_id(method_digest, model.seed, model.epochs))):
        fitted = run.model(model.device, model.encoder, model.method)
        fitted.input_paths_ = graphs.input_paths
        return run, fitted.set_params(**model.get_active_settings())
    store.prepare_directory()
    for _ in model.fit_epochs(exclude_holdout(graphs, holdout), remote=remote):
        if on_epoch:
            on_epoch(model)
    key = compute_run_id(method_digest, model.seed, model.history_[-1]["epoch"] if model.history_ else 0)
    return store.find_run(key) or store.add_run(key, pack_run(graphs, model, model.transform(graphs), holdout)), model


def fit_with_progress(
    graphs: Graphs, model: Estimator, runs: StoreLocation, progress: bool, holdout: Holdout | None = None
) -> tuple[Run, Estimator]:
    """`fit_and_store`, with a progress bar."""
    with ProgressBar(progress, total=model.epochs, unit="epoch", delay=0.2) as bar:
        return fit_and_store(graphs, model, runs, holdout=holdout, on_epoch=lambda _: bar.update())


def build_control_sweep(
    graphs: Graphs, model: Estimator, probe: str | Probe | EvaluationProtocol = "linear", **options: Any
) -> Sweep:
    """Build a sweep that scores only the controls of `model`. `options` are passed to `Sweep`."""
    return Sweep(graphs, [TrialConfig({}, model)], seeds=0, probe=probe, **options)


def _count_background_workers(graphs: Graphs, model: Estimator, workers: int | None) -> int:
    """With a fork server, workers start at no cost, so the cores that training leaves idle score its controls."""
    if workers == 0 or not has_forkserver() or resolve_device(model.device).type != "cpu":
        return 0
    return max(0, min(count_default_workers(graphs, "cpu") - model.thread_count, workers or MAX_BACKGROUND_WORKERS))


def score_embeddings(graphs: DataSource, embeddings: ArrayLike, probe: str | Probe = "linear") -> float:
    """Score `embeddings`, one row per graph or node, on the same splits that runs and their controls use."""
    graphs, embeddings = load_items(graphs), np.asarray(embeddings, dtype=float)
    if embeddings.ndim != 2 or len(embeddings) != len(graphs):
        raise ValueError(f"Expected one row for each of {len(graphs):,} items; got the shape {embeddings.shape}.")
    if (protocol := EvaluationProtocol.from_graphs(graphs, probe)).probe.name == "finetune":
        raise ValueError("Fine-tuning needs an encoder, not features. Use another probe.")
    return score_features(protocol, embeddings[protocol.rows]).value


def format_run_verdict(
    score: Score, controls: SweepResult, history: list[dict[str, float]], initial: float | None = None
) -> str:
    """State whether `score` beats the untrained control. A decreasing loss in `history` is no evidence of that.

    `initial` is the run's score at epoch 0.
    """
    protocol, untrained = controls.task, controls.get_untrained_scores()
    if protocol.insufficiency_reason or len(untrained) < 2:
        return f"No verdict: {protocol.insufficiency_reason or 'the untrained control is missing'}."
    delta = compute_single_run_difference(score, untrained, protocol.groups)
    gain = f"{protocol.format_score(delta.gain, '+')}, where noise is ±{protocol.format_score(delta.margin)}"
    if initial is None:  # the untrained control with the run's seed, if there is one
        keys = controls.plans[0].controls.get(FRESH_NORM, ())[controls.plans[0].model.seed :][:1]
        initial = next((item.value for item in controls.get_scores(keys)), None)
    if history and delta.gain > 0 and initial is not None and score.value <= initial:
        start, end, mean = map(protocol.format_score, (initial, score.value, score.value - delta.gain))
        finding = (
            f"Training did not raise the score, which went from {start} to {end}. "
            f"This seed merely starts above the mean untrained encoder ({mean})"
        )
    elif delta.significant and delta.gain > 0:
        finding = f"In this one run, training beats an untrained encoder ({gain})"
    elif delta.gain > delta.margin / 2:
        finding = f"This run scores above an untrained encoder, but one seed cannot rule out chance ({gain})"
    else:
        loss_fell = len(history) > 1 and history[-1]["loss"] < history[0]["loss"]
        subject = "The loss fell, but the score" if loss_fell else "The score"
        finding = f"{subject} is {'worse' if delta.significant else 'no better'} than an untrained encoder's ({gain})"
    baselines = {name: value for name, value in controls.controls.items() if name != UNTRAINED}
    caveat = controls.usage.caveat if controls.usage and not (delta.significant and delta.gain > 0) else ""
    return f"{finding}{describe_stronger_controls(baselines, score.value, 'the run', protocol)}.{caveat}"


def train(
    graphs: DataSource,
    model: Estimator | None = None,
    *,
    probe: str | Probe = "linear",
    runs: StoreLocation = None,
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> TrainResult:
    """Train one model, given as an estimator or as settings on top of a `recipe`.

    A stored run is reused. Labels are optional.
    """
    (graphs, model), store = prepare_training(graphs, model, **settings), RunStore(runs)
    model.check_settings(graphs)
    recipe = describe_recipe(graphs, model)
    try:
        protocol, reason = EvaluationProtocol.from_graphs(graphs, probe), ""
    except InsufficientLabelsError as error:
        protocol, reason = None, str(error)
    if protocol is None:
        given = find_given_split(graphs, Probe.coerce(probe).split)
        run, model = fit_with_progress(graphs, model, store, progress, given.holdout if given else None)
        usage = DataUsage(graphs, [model], given=given)
        return TrainResult(run, model, run.embeddings, reason, usage=usage, recipe=recipe)
    if workers is None and graphs.whole.num_edges > MAX_COPIED_EDGES:
        workers = 0
    background_workers = _count_background_workers(graphs, model, workers)
    is_fast = protocol.probe.name in ("linear", "knn") and graphs.num_nodes < MAX_IN_PROCESS_NODES
    if workers is None and not background_workers and is_fast:
        workers = 0
    sweep = build_control_sweep(graphs, model, protocol, runs=store, workers=workers)
    with sweep.run_in_background(background_workers, progress) if background_workers else nullcontext():
        run, model = fit_with_progress(graphs, model, store, progress, protocol.holdout)
        embeddings, stored_score = run.embeddings, store.read_score(run.id, protocol, is_run=True)
        score = stored_score or score_model(protocol, model, graphs, embeddings)
    controls = sweep.finish(progress)
    if stored_score is None:
        store.add_score(run.id, protocol, True, score, controls.plans[0].training_free_controls)
    verdict = format_run_verdict(score, controls, model.history_)
    verdict += "".join(f" Failed: {name}: {error}" for name, error in controls.failures.items())
    usage = DataUsage.from_protocol(graphs, [model], protocol)
    task_scores = score.details.get("tasks", {})
    return TrainResult(
        run, model, embeddings, verdict, protocol, score.value, controls.controls, usage, task_scores, recipe
    )
