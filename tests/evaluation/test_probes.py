import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from graphcl_core import GraphCL
from graphcl_lab.evaluation import probes, ridge, smo, svm
from graphcl_lab.evaluation.probes import score_features
from graphcl_lab.evaluation.protocol import PROBES, EvaluationProtocol, Probe
from graphcl_lab.execution.jobs import score_model


def sample_gaussian_classes(count):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=count)
    return labels, rng.normal(size=(count, 6)) + np.eye(6)[labels]


def test_linear_probe_matches_scikit_learn_pipeline(make_graphs):
    labels, features = sample_gaussian_classes(400)
    protocol = EvaluationProtocol.from_graphs(make_graphs(labels))
    pipeline = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-1, 3, 9)))
    expected = 100 * cross_val_score(pipeline, features, labels, cv=protocol.splits).mean()
    assert score_features(protocol, features).value == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("row_count", "column_count", "is_sparse"), [(60, 8, False), (20, 50, False), (40, 90, True), (90, 9, True)]
)
def test_ridge_matches_ridge_cv(row_count, column_count, is_sparse):
    rng = np.random.default_rng(row_count)
    train, test = (rng.poisson(0.7, (count, column_count)).astype(float) for count in (row_count, 15))
    targets = train[:, :3] + rng.normal(size=(row_count, 3))
    pipeline = make_pipeline(*[StandardScaler()] * (not is_sparse), RidgeCV(ridge.RIDGE_PENALTIES))
    clipped = test if is_sparse else test.clip(train.min(0) - train.std(0), train.max(0) + train.std(0))
    expected = pipeline.fit(train, targets).predict(clipped)
    train, test = (sparse.csr_matrix(matrix) if is_sparse else matrix for matrix in (train, test))
    np.testing.assert_allclose(probes.predict_ridge(train, targets, test), expected, atol=1e-7)


def test_an_almost_constant_training_column_gives_no_extreme_prediction():
    rng = np.random.default_rng(0)
    train, targets = np.column_stack([rng.normal(size=50), np.eye(50)[0] * 1e-4]), rng.normal(size=(50, 1))
    assert abs(probes.predict_ridge(train, targets, np.array([[0.0, 10.0]]))).max() < abs(targets).max()


@pytest.mark.parametrize("seed", range(5))
def test_smo_matches_libsvm_outside_the_margin_tolerance(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(260, 2 + seed)).round(seed)  # coarse rounding creates duplicates
    y = np.where(points[:200, 0] + rng.normal(size=200) > seed / 4, 1, -1)
    train, test = np.split(rbf_kernel(points, points[:200], gamma=0.2), [200])
    expected = [SVC(C=cost, kernel="precomputed").fit(train, y).decision_function(test) for cost in svm.COSTS]
    actual = smo.compute_margins(train.astype(np.float32), test, y, svm.COSTS)
    np.testing.assert_allclose(actual, expected, atol=0.1)
    assert (np.sign(actual) == np.sign(expected))[np.abs(actual) > svm.MARGIN_TOLERANCE].all()


@pytest.mark.parametrize("class_count", [2, 4])
def test_svm_matches_nested_grid_search(make_graphs, class_count):
    labels, features = sample_gaussian_classes(90)
    labels = labels % 2 + 2 * (features[:, 1] > 0) * (class_count == 4)
    protocol = EvaluationProtocol.from_graphs(make_graphs(labels), "svm")
    search = GridSearchCV(SVC(), {"C": np.logspace(-3, 3, 7)}, cv=5)
    scores = cross_val_score(search, features, labels, cv=protocol.splits)
    expected = 100 * np.average(scores, weights=[len(test) for _, test in protocol.splits])
    assert score_features(protocol, features).value == pytest.approx(expected)


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("kind", ["multiclass", "multilabel", "regression"])
def test_every_probe_learns_every_target_kind(small, probe, kind):
    multilabel = np.where(np.arange(240).reshape(120, 2) % 7, small.labels[:, None] == [0, 1], np.nan)
    labels = {"multiclass": small.labels, "multilabel": multilabel, "regression": small.sizes + 1000.5}[kind]
    graphs = replace(small, labels=labels)
    protocol = EvaluationProtocol.from_graphs(graphs, Probe(probe, finetune_epochs=60))
    model = GraphCL(epochs=3, width=16).fit(graphs)
    embeddings = model.transform(graphs)
    score = score_model(replace(protocol, splits=protocol.splits[:2]), model, graphs)
    assert score.value > (0.4 if kind == "regression" else 80)
    np.testing.assert_array_equal(model.transform(graphs), embeddings)


def test_concurrent_forests_are_deterministic_and_preserve_warning_filters():
    rng = np.random.default_rng(0)
    features, targets = sparse.csr_matrix(rng.poisson(0.3, (60, 40))), rng.normal(size=(60, 1))
    filters = list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        expected, *others = pool.map(
            lambda threads: probes.predict_forest(features, targets, features, threads), (1, 2, 4)
        )
    assert warnings.filters == filters
    np.testing.assert_array_equal(others, [expected, expected])


@pytest.mark.parametrize("threads", [1, 3])
def test_each_column_is_fitted_on_its_labeled_rows(threads):
    rng = np.random.default_rng(0)
    targets = np.where(rng.random((30, 4)) < 0.3, np.nan, rng.normal(size=(30, 4)))
    targets[:, 1], targets[1:, 3] = 2 * targets[:, 0], np.nan
    splits = [np.split(rng.permutation(30), [size]) for size in (20, 1, 15)]
    outputs = probes.predict_splits(probes.predict_mean, sparse.eye(30, format="csr"), targets, splits, threads)
    for (train, test), actual in zip(splits, outputs, strict=True):
        columns = [column[~np.isnan(column)] for column in targets[train].T]
        expected = [column.mean() if len(column) > 1 else 0 for column in columns]
        np.testing.assert_allclose(actual, [expected] * len(test))


@pytest.mark.parametrize("column_count", [1, 6])
def test_skipping_unlabeled_rows_changes_no_labeled_prediction(column_count):
    rng = np.random.default_rng(0)
    features, targets = rng.standard_t(2, (80, 5)), rng.normal(size=(80, column_count + 1))
    targets[rng.random(80) < 0.5, 0] = targets[rng.random(80) < 0.5, 1:] = np.nan
    split = train, test = np.split(rng.permutation(80), [30])
    (actual,) = probes.predict_splits(probes.predict_ridge, features, targets, [split], skips_unlabeled=True)
    for columns in ([0], slice(1, None)):
        is_labeled = ~np.isnan(targets[:, columns][:, 0])
        rows = train[is_labeled[train]]
        expected = probes.predict_ridge(features[rows], targets[rows][:, columns], features[test])
        np.testing.assert_allclose(actual[:, columns], expected * is_labeled[test, None], atol=1e-12)


@pytest.mark.parametrize(("row_count", "column_count"), [(60, 10), (15, 40)])
def test_unscaled_ridge_matches_ridge_cv_with_a_penalty_for_each_target(row_count, column_count):
    rng, penalties = np.random.default_rng(0), np.logspace(-3, 2, 11)
    train, test = rng.normal(size=(2, row_count, column_count)) * rng.random(column_count)
    targets = train[:, :3] + rng.normal(size=(row_count, 3)) * [0.01, 0.5, 10]
    expected = RidgeCV(penalties, alpha_per_target=True).fit(train, targets)
    assert len(set(expected.alpha_)) > 1
    actual = ridge.fit_unscaled_ridge(train, targets, penalties).transform(test)
    np.testing.assert_allclose(actual, expected.predict(test), atol=1e-7)
