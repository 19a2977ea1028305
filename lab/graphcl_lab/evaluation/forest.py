"""The random forest of the fingerprint control."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphcl_core.data import compile_kernel
from graphcl_lab.evaluation.splits import Features

MAX_SPLIT_OUTPUTS = 16  # principal components of the tasks; a split's time grows with their number
_FOREST_LOCK = threading.Lock()


@contextmanager
def _guard_warning_filters() -> Iterator[None]:
    """scikit-learn resets the process-wide filters for each tree, and concurrent threads restore the wrong ones."""
    with _FOREST_LOCK, warnings.catch_warnings():
        yield


def _fit_forest(train: Features, targets: np.ndarray, threads: int) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    model = RandomForestRegressor(100, max_features="sqrt", random_state=0, n_jobs=threads)
    return model.fit(train, targets.squeeze()).set_params(n_jobs=1)  # threads would sum the trees in a varying order


@_guard_warning_filters()
def predict_forest(train: Features, targets: np.ndarray, test: Features, threads: int = 1) -> np.ndarray:
    """Predict by a random forest, whose trees are fitted on `threads` threads."""
    return _fit_forest(train, targets, threads).predict(test)


@_guard_warning_filters()
def predict_joint_forest(train: Features, targets: np.ndarray, test: Features, threads: int = 1) -> np.ndarray:
    """Predict binary tasks that lack different labels (NaN) by one forest, where a forest for each takes minutes.

    The trees are split on the tasks' principal components, and their values come from each task's own labels.
    """
    is_labeled = ~np.isnan(targets)
    means = np.nansum(targets, 0) / is_labeled.sum(0).clip(1)
    centered = np.nan_to_num(targets - means)
    left, singular_values, _ = np.linalg.svd(centered / np.sqrt(means * (1 - means)).clip(1e-3), full_matrices=False)
    forest = _fit_forest(train, (left * singular_values)[:, :MAX_SPLIT_OUTPUTS], threads)
    labels, sums = np.stack([centered, is_labeled], 1, dtype=np.float32), np.zeros((test.shape[0], len(means)), "f4")
    for tree, *leaves in zip(forest.estimators_, forest.apply(train).T, forest.apply(test).T, strict=True):
        children = np.column_stack([tree.tree_.children_left, tree.tree_.children_right])
        _add_tree_values(children, labels, *map(np.ascontiguousarray, leaves), sums)
    return means + sums / len(forest.estimators_)


@compile_kernel
def _add_tree_values(
    children: np.ndarray, labels: np.ndarray, train_leaves: np.ndarray, test_leaves: np.ndarray, sums: np.ndarray
) -> None:
    """A node's value is the mean of its labels, with its parent's value as one more. A node may have no label.

    `labels` is [rows, 2, tasks]: the centered label, and whether there is one. A child's index exceeds its parent's.
    """
    totals = np.zeros((len(children), *labels.shape[1:]), labels.dtype)
    for row, leaf in enumerate(train_leaves):
        totals[leaf] += labels[row]
    for node in range(len(children) - 1, -1, -1):
        if children[node, 0] >= 0:
            np.add(totals[children[node, 0]], totals[children[node, 1]], totals[node])
    values = np.zeros((len(children), sums.shape[1]), sums.dtype)
    for node in range(len(children)):
        for child in children[node, : 2 * (children[node, 0] >= 0)]:
            for task in range(sums.shape[1]):
                values[child, task] = (totals[child, 0, task] + values[node, task]) / (totals[child, 1, task] + 1)
    for row, leaf in enumerate(test_leaves):
        for task in range(sums.shape[1]):
            sums[row, task] += values[leaf, task]
