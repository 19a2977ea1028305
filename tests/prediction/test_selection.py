from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from graphcl_lab.evaluation.ridge import fit_ridge
from graphcl_lab.prediction import learners, selection
from graphcl_lab.prediction.candidates import Candidate
from graphcl_lab.prediction.steps import FeatureCache, Projection

FOLDS = np.arange(100) % 5
FEATURES = np.random.default_rng(0).normal(size=(100, 24))
RIDGE = partial(learners.fit_by_column, fit_ridge)
CANDIDATES = {f"column {index}": Candidate((Projection(np.eye(24)[:, [index]]),), RIDGE) for index in range(3)}


def cross_validate(targets, candidates=CANDIDATES, thread_count=1):
    runner = selection.JobRunner(thread_count)
    return selection.cross_validate(candidates, FeatureCache(FEATURES), targets, [[0]], FOLDS, True, runner)


@pytest.mark.parametrize("fold", range(5))
def test_labels_of_a_fold_change_neither_its_weights_nor_its_predictions(fold):
    targets, names = FEATURES[:, [0]] + FEATURES[:, [5]], list(CANDIDATES)
    changed = np.where(FOLDS[:, None] == fold, 100 * FEATURES[:, [1]], targets)
    first, second = cross_validate(targets), cross_validate(changed, thread_count=2)
    np.testing.assert_equal(first.choose_weights(names, fold), second.choose_weights(names, fold))
    is_equal = first.predict_held_out(names) == second.predict_held_out(names)
    np.testing.assert_array_equal(is_equal[:, 0], fold == FOLDS)
    other_weights = [nested.choose_weights(names, (fold + 1) % 5)["column 0"] for nested in (first, second)]
    assert not np.allclose(*other_weights, atol=0.01)


def test_inner_outputs_equal_a_naive_nested_loop():
    targets = FEATURES[:, [0]] + FEATURES[:, [5]]
    actual = cross_validate(targets).inner["column 0"]
    for outer, inner in np.argwhere(~np.eye(5, dtype=bool)):
        train, test = ~np.isin(FOLDS, (outer, inner)), inner == FOLDS
        expected = fit_ridge(FEATURES[train, :1], targets[train]).transform(FEATURES[test, :1])
        np.testing.assert_allclose(actual[outer, test], expected, atol=1e-5)


def test_nested_choice_does_not_profit_from_a_candidate_that_is_right_only_on_the_scored_fold():
    targets, noise = FEATURES[:, [0]], FEATURES[:, [1]]
    outputs = {str(fold): np.where(FOLDS[:, None] == fold, targets, 10 + noise) for fold in range(5)}
    inner = {name: np.stack([values] * 5) for name, values in outputs.items()}
    nested = selection.NestedOutputs(targets, [[0]], FOLDS, outputs, inner)
    np.testing.assert_allclose(nested.predict_held_out(list(outputs)), 10 + noise)


@given(st.integers(0, 1000), st.integers(1, 5))
def test_weights_minimize_the_penalized_error_on_the_simplex(seed, count):
    rng = np.random.default_rng(seed)
    targets = rng.uniform(0, 100, (40, 1))
    errors = rng.normal(size=(count, 40)) * rng.uniform(0.5, 2, (count, 1)) + rng.normal(size=40)
    covariance = errors @ errors.T / (errors**2).sum(1).min() + selection.SHRINKAGE / 40 * np.eye(count)
    options = {"bounds": [(0, 1)] * count, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}, "tol": 1e-12}
    expected = minimize(lambda w: w @ covariance @ w, np.ones(count) / count, **options).x
    expected[expected < selection.MIN_WEIGHT] = 0
    weights = selection.fit_weights(dict(enumerate(targets + errors[:, :, None])), targets, [[0]])
    actual = [weights.get(index, [0])[0] for index in range(count)]
    np.testing.assert_allclose(actual, expected / expected.sum(), atol=1e-4)


def test_each_column_group_gets_weights_of_its_own():
    targets = FEATURES[:, :2]
    weights = selection.fit_weights({"a": targets * [1, 0], "b": targets * [0, 1]}, targets, [[0], [1]])
    np.testing.assert_equal(weights, {"a": np.array([1, 0]), "b": np.array([0, 1])})
