"""Small supervised models on frozen features. Each predicts a matrix of targets from a matrix of features."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np
import torch
from scipy import sparse
from sklearn import config_context

from graphcl_core.runtime import limit_threads
from graphcl_lab.evaluation.forest import predict_forest, predict_joint_forest
from graphcl_lab.evaluation.metrics import Score, score_outputs
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.ridge import compute_mean_and_std, fit_node_ridge, fit_ridge, normalize_rows
from graphcl_lab.evaluation.splits import Features, Split

type Predictor = Callable[[Features, np.ndarray, Features], np.ndarray]  # training features, targets, test features
NEIGHBOR_COUNT = 10
MIN_COSINE_WIDTH = 16  # with fewer features, the norm of a row is much of its information
MIN_VALIDATION_ROWS = 10
MAX_SEPARATE_FORESTS = 3  # binary tasks with more patterns of missing labels share one forest
MAX_THREADS = 8  # more would mostly wait for the GIL


def _standardize_features(train: Features, test: Features) -> tuple[Features, Features]:
    if sparse.issparse(train):  # scaling would inflate rare counts
        return train, test
    mean, std = compute_mean_and_std(train)
    return (train - mean) / std, (test - mean) / std


def _normalize_features(train: Features, test: Features) -> tuple[Features, Features]:
    return normalize_rows(train), normalize_rows(test)


def predict_ridge(train: Features, targets: np.ndarray, test: Features) -> np.ndarray:
    return fit_ridge(train, targets).transform(test)


def predict_node_ridge(
    train: Features, targets: np.ndarray, test: Features, validation: tuple[Features, np.ndarray] | None = None
) -> np.ndarray:
    return fit_node_ridge(train, targets, validation).transform(test)


def predict_knn(train: Features, targets: np.ndarray, test: Features, is_cosine: bool = False) -> np.ndarray:
    """Predict the mean target of the nearest neighbors, weighted by inverse distance."""
    from sklearn.neighbors import KNeighborsRegressor

    train, test = (_normalize_features if is_cosine else _standardize_features)(train, test)
    model = KNeighborsRegressor(min(NEIGHBOR_COUNT, len(targets)), weights="distance", algorithm="brute")
    return model.fit(train, targets).predict(test)


def predict_node_knn(train: Features, targets: np.ndarray, test: Features) -> np.ndarray:
    return predict_knn(train, targets, test, is_cosine=train.shape[1] >= MIN_COSINE_WIDTH)


def get_predictor(protocol: EvaluationProtocol) -> Predictor:
    """The k-NN probe if `protocol` names it, and else the linear one."""
    if protocol.level == "node":
        return predict_node_knn if protocol.probe.name == "knn" else predict_node_ridge
    return predict_knn if protocol.probe.name == "knn" else predict_ridge


def predict_mean(train: Features, targets: np.ndarray, test: Features) -> np.ndarray:
    """Predict the mean of `targets` for every row. For one-hot targets, its argmax is the majority class."""
    return np.tile(targets.mean(0), (test.shape[0], 1))


@contextmanager
def configure_scoring() -> Iterator[None]:
    with limit_threads(), config_context(assume_finite=True, skip_parameter_validation=True):
        yield


def group_columns(targets: np.ndarray) -> list[list[int]]:
    """Group the columns that have at least two labels by their pattern of missing values."""
    groups: dict[bytes, list[int]] = {}
    for column, present in enumerate(~np.isnan(targets).T):
        if present.sum() > 1:
            groups.setdefault(present.tobytes(), []).append(column)
    return list(groups.values())


def predict_splits(
    predictor: Predictor,
    features: Features,
    targets: np.ndarray,
    splits: Sequence[Split],
    threads: int = 1,
    validation: np.ndarray | None = None,
    skips_unlabeled: bool = False,
) -> Iterator[np.ndarray]:
    """Yield the predictions for each split's test rows. Each column is fitted on the training rows that label it.

    Iterate it inside `configure_scoring`. Only the linear probe of node level reads the rows `validation`. With
    `skips_unlabeled`, a test row without a label in a group of columns gets 0 there, which saves time.
    """
    # Only fits on sparse features are slow enough for threads, and k-NN would need a gigabyte for each thread.
    threads = (
        min(threads, MAX_THREADS)
        if sparse.issparse(features) and predictor not in (predict_knn, predict_node_knn)
        else 1
    )
    if predictor is predict_forest:  # one forest at a time, parallel over its trees
        predictor, threads = partial(predict_forest, threads=threads), 1

    is_labeled = np.ascontiguousarray(~np.isnan(targets).T)

    def predict_columns(split: Split, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
        train, test = split
        train = train[is_labeled[columns[0], train]]
        rows = np.flatnonzero(is_labeled[columns].any(0)[test]) if skips_unlabeled else np.arange(len(test))
        if not len(rows):
            return rows, np.zeros(1)
        fit = predictor
        if predictor is predict_node_ridge and validation is not None:
            valid = validation[~np.isnan(targets[np.ix_(validation, columns)]).any(1)]
            if len(valid) >= MIN_VALIDATION_ROWS:
                fit = partial(predict_node_ridge, validation=(features[valid], targets[np.ix_(valid, columns)]))
        with configure_scoring() if threads > 1 else nullcontext():  # a pool thread does not inherit the settings
            inputs = features[train], targets[np.ix_(train, columns)]
            if predictor is predict_ridge:
                return rows, fit_ridge(*inputs).transform_rows(features, test[rows])
            return rows, fit(*inputs, features[test[rows]]).reshape(len(rows), -1)

    column_groups = [group_columns(targets[train]) for train, _ in splits]
    jobs = [(split, columns) for split, groups in zip(splits, column_groups, strict=True) for columns in groups]
    pool = ThreadPoolExecutor(threads)
    try:
        predictions = (pool.map if threads > 1 else map)(lambda job: predict_columns(*job), jobs)
        for (_, test), groups in zip(splits, column_groups, strict=True):
            outputs = np.zeros((len(test), targets.shape[1]), order="F")
            for columns in groups:
                rows, values = next(predictions)
                outputs[np.ix_(rows, columns)] = values
            yield outputs
    finally:
        pool.shutdown(cancel_futures=True)


def score_features(
    protocol: EvaluationProtocol, features: Features, predictor: Predictor | None = None, threads: int | None = None
) -> Score:
    """Score `features`, one row for each of `protocol.rows`, with `predictor` (default: the protocol's probe)."""
    if not np.isfinite(features.data if sparse.issparse(features) else features).all():
        raise ValueError("The embeddings are not finite. Try a lower learning rate.")
    threads = threads or torch.get_num_threads()  # 1 in a sweep's worker
    with configure_scoring():
        if predictor is None and protocol.probe.name == "svm":
            from graphcl_lab.evaluation.svm import predict_svm

            return score_outputs(protocol, predict_svm(protocol, features.astype(float), threads))
        if predictor is None:
            predictor, features = get_predictor(protocol), features.astype(float)
        targets, splits = protocol.values, protocol.splits
        is_multilabel = protocol.targets.kind == "multilabel"
        if predictor is predict_forest and is_multilabel and len(group_columns(targets)) > MAX_SEPARATE_FORESTS:
            predict = partial(predict_joint_forest, threads=threads)
            outputs: Iterator[np.ndarray] = (
                predict(features[train], targets[train], features[test]) for train, test in splits
            )
        else:
            outputs = predict_splits(predictor, features, targets, splits, threads, protocol.validation, is_multilabel)
        return score_outputs(protocol, outputs)
