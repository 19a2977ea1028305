"""The Python interface of the instruments."""

import gc
import threading
import weakref
from dataclasses import replace

import ipywidgets
import numpy as np
import pytest
import torch

import graphcl_lab as lab
from graphcl_core import Augmentation, Compose, GraphCL, Identity, NodeDrop, Subgraph, View
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.widgets import trainer as trainer_module


class CutEdges(Augmentation):
    """Prior: edges are cheap."""

    def apply(self, graphs, rng):
        return View.edit(graphs, drop_edges=rng.random(graphs.num_edges) < self.strength)


class FailingAugmentation(Augmentation):
    def apply(self, graphs, rng):
        raise KeyError("custom failure")


def test_controls_and_python_share_one_state(create_instrument, find_control, small):
    explorer = create_instrument("ViewExplorer", small)
    other = create_instrument("EmbeddingMap", explorer)
    observed = []
    explorer.observe(lambda change: observed.append(change.new), "index")
    find_control(explorer, "Strength").value = 0.5
    find_control(other, "Graph").value = 7
    assert other.views == (NodeDrop(0.5), Subgraph(0.2)) and explorer.index == 7 and observed == [7]
    other.views = ("attr_mask:0.3", Identity())
    assert (find_control(explorer, "View 1").value, find_control(explorer, "Strength").value) == ("Attr mask", 0.3)
    assert explorer.shown[0].masked_nodes.any() and not any(explorer.shown[1].counts.values())


def test_equal_augmentations_give_distinct_views_and_higher_strength_only_adds_edits(create_instrument, small):
    explorer = create_instrument("ViewExplorer", small, views=(NodeDrop(0.3), NodeDrop(0.3)))
    first, second = explorer.shown
    explorer.views = (NodeDrop(0.6), NodeDrop(0.3))
    assert (first.kept_nodes != second.kept_nodes).any()
    assert (explorer.shown[0].kept_nodes <= first.kept_nodes).all()
    assert (explorer.shown[1].kept_nodes == second.kept_nodes).all()


def test_shift_of_a_manual_edit_is_the_standardized_embedding_distance(create_instrument, small):
    explorer = create_instrument("ViewExplorer", small, index=3, removed_nodes=[0, 5]).wait()
    edited = explorer.model.transform(View.edit(small[3], drop_nodes=[0, 5]).graphs)[0]
    std = explorer.embeddings.std(0)
    assert explorer.shift == pytest.approx(np.linalg.norm((edited - explorer.embeddings[3]) / (std + (std == 0))), 1e-3)
    explorer.index = 4
    assert explorer.removed_nodes == () and explorer.shift is None


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("ViewExplorer", {"index": 120}, "from 0 to 119"),
        ("ViewExplorer", {"index": None}, "from 0 to 119"),
        ("ViewExplorer", {"store_revision": 1}, "no setting 'store_revision'"),
        ("ViewExplorer", {"strenght": 1}, "no setting 'strenght'"),
        ("Trainer", {"lr": -1}, "lr must be a number above 0"),
        ("EmbeddingMap", {"selection": [500]}, "indices from 0 to 119"),
        ("EmbeddingMap", {"colour": "mood"}, "label, size, edges"),
        ("LossExplorer", {"temperature": 0}, "above 0"),
        ("PairHeatmap", {"strength": 2}, "from 0 to 1"),
    ],
)
def test_invalid_setting_raises_value_error(create_instrument, small, name, setting, message):
    with pytest.raises(ValueError, match=message):
        create_instrument(name, small, **setting)


@pytest.mark.parametrize("blocking", [False, True])
def test_trainer_matches_the_train_function(create_instrument, small, blocking, tmp_path):
    trainer = create_instrument("Trainer", small, epochs=3, blocking=blocking).train()
    result = lab.train(small, recipe="basic", epochs=3, progress=False, runs=tmp_path / "other_runs")
    np.testing.assert_array_equal(trainer.embeddings, result.embeddings)
    assert (trainer.score, trainer.control_scores, trainer.verdict) == (result.score, result.controls, result.verdict)
    assert trainer.recording.stored.id == result.run.id and trainer.recording.stored.scores[0]["value"] == result.score
    trainer.epoch = 1
    np.testing.assert_array_equal(trainer.embeddings, GraphCL(epochs=1).fit(small).transform(small))


def test_slow_probe_stores_only_the_final_epochs_score(create_instrument, small, monkeypatch):
    def score_slowly(task, model, graphs):
        if len(model.history_) == 2:
            scoring_started.set()
            training_finished.wait(60)
        return Score(float(len(model.history_)), np.zeros(len(task.rows)))

    scoring_started, training_finished = threading.Event(), threading.Event()
    monkeypatch.setattr(trainer_module, "score_model", score_slowly)
    trainer = create_instrument("Trainer", small, epochs=3)
    trainer.observe(lambda change: change.new == "finished" and training_finished.set(), "status")
    trainer.step()
    trainer.wait().step()
    scoring_started.wait(60)
    assert trainer.train().recording.stored.scores[0]["value"] == 3


def test_step_stop_and_reopen(create_instrument, small):
    trainer = create_instrument("Trainer", small, epochs=1000, width=8)
    trainer.step()
    trainer.step()
    assert trainer.wait().status == "paused" and len(trainer.recording.history) == 2
    trainer.stop()
    assert trainer.wait().status == "stopped"
    reopened = create_instrument("Trainer", small, trainer.recording.stored.id).wait()
    assert reopened.width == 8 and reopened.score == trainer.score


def test_play_immediately_after_stop_starts_a_new_run(create_instrument, small):
    trainer = create_instrument("Trainer", small, epochs=1000)
    with trainer.state.lock:
        trainer.play()
        trainer.stop()
        trainer.epochs = 1
        trainer.play()
    assert trainer.wait().status == "finished" and len(trainer.recording.history) == 1


def test_gpu_out_of_memory_is_displayed_and_recoverable(create_instrument, small, monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    trainer = create_instrument("Trainer", small, epochs=1)
    with monkeypatch.context() as patch:
        patch.setattr("graphcl_core.loader.ViewLoader.sample_views", raise_out_of_memory)
        with pytest.raises(RuntimeError, match=r"Out of GPU memory\. Halve the batch size"):
            trainer.train()
    assert "Halve the batch size" in trainer.to_html(include_plotlyjs=False)
    assert trainer.train().status == "finished" and trainer.error is None


def test_trainer_lists_gpus_and_warns_about_an_unusable_one(create_instrument, find_control, small, monkeypatch):
    monkeypatch.setattr("graphcl_lab.widgets.settings_form.list_devices", lambda: {"cpu": "CPU", "cuda:0": "Some GPU"})
    monkeypatch.setattr(trainer_module, "get_gpu_advice", lambda: "pip install another torch")
    trainer = create_instrument("Trainer", small)
    assert "Some GPU (cuda:0)" in find_control(trainer, "Device").options
    assert "pip install another torch" in trainer.to_html(include_plotlyjs=False)


@pytest.mark.parametrize("include_positive", [False, True])
def test_displayed_loss_equals_the_training_loss_of_the_batch(create_instrument, small, include_positive):
    model = GraphCL(epochs=2, temperature=0.5, include_positive=include_positive).fit(small)
    loss = create_instrument("LossExplorer", small, model, batch_size=8).wait()
    terms = loss.terms
    np.testing.assert_array_equal(loss.embeddings, model.transform(small))
    model.method_.train()
    views = (type(small).concat([view.graphs for view in side]) for side in terms.batch.views)
    assert terms.loss == pytest.approx(model.contrast(*views)["loss"].item(), abs=1e-5)
    fractions = terms.denominator_fractions if include_positive else terms.denominator_fractions * (1 - np.eye(8))
    np.testing.assert_allclose(fractions.sum(1), 1, rtol=1e-5)
    labels = small.labels[terms.batch.rows]
    assert (terms.batch.same_class_mask == (labels[:, None] == labels) ^ np.eye(8, dtype=bool)).all()


def test_map_exposes_selection_neighbors_and_projection(create_instrument, small):
    embedding_map = create_instrument("EmbeddingMap", small, GraphCL(epochs=2).fit(small), index=5).wait()
    embedding_map.selection = small.labels == 1
    assert set(embedding_map.selected.labels) == {1}
    scaled = embedding_map.embeddings / (embedding_map.embeddings.std(0) + 1e-12)
    assert embedding_map.neighbours.tolist() == np.linalg.norm(scaled - scaled[5], axis=1).argsort()[1:7].tolist()
    final_projection = embedding_map.projection
    embedding_map.epoch = 0
    assert embedding_map.wait().projection is not final_projection and embedding_map.projection.points.shape == (120, 2)


def test_heatmap_matches_the_sweep_function_and_opens_cells(create_instrument, small):
    heatmap = create_instrument("PairHeatmap", small, epochs=1, seeds=1, augmentations=[CutEdges()])
    table = heatmap.sweep().table
    assert table.equals(lab.sweep(small, epochs=1, seeds=1, augmentations=[CutEdges()], progress=False).table)
    heatmap.cell = ("cut_edges", "identity")
    assert heatmap.views == (Identity(), CutEdges(0.2)) and heatmap.recording.stored.id == heatmap.result.run(1).id
    heatmap.reference, heatmap.probe = "counts", "knn"
    assert heatmap.wait().result.finished and heatmap.result.reference == "counts"
    assert not heatmap.result.table["score"].equals(table["score"])
    assert len(heatmap.sweep("strength").table) == 6


@pytest.mark.parametrize("labels", ["none", "missing", "regression", "multilabel"])
def test_custom_augmentation_works_with_every_label_type(create_instrument, small, labels):
    rng = np.random.default_rng(0)
    values = {
        "none": None,
        "missing": np.where(rng.random(120) < 0.3, None, small.labels.astype(str)),
        "regression": small.sizes + rng.random(120),
        "multilabel": np.where(rng.random((120, 2)) < 0.2, np.nan, rng.integers(2, size=(120, 2))),
    }[labels]
    views = (CutEdges(0.3), Compose(NodeDrop(0.1), CutEdges(0.1)))
    dashboard = create_instrument(
        "Dashboard", replace(small, labels=values, info={}), views=views, epochs=1, selection=[0, 1, 2]
    )
    dashboard.trainer.train()
    page = dashboard.wait().to_html(include_plotlyjs=False)
    assert dashboard.error is None and "edges are cheap" in page and "Faithfulness" in page
    assert (dashboard.trainer.score is None) == ("no labels" in page) == (labels == "none")


def test_augmentation_error_is_displayed_and_recoverable(create_instrument, small):
    dashboard = create_instrument("Dashboard", small).wait()
    dashboard.views = (FailingAugmentation(), Identity())
    assert "KeyError: 'custom failure'" in dashboard.wait().explorer.error
    assert "nodes removed" not in dashboard.explorer.to_html(include_plotlyjs=False)
    dashboard.views = (NodeDrop(), Identity())
    assert dashboard.wait().error is None


def test_changing_graphs_during_training_resets_all_instruments(create_instrument, small, digits):
    dashboard = create_instrument("Dashboard", digits[:300], epochs=10_000, index=250, selection=[299])
    dashboard.trainer.play()
    dashboard.heatmap.start("pairs", GraphCL(epochs=1))
    dashboard.graphs = small
    dashboard.wait(60)
    assert dashboard.status == "idle"
    assert dashboard.recordings == dashboard.selection == dashboard.heatmap.running == ()
    assert len(dashboard.map.projection.points) == 120 and dashboard.heatmap.result.best is None
    assert dashboard.error is None


def test_close_releases_widgets_threads_and_memory(small):
    before = set(ipywidgets.widgets.widget._instances)
    dashboard = lab.Dashboard(small, recipe="basic", method="pca", epochs=10_000)
    dashboard.trainer.step()
    state = weakref.ref(dashboard.wait().state)
    dashboard.close()
    for thread in threading.enumerate():
        if thread.name == "graphcl-executor":
            thread.join(30)
    del dashboard
    gc.collect()
    assert set(ipywidgets.widgets.widget._instances) <= before and state() is None
