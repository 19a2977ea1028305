"""A job trains or loads one model, or computes one baseline, and scores it. Workers run nothing else."""

import io
from dataclasses import dataclass, field

import numpy as np

from graphcl_core import Estimator, Graphs, Remote
from graphcl_lab.evaluation import controls
from graphcl_lab.evaluation.finetune import score_finetuned
from graphcl_lab.evaluation.given_split import exclude_holdout
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.pretrained import add_unseen_categories, load_model_bytes
from graphcl_lab.evaluation.probes import score_features
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.execution.model_transport import SerializedModel
from graphcl_lab.storage.run_files import pack_run
from graphcl_lab.storage.run_store import EMBEDDINGS_FILE, MODEL_FILE

RUN, FRESH_NORM, FITTED_NORM = "run", "untrained_fresh_norm", "untrained_fitted_norm"
PRETRAINED = "trained_elsewhere"


@dataclass(frozen=True)
class Job:
    """`kind` is RUN, PRETRAINED, FRESH_NORM or FITTED_NORM (an untrained encoder), or the name of a baseline."""

    kind: str
    key: str  # the cache key of the run or control
    task: EvaluationProtocol
    seed: int = 0
    model: SerializedModel | None = None
    stored_files: dict[str, bytes] = field(default_factory=dict)  # of a model that only needs scoring
    threads: int | None = None  # for a baseline; overrides the worker's single thread


@dataclass(frozen=True)
class JobResult:
    score: Score | None = None
    files: dict[str, bytes] | None = None  # of a new run
    error: str | None = None
    needs_retry: bool = False


def score_model(
    task: EvaluationProtocol,
    model: Estimator,
    graphs: Graphs,
    embeddings: np.ndarray | None = None,
    remote: Remote | None = None,
) -> Score:
    if task.probe.name == "finetune":
        return score_finetuned(task, model, graphs, remote)
    return score_features(task, model.transform(graphs[task.rows]) if embeddings is None else embeddings[task.rows])


def run_job(graphs: Graphs, job: Job, remote: Remote | None = None) -> JobResult:
    """Return any exception as `JobResult.error`, so that a failed job does not stop the others."""
    files = None
    try:
        if job.model is None:
            return JobResult(controls.score_baseline(job.kind, graphs, job.task, job.threads))
        model, embeddings = job.model.deserialize_model().set_params(seed=job.seed), None
        training_graphs = exclude_holdout(graphs, job.task.holdout)
        if EMBEDDINGS_FILE in job.stored_files:
            embeddings = np.load(io.BytesIO(job.stored_files[EMBEDDINGS_FILE]), allow_pickle=False)
        elif MODEL_FILE in job.stored_files:
            model = add_unseen_categories(load_model_bytes(job.stored_files[MODEL_FILE], model), training_graphs)
        elif job.kind == RUN:
            embeddings = model.fit(training_graphs, remote=remote).transform(graphs)
            if remote and remote.stopped:
                return JobResult(error="The job was stopped.")
            files = pack_run(graphs, model, embeddings, job.task.holdout)
        else:
            model.initialize(training_graphs)
            if job.kind == FITTED_NORM:
                model.fit_batch_norm(training_graphs)
        return JobResult(score_model(job.task, model, graphs, embeddings, remote), files)
    except Exception as error:
        return JobResult(files=files, error=f"{type(error).__name__}: {error}")
