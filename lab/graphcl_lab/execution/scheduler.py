"""The sweep scheduler: plans one job per cell, control and seed, and runs those that the run store lacks."""

import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from sklearn.base import clone

from graphcl_core import DGI, Estimator, GraphCL, Graphs, Identity, Method
from graphcl_core.registry import ENCODERS, is_built_in
from graphcl_core.runtime import resolve_device
from graphcl_lab.data.hashing import compute_data_digest, compute_digest
from graphcl_lab.data.progress import ProgressBar
from graphcl_lab.evaluation.controls import NO_AUGMENTATION, list_baselines
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.execution import executors
from graphcl_lab.execution.dask_executor import DaskExecutor, resolve_cluster_device
from graphcl_lab.execution.executors import JobExecutor, count_default_workers
from graphcl_lab.execution.jobs import FITTED_NORM, FRESH_NORM, PRETRAINED, RUN, Job, JobResult
from graphcl_lab.execution.model_transport import SerializedModel
from graphcl_lab.execution.results import Plan, SweepResult, TrialConfig
from graphcl_lab.storage.cache_keys import (
    compute_method_digest,
    compute_run_id,
    compute_source_digest,
)
from graphcl_lab.storage.run_store import EMBEDDINGS_FILE, MODEL_FILE, Keys, RunStore

if TYPE_CHECKING:
    from distributed import Client

UNTRAINED_SEED_COUNTS = {"linear": 10, "knn": 10, "svm": 5, "finetune": 5}  # it is noisier than a trained encoder
TRAINING_FREE = "training_free"
MAX_RUN_COUNT = 100_000
MAX_WAIT_SECONDS = 1 if sys.platform == "win32" else 3600  # on Windows, Ctrl-C does not interrupt a blocking wait
ARCHITECTURE_SETTINGS = ("encoder", "batch_size", "device", "threads", "backend")  # and the encoder's hyperparameters


def create_executor(
    graphs: Graphs, workers: int | None = None, client: Client | None = None, device: str = "auto"
) -> JobExecutor:
    if workers is not None and workers < 0:
        raise ValueError(f"workers must be 0 (this process) or more; got {workers}.")
    if client is not None:
        return DaskExecutor(graphs.drop_labels(), client)
    if workers == 0:
        return executors.InProcessExecutor(graphs.drop_labels())
    executor_class = executors.CudaExecutor if resolve_device(device).type == "cuda" else executors.LocalExecutor
    return executor_class(graphs.drop_labels(), workers or count_default_workers(graphs, device), device)


def build_untrained_model(model: Estimator) -> Estimator:
    """Return `model` before training, without the settings that only affect training, so that cells share it."""
    method, level = model.method, model.active_level
    settings = {name: getattr(model, name) for name in ARCHITECTURE_SETTINGS}
    settings |= model.select_settings(model.encoder_class) | ({"level": level} if level == "node" else {})
    if not is_built_in(method) or method.embed is not Method.embed:
        return type(model)(epochs=0, **settings, **model.select_settings(method))
    if method.reserved_feature_count:
        return type(model)(epochs=0, **settings)
    # The encoder's weights are drawn first, so they are equal for all the remaining methods.
    return (DGI if level == "node" else GraphCL)((Identity(), Identity()), epochs=0, **settings)


class Sweep:
    """Trains and scores every cell for every seed. Seeds are the outer loop, so every cell has a score early.

    Args:
        cells: The settings to compare. Their seeds run from each model's own `seed` upwards.
        probe: A probe name, a `Probe` or an `EvaluationProtocol`.
        runs: The run store. Runs that it holds are not trained again.
        workers: The number of local processes; 0 runs jobs in this one. By default `count_default_workers`.
        client: A Dask client, to run jobs on its cluster instead.
        controls: Whether to score the controls, without which there are no gains. TRAINING_FREE leaves out
            training with no augmentation.
        control_seeds: The number of seeds of the untrained encoder. By default `UNTRAINED_SEED_COUNTS`, or `seeds`
            if that is more.
        noun: What the verdict calls a cell.
    """

    def __init__(
        self,
        graphs: Graphs,
        cells: Sequence[TrialConfig],
        *,
        seeds: int = 3,
        probe: str | Probe | EvaluationProtocol = "linear",
        runs: str | Path | RunStore | None = None,
        workers: int | None = None,
        client: Client | None = None,
        controls: bool | str = True,
        control_seeds: int | None = None,
        cell_noun: str = "setting",
    ) -> None:
        if not (isinstance(seeds, int) and seeds >= 0):
            raise ValueError(f"seeds must be a non-negative integer, such as 3; got {seeds!r}.")
        if not 0 < len(cells) * max(seeds, 1) <= MAX_RUN_COUNT:
            raise ValueError(f"A sweep takes 1 to {MAX_RUN_COUNT:,} runs; this one has {len(cells) * seeds:,}.")
        self.graphs, self.store, self.cell_noun, self.seeds = graphs, RunStore(runs), cell_noun, seeds
        self.workers, self.client = workers, client
        self.device = str(cells[0].model.device)
        self._planned_keys: dict[tuple, Keys] = {}
        self._jobs: dict[str, tuple[float, Job]] = {}  # each with its priority; the lowest runs first
        self._job_results: dict[str, JobResult] = {}
        self._stopped, self._source_digest = False, compute_source_digest()
        self._events = SimpleQueue[Future[JobResult] | None]()  # completed futures; None only wakes `updates`
        devices = {name: self._resolve_device(name) for name in {str(cell.model.device) for cell in cells}}
        models = [self._prepare_model(cell.model, devices[str(cell.model.device)]) for cell in cells]
        self.task = probe if isinstance(probe, EvaluationProtocol) else EvaluationProtocol.from_graphs(graphs, probe)
        self.usage = DataUsage.from_protocol(graphs, models, self.task, any(cell.pretrained_model for cell in cells))
        baseline_names = list_baselines(graphs, self.task) if controls else ()
        baselines = {name: self._plan_baseline(name) for name in baseline_names}
        self.plans: list[Plan] = []
        for cell, model in zip(cells, models, strict=True):
            keys = self._plan_jobs(PRETRAINED if cell.pretrained_model else RUN, model, seeds, cell.pretrained_model)
            control_keys = self._plan_controls(model, control_seeds, controls != TRAINING_FREE) if controls else {}
            self.plans.append(Plan(cell.axes, model, keys, baselines | control_keys))

    @property
    def result(self) -> SweepResult:
        """A snapshot of the results so far."""
        results, job_count = dict(self._job_results), len(self._jobs)
        return SweepResult(
            self.task, self.plans, results, job_count, self.store, self.cell_noun, self.graphs.input_paths, self.usage
        )

    def finish(self, progress: bool = True, executor: JobExecutor | None = None) -> SweepResult:
        """Run all remaining jobs, with a progress bar on standard error if `progress`."""
        self._read_store()
        with self._create_progress_bar(progress) as bar:
            self._run_jobs(executor, lambda done_count: bar.update(done_count - bar.n))
        return self.result

    def _run_jobs(self, executor: JobExecutor | None, on_progress: Callable[[int], object]) -> None:
        for result in self.updates(executor):
            on_progress(result.done)

    @contextmanager
    def run_in_background(self, workers: int, progress: bool = True) -> Iterator[None]:
        """Run jobs on `workers` processes during the block, and the remaining jobs on all workers after it."""
        executor, done_counts = (
            executors.LocalExecutor(self.graphs.drop_labels(), workers, "cpu"),
            SimpleQueue[int | None](),
        )
        with closing(executor), ThreadPoolExecutor(1) as thread:
            future = thread.submit(self._run_jobs, executor, done_counts.put)
            future.add_done_callback(lambda _: done_counts.put(None))
            try:
                yield
                executor.capacity = self.workers or count_default_workers(self.graphs, "cpu")
                self._events.put(None)
                with self._create_progress_bar(progress and not future.done()) as bar:
                    for done_count in iter(done_counts.get, None):
                        bar.update(max(done_count - bar.n, 0))
                future.result()
            except BaseException:
                self.stop()
                raise

    def _create_progress_bar(self, enabled: bool) -> ProgressBar:
        done, total = len(self._job_results), len(self._jobs)
        return ProgressBar(enabled and done < total, total=total, initial=done, unit="job")

    def stop(self) -> None:
        """Cancel the running jobs, from any thread. A new sweep with the same settings resumes."""
        self._stopped = True
        self._events.put(None)

    def updates(
        self, executor: JobExecutor | None = None, last_start: float = inf, deadline: float = inf, train: bool = True
    ) -> Iterator[SweepResult]:
        """Run the remaining jobs, and yield the result at the start and whenever jobs complete.

        No job starts after `last_start`, and running jobs are canceled at `deadline`; both are `time.monotonic` values.
        With `train=False`, only stored runs are scored and, if any of them lacks a score, the training-free controls.
        """
        self._read_store()
        yield self.result
        ordered = sorted(self._jobs.values(), key=lambda entry: entry[0])
        pending = deque(job for _, job in ordered if job.key not in self._job_results)
        if not train:
            pending = deque(job for job in pending if job.kind != RUN or self.store.find_run(job.key))
        if not pending or not (train or any(job.kind == RUN for job in pending)):
            return
        self.store.prepare_directory()
        running: dict[Future[JobResult], Job] = {}
        events = self._events = SimpleQueue()
        owns_executor, last_start = executor is None, min(last_start, deadline)
        executor = executor or create_executor(self.graphs, self.workers, self.client, self.device)

        def submit_jobs() -> None:
            while pending and len(running) < executor.capacity and not self._stopped and time.monotonic() <= last_start:
                if job := self._prepare_job(pending.popleft()):
                    running[future := executor.submit(job)] = job
                    future.add_done_callback(events.put)

        with closing(executor) if owns_executor else nullcontext():
            while not self._stopped and time.monotonic() < deadline:
                submit_jobs()
                if not running:
                    break
                futures = _wait_for_futures(events, deadline)
                completed = [(running.pop(future), executor.get_result(future)) for future in futures]
                pending.extendleft(job for job, job_result in completed if job_result.needs_retry)
                if not isinstance(executor, executors.InProcessExecutor):  # keep workers busy while storing results
                    submit_jobs()
                for job, job_result in completed:
                    if not job_result.needs_retry:
                        self._store_result(job, job_result)
                if completed:
                    yield self.result
            if running:
                executor.close()
        yield self.result

    def _read_store(self) -> None:
        for key, (_, job) in self._jobs.items():
            if key not in self._job_results and (job.kind != RUN or self.store.find_run(key)):
                self._read_score(job)

    def _read_score(self, job: Job) -> bool:
        if score := self.store.read_score(job.key, self.task, job.kind == RUN):
            self._job_results[job.key] = JobResult(score)
        return score is not None

    def _prepare_job(self, job: Job) -> Job | None:
        """Return `job` with its stored files, or None if it has a score: another sweep may share the store."""
        run = self.store.find_run(job.key) if job.kind == RUN else None
        if self._read_score(job):
            return None
        name = MODEL_FILE if self.task.probe.name == "finetune" else EMBEDDINGS_FILE
        return replace(job, stored_files={name: (run.directory / name).read_bytes()}) if run else job

    def _store_result(self, job: Job, job_result: JobResult) -> None:
        if job_result.files:
            self.store.add_run(job.key, job_result.files)
        if job_result.score:
            controls = next((plan.training_free_controls for plan in self.plans if job.key in plan.keys), {})
            self.store.add_score(job.key, self.task, job.kind == RUN, job_result.score, controls)
        self._job_results[job.key] = replace(job_result, files=None)

    def _resolve_device(self, device: str) -> str:
        device_type = (
            resolve_device(device).type if self.client is None else resolve_cluster_device(self.client, device)
        )
        return device_type if device == "auto" else device

    def _prepare_model(self, model: Estimator, device: str) -> Estimator:
        """Return a copy with one thread by default, so that scores do not depend on `workers`."""
        clone(model).set_params(device="cpu").check_settings(self.graphs)
        return clone(model).set_params(threads=model.threads or 1, device=device)

    def _plan_baseline(self, name: str) -> Keys:
        smiles = threads = None
        if name == "fingerprint_forest":  # it can outlast all the other jobs, so it may use every worker's core
            smiles = "\n".join(self.graphs.extras["smiles"])
            threads = None if self.client else self.workers or count_default_workers(self.graphs, "cpu")
        key = compute_digest(name, compute_data_digest(self.graphs), smiles)
        self._jobs[key] = (-1, Job(name, key, self.task, threads=threads))
        return (key,)

    def _plan_controls(self, model: Estimator, seeds: int | None, no_augmentation: bool) -> dict[str, Keys]:
        untrained, identity_views = build_untrained_model(model), (Identity(), Identity())
        lacks_norm = model.encoder_class in ENCODERS.values() and model.get_active_settings().get("batch_norm") is False
        variants = (FRESH_NORM,) if self.task.probe.name == "finetune" or lacks_norm else (FRESH_NORM, FITTED_NORM)
        seeds = seeds or max(UNTRAINED_SEED_COUNTS[self.task.probe.name], self.seeds)
        keys = {kind: self._plan_jobs(kind, untrained, seeds) for kind in variants}
        if self.seeds and no_augmentation and model.active_views:
            keys[NO_AUGMENTATION] = self._plan_jobs(RUN, clone(model).set_params(views=identity_views), self.seeds)
        return keys

    def _plan_jobs(self, kind: str, model: Estimator, seeds: int, pretrained: bytes | None = None) -> Keys:
        """Plan one job per seed, and return their keys. Cells and controls with equal keys share their jobs."""
        if not seeds:
            return ()
        method = compute_method_digest(
            self.graphs, model, str(model.device).partition(":")[0].lower(), self._source_digest, self.task.holdout
        )
        method = compute_digest(method, zlib.crc32(pretrained)) if pretrained else method
        files = {MODEL_FILE: pretrained} if pretrained else {}
        if (signature := (kind, method, model.seed, model.epochs)) not in self._planned_keys:
            serialized, keys = SerializedModel(model), []
            for index, seed in enumerate(range(model.seed, model.seed + seeds)):
                keys.append(
                    key := compute_run_id(method if kind == RUN else compute_digest(kind, method), seed, model.epochs)
                )
                # A few seeds of the untrained encoder come first, so that the first cells have a reference.
                priority = index if kind == RUN or pretrained else -0.5 if index < 3 else 0.5
                self._jobs.setdefault(key, (priority, Job(kind, key, self.task, seed, serialized, files)))
            self._planned_keys[signature] = tuple(keys)
        return self._planned_keys[signature]


def _wait_for_futures(events: SimpleQueue[Future[JobResult] | None], deadline: float) -> list[Future[JobResult]]:
    """Block until an event or `deadline`, and return the queued futures. Dask's do not support `futures.wait`."""
    with suppress(Empty):
        first = events.get(timeout=min(max(deadline - time.monotonic(), 0), MAX_WAIT_SECONDS))
        return [future for future in (first, *(events.get() for _ in range(events.qsize()))) if future is not None]
    return []
