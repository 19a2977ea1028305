"""Converts labels to a target matrix, and selects the metric for them."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import is_category_name
from graphcl_lab.data.node_items import get_level

METRICS = ("accuracy", "roc_auc", "r2")
MAX_INTEGER_CLASSES = 20
MIN_SCALE_LENGTH = 4
QUANTITY_NAME_PATTERN = re.compile(
    r"(?<![a-z])(p?[ie]c50|p?k[id]|pka|pchembl|p?mic|log[a-z]*|age|count|years?|days?|percent|energy|mass)(?![a-z])"
)


class InsufficientLabelsError(ValueError):
    """No score can be computed from the labels. Training and embedding still work."""


@dataclass(frozen=True)
class Targets:
    """`values` is [graphs, columns], with NaN for missing labels.

    `kind` is "multiclass" (one-hot columns), "multilabel" (0 or 1) or "regression". Labels of different kinds are
    separate `tasks`. Their columns are concatenated and fitted as a regression, and each task has equal weight in R².
    """

    kind: str
    metric: str
    values: np.ndarray
    columns: list[str]
    tasks: dict[str, Targets] = field(default_factory=dict)

    @property
    def is_labeled(self) -> np.ndarray:
        return ~np.isnan(self.values).all(1)

    def split_by_task(self, array: np.ndarray) -> list[np.ndarray]:
        """Split the columns of `array` among `tasks`."""
        return np.split(array, np.cumsum([len(task.columns) for task in self.tasks.values()])[:-1], axis=1)

    def compute_strata(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's stratum: its class, its quintile, or whether any task has the minority value."""
        values = self.values[rows]
        if classifications := [task for task in self.tasks.values() if task.kind == "multiclass"]:
            return classifications[0].compute_strata(rows)
        if self.kind == "multiclass":
            return values.argmax(1)
        if self.kind == "multilabel":
            return (values == values.dtype.type(np.nanmean(values) < 0.5)).any(1).astype(int)
        return np.nan_to_num(values[:, 0]).argsort(kind="stable").argsort() * 5 // len(rows)

    def count_labels(self, rows: np.ndarray) -> np.ndarray:
        """Count the labels in `rows`: of each class, of each task's minority class, or of each regression column."""
        values = self.values[rows]
        if self.kind == "regression":
            return (~np.isnan(values)).sum(0)
        positives = (values == 1).sum(0)
        return positives if self.kind == "multiclass" else np.minimum(positives, (values == 0).sum(0))

    def count_limiting_labels(self, rows: np.ndarray) -> float:
        """Return the label count that limits learning: that of the rarest class, or of the median column."""
        return float(self.count_labels(rows).min() if self.kind == "multiclass" else np.median(self.count_labels(rows)))


def has_labels(graphs: Graphs) -> bool:
    return graphs.labels is not None and not pd.isna(graphs.labels).all()


def read_targets(graphs: Graphs, metric: str = "auto") -> Targets:
    if graphs.labels is None or not has_labels(graphs):
        advice = graphs.info.get("label_problem", "You can still train and embed them.")
        raise InsufficientLabelsError(f"These {get_level(graphs)}s have no labels, so nothing can be scored. {advice}")
    table = pd.DataFrame(graphs.labels.reshape(len(graphs), -1)).infer_objects()
    names = [str(name) for name in graphs.info.get("label_names") or table.columns]
    is_numeric = all(map(pd.api.types.is_numeric_dtype, table.dtypes))
    if metric == "r2" and not is_numeric:
        raise ValueError("The metric r2 requires numeric labels. Use accuracy or roc_auc.")
    if table.shape[1] > 1 and table.nunique().max() <= 2 and metric != "r2":
        if metric == "accuracy":
            raise ValueError("Several binary tasks are scored by roc_auc, not by accuracy.")
        codes = np.column_stack([pd.factorize(table[column], sort=True)[0] for column in table])
        return Targets("multilabel", "roc_auc", np.where(codes < 0, np.nan, codes), names)
    if table.shape[1] == 1:
        return _read_task(table[0], names[0], graphs, metric)
    if metric not in ("auto", "r2"):
        raise ValueError(f"The metric {metric} requires one column of classes, or binary tasks. Omit it.")
    tasks = {name: _read_task(table[index], name, graphs, metric) for index, name in enumerate(names)}
    values = np.column_stack([task.values for task in tasks.values()])
    if all(task.kind == "regression" for task in tasks.values()):
        return Targets("regression", "r2", values, names)
    columns = [f"{name}: {column}" if column != name else name for name in tasks for column in tasks[name].columns]
    return Targets("regression", "r2", values, columns, tasks)


def _read_task(labels: pd.Series, name: str, graphs: Graphs, metric: str) -> Targets:
    is_numeric = pd.api.types.is_numeric_dtype(labels)
    if metric == "r2" or (is_numeric and _is_regression(labels.dropna(), name, graphs, metric)):
        if metric not in ("auto", "r2"):
            raise ValueError("These labels are not one column of classes: use numeric labels with r2, or binary tasks.")
        values = labels.to_numpy(float)[:, None]
        if np.isinf(values).any() or labels.nunique() < 2:
            raise InsufficientLabelsError("Numeric labels must be finite and must differ between graphs.")
        return Targets("regression", "r2", values, [name])
    codes, classes = pd.factorize(labels, sort=True)
    counts = np.bincount(codes[codes >= 0])
    if len(classes) < 2 or counts.max() < 2 or len(classes) > 1000:
        raise InsufficientLabelsError(f"No probe can learn {len(classes):,} classes from {counts.sum():,} labels.")
    if metric == "auto":
        is_imbalanced = counts.max() > 0.75 * counts.sum() or counts.max() > 10 * counts.min()
        metric = "roc_auc" if is_imbalanced else "accuracy"
    names = [f"{name:g}" if isinstance(name, float) else str(name) for name in classes]
    one_hot = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(classes)))
    return Targets("multiclass", metric, one_hot, names)


def _is_regression(labels: pd.Series, name: str, graphs: Graphs, metric: str) -> bool:
    """Integer `labels` are classes unless their `name` or their distribution is that of a rounded quantity."""
    counts = labels.value_counts()
    if len(counts) > 2 and (labels.astype(float) % 1).any():
        return True
    if metric != "auto" or "label_kind" in graphs.info:
        return metric == "auto" and graphs.info["label_kind"] == "regression"
    if len(counts) < 3:
        return False
    if QUANTITY_NAME_PATTERN.search(name.lower()) and not is_category_name(name):
        return True
    is_uneven = counts.min() < 5 or counts.max() > 3 * counts.min()
    if len(counts) > MAX_INTEGER_CLASSES:
        return bool(is_uneven)
    # Class codes start at 0 or 1. A scale that starts elsewhere, and has few gaps, is a rounded measurement.
    low, high = counts.index.min(), counts.index.max()
    is_scale = len(counts) >= MIN_SCALE_LENGTH and low not in (-1, 0, 1) and high - low < 1.5 * len(counts)
    is_generic_name = name.isdigit() or is_category_name(name)
    return bool(is_scale and (is_uneven or not is_generic_name))
