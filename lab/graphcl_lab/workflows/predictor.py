"""A fitted predictor, which labels new data without the training data."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from graphcl_core import Estimator, GraphCL, Graphs
from graphcl_core.data import Nodes
from graphcl_core.registry import Component
from graphcl_core.runtime import limit_threads, open_output
from graphcl_lab.prediction.domain import Domain
from graphcl_lab.prediction.selection import Weights, blend_outputs
from graphcl_lab.prediction.serialization import read_state, serialize_state
from graphcl_lab.prediction.steps import FeatureCache, Steps
from graphcl_lab.prediction.summary import ValidationSummary
from graphcl_lab.prediction.tasks import Task, to_label_column
from graphcl_lab.workflows.trained_models import load_for_model
from graphcl_lab.workflows.type_aliases import DataSource

BATCH_SIZE = 8000  # graphs; a kernel has up to 2,000 columns for each


class Estimates(NamedTuple):
    """One row for each graph. `nearest` indexes the training graphs."""

    outputs: np.ndarray
    nearest: np.ndarray
    distance: np.ndarray
    novelty: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """The models of a blend, their calibration, and the names, labels and embeddings of the training graphs."""

    encoder: Estimator  # it also holds the reader options
    members: dict[str, Steps]
    weights: Weights
    limits: np.ndarray  # of each member's outputs
    tasks: list[Task]
    domain: Domain
    training_names: np.ndarray
    training_labels: np.ndarray  # [graphs, tasks]
    summary: ValidationSummary
    input_paths: tuple[str, ...] = ()  # not stored

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        device: str = "auto",
        encoder: Component | None = None,
        method: Component | None = None,
    ) -> Predictor:
        """Read a predictor file. Code is not stored, so a user-defined `encoder` or `method` must be passed again."""
        state = read_state(Path(path), partial(GraphCL.load, device=device, encoder=encoder, method=method))
        return cls(**state, input_paths=(str(Path(path).absolute()),))

    def save(self, path: str | Path) -> None:
        """Write one safetensors file, with everything but the arrays as JSON in its header."""
        state = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "input_paths"}
        with open_output(path, self.input_paths) as temporary_path:
            temporary_path.write_bytes(serialize_state(state))

    @property
    def level(self) -> str:
        return self.encoder.active_level

    def read(self, source: DataSource, **reader: Any) -> Graphs:
        """Load `source` as the training data was read. Options in `reader` take precedence."""
        return load_for_model(self.encoder, source, reader)

    def compute_outputs(self, graphs: Graphs) -> np.ndarray:
        """Return [graphs, outputs]: numbers, or a score of about 0 to 1 for a class. `tasks` names the columns."""
        with limit_threads("blas"):
            return np.concatenate([self._blend(FeatureCache(batch)) for batch in _split_batches(graphs)])

    def compute_estimates(self, graphs: Graphs) -> Estimates:
        with limit_threads("blas"):
            caches = map(FeatureCache, _split_batches(graphs))
            batches = [(self._blend(cache), *self.domain.locate(cache)) for cache in caches]
        return Estimates(*map(np.concatenate, zip(*batches, strict=True)))

    def tabulate(self, graphs: Graphs, estimates: Estimates | None = None) -> pd.DataFrame:
        """Return a row for each graph: its label if it has one, prediction, uncertainty, nearest graph and domain."""
        outputs, nearest, distance, novelty = estimates or self.compute_estimates(graphs)
        columns: dict[str, object] = {}
        for task, training_labels in zip(self.tasks, self.training_labels.T, strict=True):
            prediction, uncertainty = task.predict(outputs, novelty)
            values = {"label": _find_labels(graphs, task.name), "prediction": prediction, "uncertainty": uncertainty}
            values["nearest_label"] = to_label_column(training_labels)[nearest]
            columns |= {name + f" {task.name}" * (len(self.tasks) > 1): column for name, column in values.items()}
        table = pd.DataFrame(columns | {"nearest_distance": distance, "in_domain": pd.array(novelty <= 1)})
        table.insert(len(columns) - (len(self.tasks) == 1), "nearest", self.training_names[nearest])
        return table

    def _blend(self, cache: FeatureCache) -> np.ndarray:
        outputs = {name: cache.compute(steps).clip(*self.limits) for name, steps in self.members.items()}
        return blend_outputs(outputs, self.weights)

    def __repr__(self) -> str:
        return "\n".join([f"Predictor from {len(self.training_names):,} labeled {self.level}s", *self.summary.lines])


def list_label_names(graphs: Graphs) -> list[str]:
    if graphs.labels is None:
        return []
    count = graphs.labels.reshape(len(graphs), -1).shape[1]
    return list(map(str, graphs.info.get("label_names") or (range(count) if count > 1 else ["label"])))


def _find_labels(graphs: Graphs, name: str) -> pd.api.extensions.ExtensionArray:
    """In new data, the column that the reader took for the label may be another one, which is not shown."""
    if graphs.labels is not None and name in (names := list_label_names(graphs)):
        return to_label_column(graphs.labels.reshape(len(graphs), -1)[:, names.index(name)])
    return to_label_column(graphs.extras.get(name, [None] * len(graphs)))


def _split_batches(graphs: Graphs) -> Iterator[Graphs]:
    batch_size = len(graphs) if isinstance(graphs, Nodes) else BATCH_SIZE  # any selection embeds the whole graph
    return (graphs[rows] for rows in gen_batches(len(graphs), batch_size))
