"""The paper's probe: an RBF support vector machine on unscaled embeddings, its C chosen by an inner five-fold search.

The results equal those of `GridSearchCV(SVC(), {"C": ...}, cv=5)`, but distances are computed only once, and libsvm
runs only for the costs that the faster solver in `smo` cannot rule out.
"""

from itertools import combinations

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.svm import SVC, SVR
from sklearn.utils.parallel import Parallel, delayed

from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.smo import compute_margins
from graphcl_lab.evaluation.splits import Features

type Fit = tuple[SVC | SVR, np.ndarray]  # a fitted model and the kernel matrix of its test rows
COSTS = np.logspace(-3, 3, 7)
MARGIN_TOLERANCE = 0.002 * (1 + COSTS[:, None] ** 0.2)  # between two solvers with the same stopping rule
MAX_KERNEL_BYTES = 2**30  # for the kernel matrices of additional threads


class _RbfKernel:
    def __init__(self, features: Features) -> None:
        self.distances, self.feature_count = euclidean_distances(features, squared=True), features.shape[1]
        squares = features**2 if isinstance(features, np.ndarray) else features.multiply(features)
        self.means, self.mean_squares = (np.asarray(matrix.mean(1)).ravel() for matrix in (features, squares))

    def compute_gamma(self, train: np.ndarray) -> float:
        """Return scikit-learn's `gamma="scale"` for the rows `train`."""
        variance = self.mean_squares[train].mean() - self.means[train].mean() ** 2
        return 1 / (self.feature_count * variance) if variance > 0 else 1.0

    def compute_matrix(self, rows: np.ndarray, columns: np.ndarray, gamma: float, dtype: type = float) -> np.ndarray:
        matrix: np.ndarray = np.empty((len(rows), len(columns)), dtype)
        for start in range(0, len(rows), 16):  # blocks that fit in the CPU cache
            block = self.distances[rows[start : start + 16]].take(columns, 1)
            matrix[start : start + 16] = np.exp(np.multiply(block, -gamma, out=block), out=block)
        return matrix

    def fit_libsvm(self, estimator: type, cost: float, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Fit:
        gram, test_kernel = (self.compute_matrix(rows, train, self.compute_gamma(train)) for rows in (train, test))
        return estimator(C=cost, kernel="precomputed").fit(gram, y[train]), test_kernel


def _compute_accuracy_bounds(kernel: _RbfKernel, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return [2, costs]: lower and upper bounds on the accuracy of libsvm's one-vs-one voting."""
    gamma, (min_votes, max_votes) = kernel.compute_gamma(train), np.zeros((2, y.max() + 1, len(COSTS), len(test)))
    for positive, negative in combinations(np.unique(y[train]), 2):
        rows = train[np.isin(y[train], (positive, negative))]
        matrices = kernel.compute_matrix(rows, rows, gamma, np.float32), kernel.compute_matrix(test, rows, gamma)
        margins = compute_margins(*matrices, np.where(y[rows] == positive, 1, -1), COSTS)
        for label, margin in ((positive, margins), (negative, -margins)):
            min_votes[label] += margin > MARGIN_TOLERANCE
            max_votes[label] += margin >= -MARGIN_TOLERANCE
    is_true_class = np.arange(len(min_votes))[:, None, None] == y[test]
    worst, best = np.where(is_true_class, min_votes, max_votes), np.where(is_true_class, max_votes, min_votes)
    return np.array([(votes.argmax(0) == y[test]).mean(1) for votes in (worst, best)])


def _search_cost(kernel: _RbfKernel, y: np.ndarray, train: np.ndarray, test: np.ndarray, estimator: type) -> Fit:
    """Select the cost by cross-validation on `train`, and fit `estimator` (`SVC` or `SVR`) with it."""
    is_stratified = estimator is SVC and np.bincount(y[train]).max() >= 5
    splitter = StratifiedKFold(5) if is_stratified else KFold(min(5, len(train)), shuffle=True, random_state=0)
    folds = [(train[fit], train[valid]) for fit, valid in splitter.split(train, y[train]) if np.ptp(y[train[fit]])]
    bounds = np.tile([[-np.inf], [np.inf]], (len(folds), 1, len(COSTS)))  # on each fold's score at each cost
    for fold, split in enumerate(folds if estimator is SVC else []):
        bounds[fold] = _compute_accuracy_bounds(kernel, y, *split)
    while True:
        lower, upper = bounds.sum(0)
        best = int(upper.argmax())
        if np.where(np.arange(len(COSTS)) == best, lower, upper).argmax() == best:
            return kernel.fit_libsvm(estimator, COSTS[best], y, train, test)
        fold = (bounds[:, 1, best] - bounds[:, 0, best]).argmax()
        model, matrix = kernel.fit_libsvm(estimator, COSTS[best], y, *folds[fold])
        errors = model.predict(matrix) - y[folds[fold][1]]
        bounds[fold, :, best] = np.mean(errors == 0) if estimator is SVC else -np.mean(errors**2)


def predict_svm(protocol: EvaluationProtocol, features: Features, threads: int) -> list[np.ndarray]:
    """Return the predictions for each split. Splits run in threads, since both solvers release the GIL."""
    kernel = _RbfKernel(features)
    parallel = Parallel(min(threads, 1 + MAX_KERNEL_BYTES // kernel.distances.nbytes), prefer="threads")
    return parallel(delayed(_predict_split)(protocol, kernel, *split) for split in protocol.splits)


def _predict_split(protocol: EvaluationProtocol, kernel: _RbfKernel, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    outputs = np.zeros((len(test), protocol.values.shape[1]))
    if protocol.targets.kind == "multiclass":
        model, matrix = _search_cost(kernel, protocol.values.argmax(1), train, test, SVC)
        if protocol.metric == "accuracy":
            outputs[np.arange(len(test)), model.predict(matrix)] = 1
        else:
            margins = model.decision_function(matrix)
            outputs[:, model.classes_] = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        return outputs
    for column, y in enumerate(protocol.values.T):
        if len(np.unique(y[labeled := train[~np.isnan(y[train])]])) < 2:
            continue
        if protocol.targets.kind == "multilabel":
            model, matrix = _search_cost(kernel, (y == 1).astype(int), labeled, test, SVC)
            outputs[:, column] = model.decision_function(matrix)
        else:
            model, matrix = _search_cost(kernel, (y - y[labeled].mean()) / y[labeled].std(), labeled, test, SVR)
            outputs[:, column] = model.predict(matrix) * y[labeled].std() + y[labeled].mean()
    return outputs
