"""Accuracy, ROC-AUC and R², with the per-graph influence values from which sampling variance is estimated."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcl_core.data import compile_kernel

if TYPE_CHECKING:  # it imports torch, which listing the stored scores does not need
    from graphcl_lab.evaluation.protocol import EvaluationProtocol


@dataclass(frozen=True, eq=False)
class Score:
    """A metric's `value`, and the signed `influence` of each labeled graph on it.

    `influence` sums to zero, and its sum of squares estimates the variance of `value` over samples of graphs.
    """

    value: float
    influence: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)  # additional results, as JSON values


def score_outputs(protocol: EvaluationProtocol, outputs: Iterable[np.ndarray]) -> Score:
    """Score `outputs`, one array [test graphs, columns] for each split. Splits are weighted by their test size."""
    outputs = list(outputs) if protocol.targets.tasks else outputs
    totals, test_counts = np.zeros((2, len(protocol.rows)))
    for (_, test), output in zip(protocol.splits, outputs, strict=True):
        if not np.isfinite(output).all():
            raise ValueError("The probe's predictions are not finite; the embeddings have probably diverged.")
        if protocol.metric == "accuracy":
            totals[test] += 100.0 * (output.argmax(1) == protocol.values[test].argmax(1))
        elif protocol.metric == "roc_auc":
            totals[test] += 100 * _compute_auc_terms(
                protocol.labels_by_column, test, np.ascontiguousarray(output.T, float)
            )
        else:
            totals[test] += _compute_r2_terms(protocol.values[test], output, protocol)
        test_counts[test] += 1
    value = totals.sum() / test_counts.sum()
    influence = (totals - value * test_counts) / test_counts.sum()
    if protocol.metric == "r2":  # the label variance in the denominator of R² is an estimate too
        variance_terms = _compute_r2_terms(protocol.values, np.nanmean(protocol.values, 0), protocol)
        influence -= (1 - value) * variance_terms / len(variance_terms)
    details = {"tasks": _score_tasks(protocol, list(outputs))} if protocol.targets.tasks else {}
    return Score(float(value), influence.astype(np.float32), details)


def _score_tasks(protocol: EvaluationProtocol, outputs: list[np.ndarray]) -> dict[str, dict[str, float]]:
    """Score each of several tasks of different kinds by its own metric, on the test rows that have its label."""
    scores, task_outputs = {}, zip(*map(protocol.targets.split_by_task, outputs), strict=True)
    for (name, task), parts in zip(protocol.targets.tasks.items(), task_outputs, strict=True):
        splits, labeled_outputs = [], []
        for (train, test), output in zip(protocol.splits, parts, strict=True):
            is_labeled = task.is_labeled[protocol.rows[test]]
            if len(np.unique(task.values[protocol.rows[test[is_labeled]]], axis=0)) > 1:
                splits.append((train, test[is_labeled]))
                labeled_outputs.append(output[is_labeled])
        if splits:
            # `_compute_r2_terms` weights rows by the labeled fraction, so unlabeled rows must stay in a regression.
            task_protocol = replace(protocol, targets=task, splits=protocol.splits if task.metric == "r2" else splits)
            score = score_outputs(task_protocol, parts if task.metric == "r2" else labeled_outputs)
            scores[name] = {task.metric: score.value}
    return scores


@compile_kernel
def _compute_auc_terms(labels: np.ndarray, test: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Return DeLong's placement values, scaled so that their mean is the mean ROC-AUC of columns with both classes.

    `labels` is [columns, all rows], with −1 for a missing label, and `output` is [columns, test rows].
    """
    terms, auc_sum, column_count = np.zeros(len(test)), 0.0, 0
    for column in range(len(labels)):
        classes = labels[column][test]
        positive, negative = np.flatnonzero(classes == 1), np.flatnonzero(classes == 0)
        if not (len(positive) and len(negative)):
            continue
        scores = output[column]
        positive = positive[np.argsort(scores[positive])]
        thresholds, negative_placements = scores[positive], np.empty(len(negative))
        steps = np.zeros(len(positive) + 1)  # its cumulative sum counts the negatives below each positive
        for index, row in enumerate(negative):
            below = at_most = np.searchsorted(thresholds, scores[row])
            if below < len(thresholds) and thresholds[below] == scores[row]:  # a tie counts half
                at_most = np.searchsorted(thresholds, scores[row], side="right")
            negative_placements[index] = 1 - (below + at_most) / 2 / len(positive)
            steps[below] += 0.5
            steps[at_most] += 0.5
        auc = negative_placements.mean()
        terms[positive] += (steps.cumsum()[:-1] / len(negative) - auc) * len(test) / len(positive)
        terms[negative] += (negative_placements - auc) * len(test) / len(negative)
        auc_sum, column_count = auc_sum + auc, column_count + 1
    return (terms + auc_sum) / column_count


def _compute_r2_terms(targets: np.ndarray, output: np.ndarray, protocol: EvaluationProtocol) -> np.ndarray:
    """Return per-graph R² terms. They use the variance of all targets, since that of a small fold is noisy.

    The one-hot columns of a task share their total variance, which makes its R² the Brier skill score.
    """
    variances, task_count = np.nanvar(protocol.values, 0), len(protocol.targets.tasks) or targets.shape[1]
    if protocol.targets.tasks:
        parts = protocol.targets.split_by_task(variances[None])
        variances = np.concatenate([np.full(part.size, part.sum()) for part in parts])
    errors = (targets - output) ** 2 / variances / (~np.isnan(protocol.values)).mean(0)
    return 1 - np.nansum(errors, 1) / task_count
