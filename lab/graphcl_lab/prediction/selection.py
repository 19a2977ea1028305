"""Nested cross-validation: inner folds choose the weights of a blend, and outer folds score that choice."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import nnls

from graphcl_core.runtime import limit_threads
from graphcl_lab.data.progress import ProgressBar
from graphcl_lab.evaluation.probes import configure_scoring
from graphcl_lab.prediction.candidates import Candidate
from graphcl_lab.prediction.steps import FeatureCache

type Outputs = Mapping[str, np.ndarray]  # [rows, columns] of each candidate
type Weights = dict[str, np.ndarray]  # [columns] of each candidate in a blend
type ColumnGroups = list[list[int]]  # the columns of a group share their weights
MAX_INNER_ROWS = 5000  # that an inner fold trains on
MIN_WEIGHT = 0.05  # a candidate with less is not worth computing for new data
SHRINKAGE = 20  # the penalty on squared weights, in squared errors of one row
EXTRAPOLATION_MARGIN = 0.5  # of the labels' range


def compute_output_limits(targets: np.ndarray) -> np.ndarray:
    """Return [2, columns]: the bounds of a candidate's outputs, since a linear model has none."""
    low, high = np.nan_to_num([np.fmin.reduce(targets), np.fmax.reduce(targets)])
    return np.stack([low - EXTRAPOLATION_MARGIN * (high - low), high + EXTRAPOLATION_MARGIN * (high - low)])


def blend_outputs(outputs: Outputs, weights: Weights, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    return np.sum([weight * outputs[name][rows] for name, weight in weights.items()], axis=0)


def fit_weights(outputs: Outputs, targets: np.ndarray, column_groups: ColumnGroups) -> Weights:
    """Return a convex combination of the held-out `outputs` for each group of columns, largest weight first."""
    stacked = np.stack(list(outputs.values()))
    weights = np.zeros((len(outputs), targets.shape[1]))
    for columns in column_groups:
        is_labeled = ~np.isnan(targets[:, columns])
        errors = (stacked[:, :, columns] - targets[:, columns])[:, is_labeled]
        weights[:, columns] = _minimize_squared_error(errors, int(is_labeled.any(1).sum()))[:, None]
    names, order = list(outputs), np.argsort(-weights.sum(1), kind="stable")
    return {names[index]: weights[index] for index in order if weights[index].any()}


def _minimize_squared_error(errors: np.ndarray, row_count: int) -> np.ndarray:
    """With few rows, the penalty SHRINKAGE spreads the weight over the candidates whose `errors` are similar."""
    covariance = errors @ errors.T
    covariance /= max(covariance.diagonal().min(), 1e-9 * covariance.max()) or 1
    factor = np.linalg.cholesky(covariance + SHRINKAGE / max(row_count, 1) * np.eye(len(errors)))
    # Minimizing w'Cw over the simplex is minimizing v'Cv - 2 Σ v over v ≥ 0, and normalizing v.
    weights = nnls(factor.T, np.linalg.solve(factor, np.ones(len(errors))))[0]
    weights[weights < min(MIN_WEIGHT * weights.sum(), weights.max())] = 0
    return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class NestedOutputs:
    """The held-out outputs of each candidate. `folds` gives each row's fold, or -1 if it is not in the sample of a
    large set. Such a row is never trained on or scored, and the models of fold 0 predict it.

    `outer[name]` is [rows, columns], from models that did not train on the row's fold. `inner[name][fold]` is the
    same from models that did not train on `fold` either.
    """

    targets: np.ndarray
    column_groups: ColumnGroups
    folds: np.ndarray
    outer: dict[str, np.ndarray]
    inner: dict[str, np.ndarray]

    def choose_weights(self, names: Sequence[str], fold: int) -> Weights:
        """Return the blend of `names` for `fold`, without reading its labels."""
        rows = (self.folds != fold) & (self.folds >= 0)
        return fit_weights(
            {name: self.inner[name][fold][rows] for name in names}, self.targets[rows], self.column_groups
        )

    def predict_held_out(self, names: Sequence[str]) -> np.ndarray:
        """Return each row's output from the blend of `names` that was chosen and trained without its fold."""
        outputs = np.zeros_like(self.targets)
        for fold in range(self.folds.max() + 1):
            rows = self.folds.clip(0) == fold
            outputs[rows] = blend_outputs(self.outer, self.choose_weights(names, fold), rows)
        return outputs


def cross_validate(
    candidates: Mapping[str, Candidate],
    cache: FeatureCache,
    targets: np.ndarray,
    column_groups: ColumnGroups,
    folds: np.ndarray,
    is_nested: bool,
    runner: JobRunner,
) -> NestedOutputs:
    """The inner folds are the other outer folds, so they keep their groups, and one fit serves two of them."""
    fold_count, features = folds.max() + 1, {name: cache.compute(item.steps) for name, item in candidates.items()}
    outer = {name: np.zeros_like(targets) for name in candidates}
    inner = {name: np.zeros((fold_count, *targets.shape), np.float32) for name in candidates if is_nested}

    def predict_folds(name: str, held_out: tuple[int, ...]) -> None:
        is_test, candidate = np.isin(folds.clip(0) if len(held_out) == 1 else folds, held_out), candidates[name]
        train, test, fit = np.flatnonzero(~is_test & (folds >= 0)), np.flatnonzero(is_test), candidate.fit
        if len(held_out) > 1:
            train = np.sort(np.random.default_rng(0).permutation(train)[:MAX_INNER_ROWS])
            fit = candidate.inner_fit or fit
        if len(train) < 2:
            return
        outputs = fit(features[name][train], targets[train]).transform(features[name][test])
        if not np.isfinite(outputs).all():
            raise ValueError(f"The predictions of the model {name} are not finite. Try a lower --lr.")
        outputs = outputs.clip(*compute_output_limits(targets[train]))
        if len(held_out) == 1:
            outer[name][test] = outputs
        else:  # the rows of each fold validate the choice for the other
            inner[name][sum(held_out) - folds[test], test] = outputs

    held_out_sets = [item for size in range(1, 2 + is_nested) for item in combinations(range(fold_count), size)]
    runner.run(predict_folds, [(name, held_out) for held_out in held_out_sets for name in candidates])
    return NestedOutputs(targets, column_groups, folds, outer, inner)


@dataclass(frozen=True)
class JobRunner:
    """Runs fits on threads. Each fit uses one, so that no result depends on `thread_count`."""

    thread_count: int = 1
    progress: bool = False

    def run[Result](self, function: Callable[..., Result], jobs: Iterable[tuple[object, ...]]) -> list[Result]:
        def run_job(job: tuple[object, ...]) -> Result:
            with configure_scoring():  # a pool thread does not inherit its caller's settings
                return function(*job)

        jobs, pool = list(jobs), ThreadPoolExecutor(self.thread_count)
        # scikit-learn resets the process-wide warning filters, and concurrent threads restore the wrong ones.
        with warnings.catch_warnings(), limit_threads():
            try:
                results = (pool.map if self.thread_count > 1 else map)(run_job, jobs)
                return list(ProgressBar(self.progress, iterable=results, total=len(jobs), unit="fit", delay=1))
            finally:
                pool.shutdown(cancel_futures=True)
