from dataclasses import replace

import numpy as np
import pytest

from graphcl_lab.evaluation.metrics import score_outputs
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.targets import read_targets


@pytest.mark.parametrize(
    ("labels", "kind", "metric"),
    [
        (["a", "b", None] * 30, "multiclass", "accuracy"),
        ([0.0, 1.0, np.nan] * 30, "multiclass", "accuracy"),
        ([1] * 10 + [0] * 80, "multiclass", "roc_auc"),
        (list(range(30)) * 6, "multiclass", "accuracy"),
        (list(range(90)), "regression", "r2"),
        ([0.1, 0.5, 0.7] * 30, "regression", "r2"),
        ([[0, 1], [1, np.nan], [np.nan, 0]] * 30, "multilabel", "roc_auc"),
    ],
)
def test_kind_and_metric_are_inferred_from_labels(make_graphs, labels, kind, metric):
    targets = read_targets(make_graphs(labels))
    assert (targets.kind, targets.metric) == (kind, metric)


@pytest.mark.parametrize(
    ("name", "labels", "kind"),
    [
        ("pIC50", [5, 6, 7] * 30, "regression"),
        ("activity", [4, 5, 6, 7, 8] * 20, "regression"),
        ("label", [4, 5, 5, 6, 6, 6, 6, 7, 7, 8] * 10, "regression"),
        ("label", [4, 5, 6, 7, 8] * 20, "multiclass"),
        ("activity", [0, 1, 1, 1, 1, 2, 3] * 20, "multiclass"),
        ("age_group", [1, 2, 3] * 30, "multiclass"),
    ],
)
def test_rounded_measurements_are_regression_targets(make_graphs, name, labels, kind):
    assert read_targets(replace(make_graphs(labels), info={"label_names": [name]})).kind == kind


def test_a_class_and_a_number_are_scored_as_separate_tasks(make_graphs):
    rng = np.random.default_rng(0)
    classes, numbers = rng.choice(list("abc"), 90), rng.normal(size=90)
    labels = np.column_stack([classes.astype(object), numbers])
    graphs = replace(make_graphs(numbers), labels=labels, info={"label_names": ["kind", "size"]})
    protocol = EvaluationProtocol.from_graphs(graphs)
    outputs = [protocol.values[test] * [1, 1, 1, 0] + [0, 0, 0, numbers.mean()] for _, test in protocol.splits]
    score = score_outputs(protocol, outputs)
    assert score.details["tasks"] == {"kind": {"accuracy": 100}, "size": {"r2": pytest.approx(0, abs=1e-9)}}
    assert score.value == pytest.approx(0.5)
