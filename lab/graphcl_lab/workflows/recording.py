"""The history and checkpoints of a training run, for the widgets."""

import math
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import lru_cache

from sklearn.base import clone

from graphcl_core import Estimator, Graphs
from graphcl_lab.data.hashing import compute_data_digest
from graphcl_lab.evaluation.given_split import Holdout, exclude_holdout, find_holdout
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.projection import EmbeddingIndex, Projection
from graphcl_lab.storage.run_store import RECORD_FILE, Run, RunStore

MAX_CHECKPOINTS = 40


class UnavailableError(ValueError):
    """An instrument does not apply to the graphs or the method."""


def copy_fitted_model(model: Estimator) -> Estimator:
    """Return a copy that shares neither weights nor history with `model`."""
    snapshot = copy(model)
    snapshot.method_, snapshot.history_ = deepcopy(model.method_), list(model.history_)
    return snapshot


@dataclass(eq=False, repr=False)
class Checkpoint:
    """The model at `epoch`, with its cached scores and projections."""

    graphs: Graphs
    epoch: float
    _model: Estimator  # at epoch 0, unfitted until `model` initializes it from its seed
    holdout: Holdout | None = None
    scores: dict[str, Score] = field(default_factory=dict)  # by evaluation protocol key
    projections: dict[str, Projection] = field(default_factory=dict)  # by projection method

    @property
    def model(self) -> Estimator:
        if not hasattr(self._model, "method_"):
            self._model = clone(self._model).initialize(exclude_holdout(self.graphs, self.holdout))
        return self._model

    @property
    def space(self) -> EmbeddingIndex:
        return _build_embedding_index(self)

    @property
    def title(self) -> str:
        return f"epoch {self.epoch:.4g}" if self.epoch else "before training"


@lru_cache(maxsize=4)  # embeddings are much larger than weights, so only recently used checkpoints keep them
def _build_embedding_index(checkpoint: Checkpoint) -> EmbeddingIndex:
    return EmbeddingIndex(checkpoint.model.transform(checkpoint.graphs))


class Recording:
    """`frames` holds the checkpoints from epoch 0 to the latest. `stored` is set once the run is in the store.

    An unfitted `model` is to be trained without `holdout`.
    """

    def __init__(
        self,
        graphs: Graphs,
        model: Estimator,
        stored: Run | None = None,
        number: int = 0,
        holdout: Holdout | None = None,
    ) -> None:
        self.graphs, self.settings, self.stored, self.number = graphs, clone(model), stored, number
        self.holdout = _find_stored_holdout(stored, graphs) if stored else holdout
        self._was_fitted, self.is_training = hasattr(model, "method_"), False
        self.frames = [Checkpoint(graphs, 0, self.settings, self.holdout)]
        self.restored_scores: dict[str, dict[float, float]] = {}  # of checkpoints that a reload has discarded
        self.history: list[dict[str, float]] = []
        if getattr(model, "history_", None):
            self.add_checkpoint(model)
        elif hasattr(model, "method_"):
            self.frames = [Checkpoint(graphs, 0, copy_fitted_model(model))]

    def __repr__(self) -> str:
        return f"Recording({self.format_checkpoint(self.frames[-1])})"

    def __str__(self) -> str:
        return self.title

    @property
    def title(self) -> str:
        return f"Run {self.number}" if self.number else "Untrained encoder"

    @property
    def is_stored_for_graphs(self) -> bool:
        """Whether the run is stored and was trained on `graphs` without `holdout`."""
        return self.stored is not None and self.stored.was_trained_on(self.graphs, self.holdout)

    def was_trained_without(self, holdout: Holdout | None) -> bool:
        """Whether the run is known to have left out exactly `holdout`."""
        if self.stored:
            return self.stored.was_trained_on(self.graphs, holdout)
        return not self._was_fitted and (self.holdout and self.holdout.to_dict()) == (holdout and holdout.to_dict())

    def format_checkpoint(self, checkpoint: Checkpoint) -> str:
        return f"{self.title}, {checkpoint.title}" if self.number else "the untrained encoder"

    def add_checkpoint(self, model: Estimator) -> None:
        """Append a checkpoint of `model`. A run longer than MAX_CHECKPOINTS keeps every n-th epoch and the latest."""
        stride = max(math.ceil(self.settings.epochs / MAX_CHECKPOINTS), 1)
        latest = Checkpoint(self.graphs, model.history_[-1]["epoch"], copy_fitted_model(model))
        self.history = latest.model.history_
        self.frames = [*(checkpoint for checkpoint in self.frames if checkpoint.epoch % stride == 0), latest]

    def get_checkpoint(self, epoch: float | None) -> Checkpoint:
        """The checkpoint nearest to `epoch`, or the latest if `epoch` is None."""
        return self.frames[-1] if epoch is None else min(self.frames, key=lambda item: abs(item.epoch - epoch))

    def collect_scores(self, protocol_key: str) -> dict[float, float]:
        """The known scores, by epoch."""
        scores = {item.epoch: item.scores[protocol_key].value for item in self.frames if protocol_key in item.scores}
        return dict(sorted((self.restored_scores.get(protocol_key, {}) | scores).items()))

    def find_nearest_projection(self, epoch: float, method: str) -> Projection | None:
        projected = [checkpoint for checkpoint in self.frames if method in checkpoint.projections]
        return min(projected, key=lambda item: abs(item.epoch - epoch)).projections[method] if projected else None


def _find_stored_holdout(run: Run, graphs: Graphs) -> Holdout | None:
    with suppress(ValueError):  # `graphs` may lack the column
        if held_out := run.record["data"].get("held_out"):
            return find_holdout(graphs, held_out["column"])
    return None


def list_stored_runs(store: RunStore, graphs: Graphs) -> list[Run]:
    """The readable runs in `store` that were trained on `graphs`, newest first."""
    runs = []
    for record_path in store.root.glob(f"*/{RECORD_FILE}"):
        with suppress(ValueError):  # `graphcl runs` lists an unreadable run with its error
            runs.append(Run.open(record_path.parent, verify=False))
    matching_runs = [run for run in runs if run.record["data"]["digest"] == compute_data_digest(graphs)]
    return sorted(matching_runs, key=lambda run: run.record["created"], reverse=True)
