"""Ridge regression with the penalty chosen by validation, from one eigendecomposition."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from graphcl_core.data import compile_kernel
from graphcl_lab.evaluation.splits import Features

RIDGE_PENALTIES = np.logspace(-1, 3, 9)
RELATIVE_PENALTIES = np.logspace(-4, 3, 15)  # in units of the mean squared norm of a centered row
MAX_FUSED_COLUMNS = 4


def normalize_rows(features: Features) -> Features:
    from sklearn.preprocessing import normalize  # it imports scipy.stats, which would delay every sweep by 0.5 s

    return normalize(features)


def compute_mean_and_std(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return column statistics. A column that varies only by rounding error gets an infinite std, so it scales to 0."""
    mean, std = features.mean(0), features.std(0)
    std[std <= 1e-6 * np.abs(mean)] = np.inf
    return mean, std


@dataclass(frozen=True, eq=False)
class LinearModel:
    """`weights` is [features, columns]. With `normalizes_rows`, it applies to rows of unit length."""

    weights: np.ndarray
    intercept: np.ndarray
    normalizes_rows: bool = False
    bounds: np.ndarray | None = None  # [2, features], to which the features are clipped

    def transform(self, features: Features) -> np.ndarray:
        features = features if self.bounds is None else np.clip(features, *self.bounds)
        return (normalize_rows(features) if self.normalizes_rows else features) @ self.weights + self.intercept

    def transform_rows(self, features: Features, rows: np.ndarray) -> np.ndarray:
        """`transform(features[rows])`. For few columns, copying and clipping the rows would take most of the time."""
        if self.bounds is None or self.normalizes_rows or self.weights.shape[1] > MAX_FUSED_COLUMNS:
            return self.transform(features[rows])
        return _multiply_clipped(features, rows, self.bounds, np.ascontiguousarray(self.weights.T)) + self.intercept


@compile_kernel
def _multiply_clipped(features: np.ndarray, rows: np.ndarray, bounds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    outputs, clipped = np.empty((len(rows), len(weights))), np.empty(features.shape[1])
    for index, row in enumerate(rows):
        for k in range(len(clipped)):
            clipped[k] = min(max(features[row, k], bounds[0, k]), bounds[1, k])
        for column in range(len(weights)):
            outputs[index, column] = np.dot(clipped, weights[column])
    return outputs


class _PrincipalAxes:
    """The eigenvalues and components of `train`, centered, with rows of unit length or standardized columns."""

    def __init__(self, train: Features, normalizes_rows: bool = False, scales_columns: bool = True) -> None:
        train = normalize_rows(train) if normalizes_rows else train
        self.normalizes_rows, self.mean = normalizes_rows, np.asarray(train.mean(0)).ravel()
        self.std = np.ones(train.shape[1])
        if not sparse.issparse(train):  # scaling would inflate rare counts
            self.std = compute_mean_and_std(train)[1] if scales_columns and not normalizes_rows else self.std
            train = (train - self.mean) / self.std
        self.train, self.is_dual = train, sparse.issparse(train) or train.shape[0] < train.shape[1]
        if self.is_dual:
            gram = safe_sparse_dot(train, train.T, dense_output=True)
            eigenvalues, axes = np.linalg.eigh(gram - gram.mean(0) - gram.mean(1, keepdims=True) + gram.mean())
            self.eigenvalues, axes = eigenvalues[eigenvalues > 1e-9], axes[:, eigenvalues > 1e-9]
            self.axes, self.components = axes / np.sqrt(self.eigenvalues), axes * np.sqrt(self.eigenvalues)
        else:
            self.eigenvalues, self.axes = np.linalg.eigh(train.T @ train)
            self.components = train @ self.axes

    def build_model(self, weights: np.ndarray, target_mean: np.ndarray) -> LinearModel:
        """Convert `weights` [components, columns] to a model of the unscaled features."""
        weights = self.axes @ weights
        weights = (self.train.T @ (weights - weights.mean(0)) if self.is_dual else weights) / self.std[:, None]
        return LinearModel(weights, target_mean - self.mean @ weights, self.normalizes_rows)


def _fit_ridge_path(
    components: np.ndarray, eigenvalues: np.ndarray, centered: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and the leave-one-out residuals for each of `penalties`."""
    shrinkage = 1 / (eigenvalues + penalties[:, None])
    weights = shrinkage[:, :, None] * (components.T @ centered)
    leverages = 1 / len(centered) + shrinkage @ (components**2).T
    return weights, (centered - components @ weights) / (1 - leverages[:, :, None])


def fit_ridge(train: Features, targets: np.ndarray, clips_features: bool = True) -> LinearModel:
    """Fit a ridge regression, with the penalty chosen by leave-one-out validation on `train`.

    Dense test features are clipped to one standard deviation beyond their training range: a ReLU unit that is almost
    dead in `train` would otherwise give one test graph a huge output. Apart from that, the predictions equal
    `RidgeCV`'s, but scoring is 2.3 to 2.9 times as fast: see docs/benchmarks.md.
    """
    axes, mean = _PrincipalAxes(train), targets.mean(0)
    weights, residuals = _fit_ridge_path(axes.components, axes.eigenvalues, targets - mean, RIDGE_PENALTIES)
    model = axes.build_model(weights[(residuals**2).mean((1, 2)).argmin()], mean)
    if sparse.issparse(train) or not clips_features:
        return model
    margin = np.nan_to_num(axes.std, posinf=0)
    return replace(model, bounds=np.stack([train.min(0) - margin, train.max(0) + margin]))


def fit_unscaled_ridge(train: np.ndarray, targets: np.ndarray, penalties: np.ndarray) -> LinearModel:
    """Equals `RidgeCV(penalties, alpha_per_target=True)`, which multiplies two large matrices for each penalty."""
    axes, mean = _PrincipalAxes(train, scales_columns=False), targets.mean(0)
    best_weights, best_errors = np.zeros((len(axes.eigenvalues), len(mean))), np.full(len(mean), np.inf)
    for penalty in penalties[:, None]:  # one at a time, since the residuals of many targets are large
        (weights,), (residuals,) = _fit_ridge_path(axes.components, axes.eigenvalues, targets - mean, penalty)
        is_better = (errors := (residuals**2).mean(0)) < best_errors
        best_weights[:, is_better], best_errors[is_better] = weights[:, is_better], errors[is_better]
    return axes.build_model(best_weights, mean)


def fit_node_ridge(
    train: Features, targets: np.ndarray, validation: tuple[Features, np.ndarray] | None = None
) -> LinearModel:
    """Fit a ridge regression on L2-normalized rows or on standardized columns, which suit few features.

    The scaling, the penalty and a factor that undoes the shrinkage minimize the squared error on the features and
    targets of `validation` or, without it, the leave-one-out error on `train`.
    """
    mean, candidates = targets.mean(0), []
    for normalizes_rows in (True, False):
        axes = _PrincipalAxes(train, normalizes_rows)
        penalties = RELATIVE_PENALTIES * max(axes.eigenvalues.sum() / len(targets), 1e-9)
        weights, residuals = _fit_ridge_path(axes.components, axes.eigenvalues, targets - mean, penalties)
        if validation is None:
            expected = (targets - mean) * len(targets) / (len(targets) - 1)  # relative to the mean of the other rows
            outputs = expected - residuals
        else:
            path = axes.build_model(np.hstack(list(weights)), np.zeros(1))  # all penalties, side by side
            expected, outputs = validation[1] - mean, np.stack(np.hsplit(path.transform(validation[0]), len(penalties)))
        factors = ((outputs * expected).sum((1, 2)) / np.maximum((outputs**2).sum((1, 2)), 1e-12)).clip(0)
        errors = ((factors[:, None, None] * outputs - expected) ** 2).mean((1, 2))
        best = errors.argmin()
        candidates.append((errors[best], axes.build_model(weights[best] * factors[best], mean)))
    return min(candidates, key=lambda candidate: candidate[0])[1]
