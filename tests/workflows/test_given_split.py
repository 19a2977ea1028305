"""Nothing about the test graphs of a given split may change what is learned or chosen."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs, NodeDrop

SETTINGS = {"epochs": 1, "width": 4, "layers": 1, "backend": "reference", "device": "cpu"}
OPTIONS = SETTINGS | {"workers": 0, "progress": False}
PARTS = np.repeat(np.array(["train", "valid", "test"], object), [24, 8, 8])
IS_TEST = PARTS == "test"


@pytest.fixture(autouse=True)
def use_two_control_seeds(monkeypatch):
    monkeypatch.setattr("graphcl_lab.execution.scheduler.UNTRAINED_SEED_COUNTS", {"linear": 2, "finetune": 2})


def build_graphs(test_scale=1, flip_test_labels=False):
    rng, labels, scale = np.random.default_rng(0), np.arange(40) % 2, np.where(IS_TEST, test_scale, 1)
    return Graphs.from_edges(
        [2] * 40,
        np.arange(80).reshape(-1, 2),
        weights=rng.uniform(1, 2, 40) * scale,
        node_features={"x": rng.normal(np.repeat(labels, 2), 0.1) * np.repeat(scale, 2)},
        labels=labels ^ (IS_TEST & flip_test_labels),
        extras={"split": PARTS},
    )


def test_test_graphs_do_not_reach_the_model_or_the_untrained_control(monkeypatch):
    counts, graphs = [], build_graphs()
    expected = GraphCL(**SETTINGS).fit(graphs[:24]).transform(graphs)
    for name in ("initialize", "fit_batch_norm"):

        def record_count(model, data, *arguments, method=getattr(GraphCL, name)):  # noqa: B008
            counts.append(len(data))
            return method(model, data, *arguments)

        monkeypatch.setattr(GraphCL, name, record_count)
    result = lab.train(graphs, **OPTIONS)
    other = lab.embed(build_graphs(test_scale=100), progress=False, **SETTINGS)
    swept = lab.sweep(graphs, "settings", seeds=1, seed=1, **OPTIONS)
    assert max(counts) == 24 and swept.run(0).was_trained_on(graphs, result.task.holdout)
    np.testing.assert_allclose(result.embeddings, expected, atol=1e-5)
    np.testing.assert_allclose(other.vectors[~IS_TEST], expected[~IS_TEST], atol=1e-5)
    for item in (result, other, swept):
        assert item.to_dict()["pretraining_graphs"] == 24 and "are left out" in repr(item)
    assert lab.embed(graphs, split="random", progress=False, **SETTINGS).run.id != result.run.id


@pytest.mark.parametrize("probe", ["linear", lab.Probe("finetune", finetune_epochs=1)])
def test_predictions_do_not_depend_on_test_labels(probe):
    first, second = (lab.predict(build_graphs(flip_test_labels=flip), probe=probe, **OPTIONS) for flip in (False, True))
    pd.testing.assert_frame_equal(first.table.drop(columns="label"), second.table.drop(columns="label"))
    assert (
        first.score == 100 * (first.table["label"] == first.table["prediction"])[IS_TEST].mean() == 100 - second.score
    )


def test_recommend_chooses_on_validation_labels():
    options = {"augmentations": [NodeDrop()], "strengths": [0.5]} | OPTIONS
    first, second = (lab.recommend(build_graphs(flip_test_labels=flip), 1e4, **options) for flip in (False, True))
    assert first.search.equals(second.search) and "the validation graphs" in first.verdict
    assert first.to_dict()["score"] == 100 - second.to_dict()["score"]


def test_a_result_starts_with_its_label_and_what_was_not_used():
    info = {"label_names": ["plate"], "skipped": [{"row": "g7.graphml", "reason": "corrupt"}]}
    info |= {"notes": ["Ids that differ only in letter case: Ann, ann"], "reading": {"directed": False}}
    result = lab.train(replace(build_graphs(), info=info), **OPTIONS)
    heading = repr(result).partition("Run ")[0]
    assert heading.splitlines() == result.to_dict()["summary"]
    for text in ("label: plate", "Edges: weighted, undirected", "--undirected", "g7.graphml", "Ann", "column split"):
        assert text in heading


def test_inputs_that_the_model_does_not_read_are_named():
    graphs = build_graphs()
    model = GraphCL(**SETTINGS).fit(replace(graphs, edge_weights=None))
    fields = lab.embed(graphs, run=model).to_dict()
    assert fields["ignored_inputs"] == ["edge weights"] and not fields["weighted"]


def test_a_collapse_of_identical_inputs_is_not_attributed_to_training():
    graphs = Graphs.from_edges([2] * 10, np.arange(20).reshape(-1, 2), info={"reading": {"weighted": False}})
    warning = lab.diagnose(graphs, GraphCL(**SETTINGS).fit(graphs)).warning
    assert "only 1 distinct graph" in warning and "--unweighted" in warning and "learning rate" not in warning


def test_the_trainer_and_its_script_leave_out_the_test_graphs():
    graphs = build_graphs()
    trainer = lab.Trainer(graphs, blocking=True, **SETTINGS).train()
    assert trainer.recording.stored.id == lab.train(graphs, **OPTIONS).run.id and "are left out" in trainer.to_html(
        False
    )
    exec(trainer.to_python().partition("\ntrainer = ")[0], namespace := {"graphs": graphs})
    np.testing.assert_allclose(namespace["embeddings"], trainer.embeddings, atol=1e-5)
    trainer.close()
