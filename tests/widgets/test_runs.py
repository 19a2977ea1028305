"""Runs in the instruments: their labels, table, curves, downloads and exports, and their survival of a reload."""

import json
import os
import time
from dataclasses import replace
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_core import Estimator, GraphCL, NodeDrop, Subgraph
from graphcl_lab.execution import scheduler
from graphcl_lab.widgets import notebook_cells
from graphcl_lab.widgets.components import DownloadButton
from graphcl_lab.widgets.run_labels import get_run_options
from graphcl_lab.widgets.state import MAX_RECORDINGS

TINY = {"width": 8, "layers": 1, "epochs": 2}


@pytest.fixture(autouse=True)
def use_few_control_seeds(monkeypatch):
    monkeypatch.setitem(scheduler.UNTRAINED_SEED_COUNTS, "linear", 2)


@pytest.fixture
def unlabelled(small):
    """Nothing is scored on these, which is most of the cost of a tiny run."""
    return small[:24].drop_labels()


@pytest.fixture
def karate_path(tmp_path):
    nx.write_graphml(nx.karate_club_graph(), path := tmp_path / "karate.graphml")
    return path


def pick(trainer, value):
    trainer.run_table.table._handle_custom_msg({"event": "pick", "value": value}, [])
    trainer.wait()


def run_script(script, name, **namespace):
    exec(script, namespace)
    for instrument in {namespace[name], namespace.get("trainer", namespace[name])}:
        instrument.close()
    return namespace[name]


def test_labels_and_table_give_the_differing_settings_and_the_score(create_instrument, small):
    trainer = create_instrument("Trainer", small, GraphCL(**TINY)).train()
    first_score, trainer.lr = trainer.score, 0.001
    trainer.train().wait()
    assert list(get_run_options(trainer.state)) == [
        f"Run 1: learning rate 0.01 · {first_score:.1f}%",
        f"Run 2: learning rate 0.001 · {trainer.score:.1f}%",
    ]
    page = trainer.to_html(include_plotlyjs=False)
    assert f"<b>{trainer.score:.1f}%</b>Run 2 at epoch 2" in page
    assert "sort:lr" in page and "sort:width" not in page

    reopened = create_instrument("Trainer", small).wait()
    for expected in ([0.001, 0.01], [0.01, 0.001]):
        pick(reopened, "sort:lr")
        assert [row.settings["lr"] for row in reopened.run_table.rows] == expected
    first, second = reopened.run_table.rows
    assert (first.score, second.score) == (first_score, trainer.score)
    pick(reopened, f"open:{second.key}")
    pick(reopened, f"overlay:{first.key}")
    assert reopened.lr == 0.001 and [run.settings.lr for run in reopened.overlaid] == [0.001, 0.01]
    pick(reopened, "delete:Run 1")
    assert second.stored.directory.exists()  # until it is confirmed
    pick(reopened, "confirm:Run 1")
    assert list(lab.RunStore().table()["run"]) == [first.key] == [row.stored.id for row in reopened.run_table.rows]
    assert reopened.recording.stored.id == first.key and reopened.error is None


def test_verdict_does_not_report_a_gain_for_a_curve_that_fell(create_instrument, small):
    trainer = create_instrument("Trainer", small, GraphCL(**TINY, seed=40)).train()
    key, frames, untrained = trainer.state.protocol.key, trainer.recording.frames, trainer.control_scores["untrained"]
    for frame, gain in ((frames[0], 2.6), (frames[-1], 1.5)):
        frame.scores[key] = replace(frame.scores[key], value=untrained + gain)
    assert f"did not raise the score, which went from {untrained + 2.6:.1f} to {untrained + 1.5:.1f}" in trainer.verdict


def test_exports_describe_the_run_that_the_trainer_shows(create_instrument, unlabelled):
    trainer = create_instrument("Trainer", unlabelled, GraphCL(**TINY | {"epochs": 3}, lr=0.02)).train()
    expected = trainer.embeddings
    trainer.state.update(epoch=1, lr=0.777, epochs=55, views=("attr_mask:0.9", "identity"))
    page, script = trainer.wait().to_html(include_plotlyjs=False), trainer.to_python()
    assert "<b>0.02</b>" in page and not any(text in page + script for text in ("0.777", "<b>55<", "Attr mask"))
    np.testing.assert_array_equal(run_script(script, "trainer", graphs=unlabelled).embeddings, expected)


@pytest.mark.parametrize(("class_name", "name"), [("EmbeddingMap", "embedding_map"), ("Dashboard", "dashboard")])
def test_export_of_an_earlier_epoch_keeps_the_schedule(create_instrument, unlabelled, class_name, name):
    trainer = create_instrument("Trainer", unlabelled, GraphCL(**TINY | {"epochs": 4}, schedule="cosine")).train()
    original = create_instrument(class_name, trainer, epoch=2).wait()
    copy = run_script(original.to_python(), name, graphs=unlabelled)
    np.testing.assert_array_equal(copy.embeddings, original.embeddings)
    assert class_name != "Dashboard" or len(copy.recording.history) == 4


def test_downloads_hold_the_displayed_runs_embeddings_and_model(create_instrument, list_widgets, unlabelled, tmp_path):
    trainer = create_instrument("Trainer", unlabelled, GraphCL(**TINY)).train()
    expected, trainer.epoch, paths = trainer.embeddings, 1, []
    for button in (item for item in list_widgets(trainer) if isinstance(item, DownloadButton)):
        button.send = lambda message, buffers: (
            paths.append(tmp_path / message["name"]) or paths[-1].write_bytes(buffers[0])
        )
        button._handle_custom_msg({"event": "download"}, [])
        trainer.wait()
    table = pd.read_csv(paths[0], index_col="name")
    assert list(table.index) == list(unlabelled.names)
    np.testing.assert_allclose(table, expected, rtol=1e-6)
    np.testing.assert_array_equal(Estimator.load(paths[1]).transform(unlabelled), expected)


@pytest.mark.parametrize("event", ["change_data", "close", "shutdown"])
def test_an_interrupted_run_is_stored(create_instrument, unlabelled, event):
    trainer = create_instrument("Trainer", unlabelled, GraphCL(**TINY | {"epochs": 1000}))
    trainer.step()
    expected = trainer.wait().embeddings
    actions = {"close": trainer.close, "shutdown": trainer.training.store_at_shutdown}
    actions.get(event, lambda: trainer.state.update(graphs=unlabelled[:10]))()
    trainer.wait()
    (run_id,) = lab.RunStore().table()["run"]
    np.testing.assert_array_equal(lab.RunStore()[run_id].embeddings, expected)


def test_train_returns_while_another_instrument_is_busy(create_instrument, unlabelled):
    trainer = create_instrument("Trainer", unlabelled, GraphCL(**TINY))
    other = create_instrument("ViewExplorer", trainer).create_executor()
    other.submit(lambda task: None, delay=3600)
    assert trainer.train().status == "finished" and other.is_busy


def test_rerunning_a_cell_keeps_other_cells_linked(create_instrument, unlabelled, monkeypatch):
    def execute_cell(cell_id, request_id):
        request = {"metadata": {"cellId": cell_id}, "header": {"msg_id": request_id}}
        shell = SimpleNamespace(kernel=SimpleNamespace(get_parent=lambda: request), user_ns={"_oh": {}})
        monkeypatch.setattr(notebook_cells, "get_ipython", lambda: shell)

    monkeypatch.setattr(notebook_cells, "_CELLS", {})
    execute_cell("views", 1)
    first = create_instrument("ViewExplorer", unlabelled, seed=5)
    execute_cell("training", 2)
    trainer = create_instrument("Trainer", first, **TINY)
    execute_cell("views", 3)
    second = create_instrument("ViewExplorer", unlabelled, views=(NodeDrop(0.4), Subgraph(0.1)))
    settings = trainer.train().recording.settings
    assert first.comm is None and (settings.views, settings.seed, settings.width) == (second.views, 0, 8)


def test_the_oldest_run_leaves_memory_but_not_the_table(create_instrument, find_control, unlabelled):
    trainer = create_instrument("Trainer", unlabelled, GraphCL(**TINY | {"epochs": 0})).train()
    embedding_map = create_instrument("EmbeddingMap", trainer)
    embedding_map.compare = trainer.recording
    for trainer.seed in range(1, MAX_RECORDINGS + 1):
        trainer.train()
    assert len(trainer.wait().recordings) == MAX_RECORDINGS and len(trainer.run_table.rows) == MAX_RECORDINGS + 1
    assert not any("Recording(" in label for label in find_control(embedding_map, "Beside it").options)


@pytest.mark.parametrize(
    ("method", "expected"),
    [("infograph", ["Loss"]), ("joao", ["Probability", "Positive's<br>rank", "Loss"])],
)
def test_curves_are_those_that_the_method_records(create_instrument, unlabelled, method, expected):
    trainer = create_instrument("Trainer", unlabelled, method=method, **TINY).train().wait()
    figure = json.loads(trainer._curves.spec)
    assert sorted(axis["title"]["text"] for name, axis in figure["layout"].items() if "yaxis" in name) == sorted(
        expected
    )
    assert len({trace["yaxis"] for trace in figure["data"] if len(trace["x"]) == 2}) == len(expected)


def test_a_reloaded_page_returns_to_its_data_settings_and_runs(create_instrument, unlabelled, karate_path):
    first = create_instrument("Dashboard", unlabelled)
    first.session.attach(None)
    first.wait().state.update(graphs=karate_path, method="bgrl", width=8, epochs=1000, index=3, selection=[1, 2])
    first.views, first.heatmap.seeds = ("edge_drop:0.1", "identity"), 4
    first.trainer.step()
    expected = first.wait().embeddings
    first.session.save_at_shutdown()
    (expired := first.state.create_upload_directory()).touch()
    os.utime(expired, (0, time.time() - 31 * 24 * 3600))

    second = create_instrument("Dashboard", unlabelled)
    second.session.attach(first.session.link.key)
    assert second.wait().error is None and not expired.exists()
    assert second.state.create_model().get_params() == first.state.create_model().get_params()
    assert (second.index, second.selection, second.heatmap.seeds) == (3, (1, 2), 4)
    np.testing.assert_array_equal(second.embeddings, expected)
    np.testing.assert_array_equal(run_script(second.trainer.to_python(), "trainer").embeddings, expected)
