from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import r2_score, roc_auc_score

from graphcl_lab.evaluation.metrics import score_outputs
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe

REFERENCE_METRICS = {
    "accuracy": lambda labels, outputs: 100 * np.mean(labels == (outputs > 0.5)),
    "roc_auc": lambda labels, outputs: 100 * roc_auc_score(labels, outputs),
    "r2": r2_score,
}


def score_all_rows(graphs, outputs, metric="auto"):
    rows = np.arange(len(graphs))
    return score_outputs(
        replace(EvaluationProtocol.from_graphs(graphs, Probe(metric=metric)), splits=[(rows, rows)]), [outputs]
    )


@given(seed=st.integers(0, 999))
def test_roc_auc_with_missing_labels_and_ties_matches_scikit_learn(make_graphs, seed):
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random((80, 3)) < [0, 0.3, 0.3], np.nan, rng.integers(2, size=(80, 3)))
    outputs = rng.integers(5, size=(80, 3))
    aucs = [roc_auc_score(y[~np.isnan(y)], output[~np.isnan(y)]) for y, output in zip(labels.T, outputs.T, strict=True)]
    assert score_all_rows(make_graphs(labels), outputs).value == pytest.approx(100 * np.mean(aucs))


@pytest.mark.parametrize("metric", REFERENCE_METRICS)
def test_influence_norm_matches_bootstrap_standard_deviation(make_graphs, metric):
    rng, compute_metric = np.random.default_rng(0), REFERENCE_METRICS[metric]
    labels = rng.normal(size=400) if metric == "r2" else (rng.random(400) < 0.3).astype(int)
    predictions = 0.7 * labels + rng.normal(size=400) / 2
    outputs = predictions[:, None] if metric == "r2" else np.column_stack([1 - predictions, predictions])
    score = score_all_rows(make_graphs(labels), outputs, metric)
    resampled = [compute_metric(labels[rows], predictions[rows]) for rows in rng.integers(400, size=(400, 400))]
    assert score.value == pytest.approx(compute_metric(labels, predictions))
    assert np.linalg.norm(score.influence) == pytest.approx(np.std(resampled), rel=0.12)
