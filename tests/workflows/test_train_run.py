from dataclasses import replace

import numpy as np

import graphcl_lab as lab
from graphcl_core import GraphCL
from graphcl_lab.evaluation.statistics import compute_mean_score
from graphcl_lab.workflows.train_run import build_control_sweep, fit_with_progress, format_run_verdict


def test_verdict_reports_a_decreasing_loss_with_a_flat_score(small, monkeypatch):
    model = GraphCL(epochs=2, width=8)
    controls = build_control_sweep(small, model, workers=0).finish(False)
    untrained_scores = controls.get_untrained_scores()
    flat_score = replace(untrained_scores[0], value=compute_mean_score(untrained_scores))  # a gain of exactly 0

    def get_verdict(*losses):
        return format_run_verdict(flat_score, controls, [{"loss": loss} for loss in losses])

    assert get_verdict(2.0, 1.0).startswith("The loss fell, but the score is no better than an untrained encoder's")
    for losses in [(1.0, 2.0), (1.0, 1.0), (1.0,)]:
        assert get_verdict(*losses).startswith("The score is no better than an untrained encoder's")

    def fit_with_decreasing_loss(*arguments):
        run, fitted = fit_with_progress(*arguments)
        fitted.history_[0]["loss"], fitted.history_[-1]["loss"] = 2.0, 1.0
        return run, fitted

    monkeypatch.setattr("graphcl_lab.workflows.train_run.fit_with_progress", fit_with_decreasing_loss)
    monkeypatch.setattr("graphcl_lab.workflows.train_run.score_model", lambda *_: flat_score)
    assert lab.train(small, model, workers=0, progress=False).verdict == get_verdict(2.0, 1.0)


def test_unlabeled_graphs_get_embeddings_without_a_score(small):
    result = lab.train(small.drop_labels(), epochs=1, progress=False)
    assert result.score is None and "no labels" in result.verdict
    np.testing.assert_array_equal(result.embeddings, result.run.model().transform(small))
