"""Pairs and Compare: stopping, resuming, scoring again, opening runs, exporting and reloading."""

import json
import re

import networkx as nx
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_core import Estimator, GraphCL, NodeDrop
from graphcl_lab.execution import executors, scheduler
from graphcl_lab.execution.jobs import RUN

TINY = {"epochs": 1, "width": 8, "layers": 1}
PAIR_OPTIONS = TINY | {"augmentations": [NodeDrop()], "seeds": 1}  # three cells


@pytest.fixture(autouse=True)
def reduce_control_seeds(monkeypatch):
    monkeypatch.setattr(scheduler, "UNTRAINED_SEED_COUNTS", dict.fromkeys(scheduler.UNTRAINED_SEED_COUNTS, 2))


@pytest.fixture
def run_until_stopped(monkeypatch):
    """Starts an instrument, and presses Stop when its run number `run_count + 1` begins."""

    def run(instrument, run_count):
        started_runs, run_job = [], executors.run_job

        def run_or_stop(graphs, job):
            started_runs.extend([job] * (job.kind == RUN))
            if len(started_runs) > run_count:
                instrument.stop()
                return executors.JobResult(needs_retry=True)
            return run_job(graphs, job)

        with monkeypatch.context() as patch:
            patch.setattr(executors, "run_job", run_or_stop)
            instrument.start()
            return instrument.wait()

    return run


@pytest.fixture
def stopped_heatmap(create_instrument, run_until_stopped, small):
    heatmap = run_until_stopped(create_instrument("PairHeatmap", small, **PAIR_OPTIONS), 2)
    assert heatmap.result.table["seeds"].tolist() == [1, 1, 0]
    return heatmap


def get_text(instrument):
    page = instrument.wait().to_html(include_plotlyjs=False)
    return re.sub(r"<(style|script)>.*?</\1>|<.*?>", " ", page, flags=re.DOTALL)


def reload_instrument(original, copy):
    for key, (get_value, _) in original.restorers.items():
        with copy.state.lock:
            copy.restorers[key][1](json.loads(json.dumps(get_value())))
    return copy.wait()


def test_new_probe_scores_the_stored_runs_of_an_unfinished_heatmap_without_training(
    stopped_heatmap, find_control, small, monkeypatch
):
    heatmap = stopped_heatmap
    with monkeypatch.context() as patch:
        patch.setattr(Estimator, "fit_epochs", None)  # a job that trains would fail
        for label, option in (("Label rate", "1%"), ("Label rate", "50%"), ("Probe", "10 neighbors")):
            find_control(heatmap, label).value = option
            heatmap.wait()
    assert heatmap.result.table["seeds"].tolist() == [1, 1, 0] and not heatmap.result.failures and not heatmap.error
    expected = lab.sweep(small, probe=lab.Probe("knn", 0.5), workers=0, progress=False, **PAIR_OPTIONS)
    assert heatmap.result.table["score"][:2].tolist() == expected.table["score"][:2].tolist()


def test_resume_keeps_the_settings_of_the_sweep_and_a_new_sweep_is_a_separate_action(
    stopped_heatmap, create_instrument, find_control, small
):
    heatmap, keys = stopped_heatmap, [plan.keys for plan in stopped_heatmap.result.plans]
    assert "gcl-hidden" in find_control(heatmap, "New sweep")._dom_classes
    heatmap.epochs, heatmap.strength = 2, 0.4
    assert "1 epoch of a 1 × 8" in get_text(heatmap) and "strength is 0.2" in get_text(heatmap)
    reloaded = reload_instrument(heatmap, create_instrument("PairHeatmap", small, **PAIR_OPTIONS | {"epochs": 2}))
    assert reloaded.result.table["score"].equals(heatmap.result.table["score"])
    find_control(heatmap, "Resume the pairs").click()
    assert heatmap.wait().result.finished and [plan.keys for plan in heatmap.result.plans] == keys
    exec(heatmap.to_python(), namespace := {"graphs": small})
    namespace["heatmap"].close()
    assert namespace["heatmap"].result.table.equals(heatmap.result.table) and namespace["heatmap"].strength == 0.4
    find_control(heatmap, "Run the pairs").click()
    assert {(plan.model.epochs, plan.model.views[1].strength) for plan in heatmap.wait().result.plans[1:]} == {(2, 0.4)}


@pytest.mark.slow
def test_new_sweep_button_uses_the_current_settings(stopped_heatmap, find_control):
    stopped_heatmap.width = 4
    find_control(stopped_heatmap, "New sweep").click()
    assert stopped_heatmap.wait().result.finished and stopped_heatmap.result.plans[0].model.width == 4


@pytest.mark.slow
def test_sweep_returns_its_own_result_during_training_and_another_sweep(create_instrument, small):
    heatmap = create_instrument("PairHeatmap", small, **PAIR_OPTIONS | {"epochs": 100_000})
    create_instrument("Trainer", heatmap).play()
    with heatmap.state.lock:
        heatmap.start()
        heatmap.start("pairs", GraphCL(**TINY))
    result = heatmap.sweep("pairs", GraphCL(**TINY))
    assert result.finished and result.plans[0].model.epochs == 1 and heatmap.status == "running"


def test_cell_without_a_run_is_not_opened_and_says_so(stopped_heatmap):
    heatmap = stopped_heatmap
    heatmap.cell = ("identity", "node_drop")
    opened = (heatmap.recording, heatmap.views)
    heatmap.cell = ("node_drop", "node_drop")
    assert heatmap.cell is None and (heatmap.recording, heatmap.views) == opened
    assert "Node drop + Node drop has not run yet" in heatmap._notice.html


def test_heatmap_text_spells_names_as_the_figure_and_its_table_is_the_displayed_one(create_instrument, small, tmp_path):
    heatmap = create_instrument("PairHeatmap", small, **PAIR_OPTIONS | {"seeds": 2}, reference="majority")
    table = heatmap.sweep().table
    assert re.search(r"3 of 3 pairs beat the majority class, led by (Identity|Node drop) \+ [A-Z]", get_text(heatmap))
    assert [heatmap.result.task.format_score(-0.04, sign) for sign in ("", "+")] == ["0.0", "+0.0"]
    heatmap._save_table("pairs", tmp_path / "pairs.csv")
    assert pd.read_csv(tmp_path / "pairs.csv")["gain"].tolist() == pytest.approx(table["gain"].tolist())


def test_heatmap_plans_the_default_sweep_unless_it_follows_the_recipe(create_instrument, small):
    heatmap = create_instrument("PairHeatmap", small).wait()
    assert [plan.keys for plan in heatmap.result.plans] == [plan.keys for plan in lab.plan_sweep(small).plans]
    heatmap.follow_recipe = True
    model = heatmap.wait().result.plans[0].model
    assert (model.encoder, model.width, model.epochs) == (heatmap.encoder, heatmap.width, heatmap.epochs)


def test_heatmap_of_one_graph_offers_a_method_with_views_and_opens_a_cell(create_instrument, find_control):
    network = nx.planted_partition_graph(2, 30, 0.3, 0.05, seed=0)
    nx.set_node_attributes(network, {node: node // 30 for node in network}, "label")
    heatmap = create_instrument("PairHeatmap", lab.load(network, label="label"), method="dgi", **PAIR_OPTIONS)
    assert "DGI does not train on views" in get_text(heatmap) and find_control(heatmap, "Run the pairs").disabled
    find_control(heatmap, "Switch to GRACE").click()
    assert heatmap.sweep().level == "node" and not heatmap.result.failures
    heatmap.cell = ("identity", "node_drop")
    assert heatmap.recording.stored.id == heatmap.result.run(1).id and heatmap.embeddings.shape[0] == 60


def test_leaderboard_stops_reloads_resumes_and_matches_the_compare_function(
    create_instrument, find_control, run_until_stopped, small, tmp_path
):
    board = create_instrument("Leaderboard", small, methods="graphcl", seeds=2, **TINY)
    find_control(board, "InfoGraph").value = True
    assert run_until_stopped(board, 1).result.table["seeds"].tolist() == [1, 0] and "not run" in get_text(board)
    board.open_run("infograph")
    assert "InfoGraph has not run yet" in board._notice.html and not board.recordings

    board = reload_instrument(board, create_instrument("Leaderboard", small, methods=board.methods, seeds=2))
    assert board.result.table["seeds"].tolist() == [1, 0]
    find_control(board, "Resume the comparison").click()
    options = {"seeds": 2, "recipe": "basic", "workers": 0, "progress": False, **TINY}
    table = board.wait().result.table
    assert table.equals(lab.compare(small, ["graphcl", "infograph"], **options).table)
    for score in (*table["score"], *table["untrained"], table["counts"][0]):
        assert f"{score:.1f}" in get_text(board)

    board.open_run("infograph")
    assert board.method == "infograph" and board.recording.stored.id == board.result.sweeps[small.title].run(1).id
    exec(board.wait().to_python(), namespace := {"graphs": small})
    namespace["leaderboard"].close()
    assert namespace["leaderboard"].result.table.equals(table)


@pytest.mark.parametrize(
    ("setting", "message"), [({"methods": ["grace"]}, "must be among adgcl"), ({"seeds": 1}, "from 2 to 100")]
)
def test_leaderboard_rejects_invalid_settings(create_instrument, small, setting, message):
    with pytest.raises(ValueError, match=message):
        create_instrument("Leaderboard", small, **setting)
