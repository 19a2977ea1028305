"""Converts outputs to the predictions of each label column, with an uncertainty that is calibrated on held-out rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from graphcl_lab.evaluation.targets import Targets

INTERVAL_COVERAGE = 0.9
OFFSETS = (0.1, 0.3, 1.0, 3.0)
MIN_OUTPUT = 0.01  # for its logarithm


@dataclass(frozen=True, eq=False)
class NumberTask:
    """Split conformal intervals. Their half-width is `scale` × (novelty + `offset`) within the domain."""

    name: str
    columns: list[int]  # of the outputs
    scale: float = np.nan
    offset: float = 1.0

    def calibrate(self, outputs: np.ndarray, targets: np.ndarray, novelty: np.ndarray) -> NumberTask:
        """Choose the `offset` with the least quantile loss, and the `scale` that gives INTERVAL_COVERAGE."""
        errors = np.abs(outputs[:, self.columns[0]] - targets[:, self.columns[0]])
        errors, novelty = errors[~np.isnan(errors)], novelty[~np.isnan(errors)]
        if not len(errors):
            return self
        rank, options = min(math.ceil(INTERVAL_COVERAGE * (len(errors) + 1)), len(errors)), []
        for offset in OFFSETS:
            widths = _compute_relative_widths(novelty, offset)
            scale = float(np.sort(errors / widths)[rank - 1])
            loss = (errors - scale * widths).clip(0).sum() + (1 - INTERVAL_COVERAGE) * scale * widths.sum()
            options.append((loss, scale, offset))
        _, scale, offset = min(options)
        return replace(self, scale=scale, offset=offset)

    def predict(self, outputs: np.ndarray, novelty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, and the half-widths of their intervals."""
        return outputs[:, self.columns[0]], self.scale * _compute_relative_widths(novelty, self.offset)


def _compute_relative_widths(novelty: np.ndarray, offset: float) -> np.ndarray:
    """Outside the domain no held-out errors show the trend, so the width is proportional to novelty."""
    return (np.minimum(novelty, 1) + offset) * np.maximum(novelty, 1)


@dataclass(frozen=True, eq=False)
class ClassTask:
    """A monotonic map from outputs to logits, which keeps the order of the classes and shrinks with novelty.

    `columns` has one output for each of `classes`, or for a binary task only that of the second class.
    """

    name: str
    columns: list[int]
    classes: list[object]
    parameters: tuple[float, ...] = (0.0, 0.0, 0.0)  # the factors of output, of its logarithm, and of squared novelty

    def calibrate(self, outputs: np.ndarray, targets: np.ndarray, novelty: np.ndarray) -> ClassTask:
        rows = ~np.isnan(targets[:, self.columns[0]])
        if len(self.classes) < 2 or not rows.any():
            return self
        outputs, novelty = self.select_classes(outputs)[rows], novelty[rows]
        # Platt's label smoothing, so that few labels cannot give a probability of 1.
        smoothed = (self.select_classes(targets)[rows] * rows.sum() + 1) / (rows.sum() + len(self.classes))

        def compute_loss(parameters: tuple[float, ...]) -> float:
            return -float((smoothed * log_softmax(_compute_logits(outputs, novelty, parameters), 1)).sum(1).mean())

        solution = minimize(compute_loss, (1, 0.5, 0), bounds=[(0, 100), (0, 20), (0, 10)]).x
        return replace(self, parameters=tuple(solution.tolist()))

    def compute_probabilities(self, outputs: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """Return [rows, classes]. Outside the domain they approach the uniform distribution."""
        logits = _compute_logits(self.select_classes(outputs), novelty, self.parameters)
        return softmax(logits / np.maximum(novelty, 1)[:, None] ** 2, axis=1)

    def predict(self, outputs: np.ndarray, novelty: np.ndarray) -> tuple[pd.Index, np.ndarray]:
        """Return the classes, and the probability that each is wrong."""
        if len(self.classes) < 2:  # only one value of this label was observed
            return pd.Index([None] * len(outputs)), np.full(len(outputs), np.nan)
        classes = pd.Index(to_label_column(self.classes))[self.select_classes(outputs).argmax(1)]
        return classes, 1 - self.compute_probabilities(outputs, novelty).max(1)

    def select_classes(self, array: np.ndarray) -> np.ndarray:
        selected = array[:, self.columns]
        return selected if len(self.columns) > 1 else np.column_stack([1 - selected, selected])


type Task = NumberTask | ClassTask


def _compute_logits(outputs: np.ndarray, novelty: np.ndarray, parameters: tuple[float, ...]) -> np.ndarray:
    linear, logarithmic, decay = parameters
    clipped = outputs.clip(0, 1)  # a linear model's extrapolation is no evidence
    return (linear * clipped + logarithmic * np.log(clipped + MIN_OUTPUT)) / (1 + decay * novelty[:, None] ** 2)


def to_label_column(labels: np.ndarray | list[object]) -> pd.api.extensions.ExtensionArray:
    """Missing values turn integer labels into floats; a nullable dtype restores them."""
    return pd.Series(labels).infer_objects().convert_dtypes().array


def list_tasks(labels: np.ndarray, names: list[str], targets: Targets) -> list[Task]:
    """Return an uncalibrated task for each column of `labels` [rows, tasks]."""
    indices = np.arange(len(targets.columns))[None]
    if targets.tasks:
        parts = list(zip(targets.tasks.values(), targets.split_by_task(indices), strict=True))
    else:
        parts = [(targets, columns) for columns in np.hsplit(indices, labels.shape[1])]
    return [
        NumberTask(name, columns[0].tolist())
        if task.kind == "regression"
        else ClassTask(name, columns[0].tolist(), pd.factorize(to_label_column(values), sort=True)[1].tolist())
        for name, values, (task, columns) in zip(names, labels.T, parts, strict=True)
    ]
